"""Empirical Bayes shrinkage of the features' variances (Smyth, 2004)."""

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

FLOOR = 1e-5
"""Times the median: lower variances would dominate the spread of the logarithms."""


def shrink_variances(variances: Floats, df: int) -> tuple[Floats, float]:
    """The posterior variances, and the degrees of freedom of their prior."""
    logs = np.log(np.maximum(variances, FLOOR * np.median(variances))) - _log_bias(df)
    excess = float(logs.var(ddof=1) - special.polygamma(1, df / 2))
    if excess <= 0:
        return np.full_like(variances, variances.mean()), np.inf
    prior_df = 2 * _inverse_trigamma(excess)
    prior_variance = np.exp(logs.mean() + _log_bias(prior_df))
    return (df * variances + prior_df * prior_variance) / (df + prior_df), prior_df


def _log_bias(df: float) -> float:
    """The mean logarithm of a chi-squared variable over its degrees of freedom."""
    return special.digamma(df / 2) - np.log(df / 2)


def _inverse_trigamma(value: float) -> float:
    from scipy.optimize import brentq  # slow to import

    # The bracket follows from 1/x < trigamma(x) < 1/x + 1/x².
    return brentq(lambda x: special.polygamma(1, x) - value, 0.5 / value, 1 + 2 / value)
