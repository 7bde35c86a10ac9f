"""The mathematics of the baselines, on arrays."""
