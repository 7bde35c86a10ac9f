"""Many features, one covariate and hidden confounders."""
