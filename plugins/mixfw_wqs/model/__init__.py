"""The mathematics of weighted quantile sum regression, on arrays and a random generator."""
