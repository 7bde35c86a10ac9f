"""The mathematics of quantile g-computation, on arrays."""
