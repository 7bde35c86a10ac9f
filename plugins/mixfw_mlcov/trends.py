"""Tests of the residuals against the features outside the model."""

import numpy as np

from mixfw.numerics.arrays import Floats


def trend_p(residual: Floats, values: Floats, is_factor: bool) -> float:
    """By Kruskal and Wallis for a factor, and by Pearson's correlation for numbers."""
    from scipy import stats  # slow to import

    if is_factor:
        return stats.kruskal(*(residual[values == level] for level in np.unique(values))).pvalue
    return stats.pearsonr(values, residual).pvalue


def holm(p: Floats) -> Floats:
    """NaN stays, and does not count as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = p.copy()
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
