"""The mathematics of variational Bayesian regression, on arrays."""
