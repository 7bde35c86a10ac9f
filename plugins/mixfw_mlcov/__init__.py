"""Covariate screening for population PK parameters."""
