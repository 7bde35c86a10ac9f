"""Variances moderated by empirical Bayes, and the tests that rest on them (Smyth, 2004)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.splines import evenly_knotted_basis

VARIANCE_FLOOR = 1e-5
"""Times the median: lower variances would dominate the spread of the logarithms."""
TREND_KNOTS = 4


class ModeratedVariances(NamedTuple):
    """Each feature's variance with its degrees of freedom, and the prior that it was drawn toward."""

    variances: Floats
    df: Floats
    prior_df: float
    prior_variances: Floats


def moderate_variances(variances: Floats, df: ArrayLike, trend_in: Floats | None = None) -> ModeratedVariances:
    """Shrink variances v on d degrees of freedom to (d v + d0 v0) / (d + d0), which has d + d0 of them.

    The prior's variance v0 and degrees of freedom d0 match the mean and the variance of the log variances. With
    `trend_in`, log v0 is a natural cubic spline in those values (Law and others, 2014).
    """
    from scipy.optimize import brentq  # slow to import

    df = np.broadcast_to(np.asarray(df, dtype=float), variances.shape)
    logs = np.log(np.maximum(variances, VARIANCE_FLOOR * np.median(variances))) - _log_bias(df)
    basis = np.ones((len(logs), 1)) if trend_in is None else evenly_knotted_basis(trend_in, TREND_KNOTS)
    expected = basis @ np.linalg.lstsq(basis, logs)[0]
    distinct, counts = np.unique(df, return_counts=True)
    by_chance = np.average(special.polygamma(1, distinct / 2), weights=counts)
    excess = float(np.sum((logs - expected) ** 2) / (len(logs) - basis.shape[1]) - by_chance)
    if excess <= 0:
        prior = np.full_like(variances, variances.mean()) if trend_in is None else np.exp(expected)
        return ModeratedVariances(prior, np.full_like(df, df.sum()), np.inf, prior)
    # The bracket follows from 1/x < trigamma(x) < 1/x + 1/x².
    prior_df = 2 * brentq(lambda x: special.polygamma(1, x) - excess, 0.5 / excess, 1 + 2 / excess)
    prior = np.exp(expected + _log_bias(prior_df))
    moderated = (df * variances + prior_df * prior) / (df + prior_df)
    return ModeratedVariances(moderated, np.minimum(df + prior_df, df.sum()), prior_df, prior)


def _log_bias(df: float | Floats) -> Floats:
    """The mean logarithm of a chi-squared variable over its degrees of freedom."""
    return special.digamma(df / 2) - np.log(df / 2)


def any_contrast_p(estimates: Floats, covariance: Floats, df: Floats) -> Floats:
    """For each feature, the p-value of the F test that all its `estimates` b (contrast, feature) are zero.

    F = b' V⁻¹ b / contrasts, where V is the feature's `covariance` (feature, contrast, contrast).
    """
    squared_length = np.sum(estimates.T * np.linalg.solve(covariance, estimates.T[..., None])[..., 0], axis=1)
    return special.fdtrc(len(estimates), df, squared_length / len(estimates))
