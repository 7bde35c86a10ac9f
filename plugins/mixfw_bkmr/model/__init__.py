"""The mathematics of Bayesian kernel machine regression, on arrays."""
