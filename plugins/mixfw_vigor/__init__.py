"""Variational Bayesian regression, from exposure tables to genomes."""
