"""Rubin's rules for multiple imputation. The imputations run along the first axis."""

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.wald import Estimate


def between_variance(values: Floats) -> Floats:
    """What the missing data add to the variance of the mean of m estimates: (1 + 1 / m) times their variance."""
    return (1 + 1 / len(values)) * values.var(axis=0, ddof=1)


def rubin(values: Floats, errors: Floats, complete_df: float | Floats = np.inf) -> Estimate:
    """The mean of the estimates, with the variance mean(errors²) + `between_variance` (Rubin, 1987).

    The degrees of freedom are Barnard and Rubin's (1999), given those that complete data would have.
    """
    between = between_variance(values)
    total = np.mean(errors**2, axis=0) + between
    with np.errstate(invalid="ignore", divide="ignore"):
        missing_share = np.where(total > 0, between / total, 0)
        observed_df = (complete_df + 1) / (1 + 3 / complete_df) * (1 - missing_share)
        df = 1 / (missing_share**2 / (len(values) - 1) + 1 / observed_df)
    return Estimate(values.mean(axis=0), np.sqrt(total), df)


def pooled_wald_p(p_values: Floats, constraints: int | Ints) -> Floats:
    """From the p-values of one Wald test, by the statistic D2 (Li, Meng, Raghunathan and Rubin, 1991)."""
    count, statistics = len(p_values), special.chdtri(constraints, np.maximum(p_values, np.finfo(float).tiny))
    excess = between_variance(np.sqrt(statistics))
    ratio = (statistics.mean(axis=0) / constraints - (count + 1) / (count - 1) * excess) / (1 + excess)
    df = constraints ** (-3 / count) * (count - 1) * (1 + 1 / np.maximum(excess, 1e-6)) ** 2
    return np.asarray(special.fdtrc(constraints, df, np.maximum(ratio, 0)))
