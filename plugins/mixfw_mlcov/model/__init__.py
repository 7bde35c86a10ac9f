"""The mathematics of the covariate search, on arrays."""
