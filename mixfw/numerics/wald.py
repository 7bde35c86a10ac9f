"""Intervals and p-values from an estimate and its standard error."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

SMALLEST_P = 1e-300


def z_with_p(p: Floats) -> Floats:
    """The absolute z that has this two-sided p-value."""
    return np.abs(special.ndtri(np.maximum(p / 2, SMALLEST_P)))


def two_sided_p(statistic: Floats, df: float | Floats = np.inf) -> Floats:
    """The chance that |t| on `df` degrees of freedom exceeds the statistic's size."""
    return 2 * special.stdtr(df, -np.abs(statistic))


@dataclass(frozen=True)
class Estimate:
    """Values whose errors follow Student's t, or the normal distribution where `df` is infinite."""

    value: Floats
    se: Floats
    df: float | Floats = np.inf

    @property
    def statistic(self) -> Floats:
        """NaN for a value that is 0 by construction, such as a reference level's contrast."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.value / self.se

    @property
    def p(self) -> Floats:
        """The two-sided p-value against 0."""
        return two_sided_p(self.statistic, self.df)

    @property
    def lower(self) -> Floats:
        """The lower 95% limit: value - t(0.975, df) se."""
        return self.value - special.stdtrit(self.df, 0.975) * self.se

    @property
    def upper(self) -> Floats:
        """The upper 95% limit: value + t(0.975, df) se."""
        return self.value + special.stdtrit(self.df, 0.975) * self.se


def combine(weights: Floats, value: Floats, covariance: Floats, df: float = np.inf) -> Estimate:
    """The linear combinations of `value` that lie along the last axis of `weights`."""
    variance = np.sum(weights @ covariance * weights, axis=-1)
    return Estimate(weights @ value, np.sqrt(np.maximum(variance, 0)), df)


def all_zero_p(value: Floats, covariance: Floats, df: float = np.inf) -> float:
    """The Wald test that a vector is 0, by F or, where `df` is infinite, chi-square.

    Entries with no variance do not count. NaN if the rest have a singular covariance, as with too few clusters.
    """
    free = np.diagonal(covariance) > 0
    value, covariance = value[free], covariance[np.ix_(free, free)]
    se = np.sqrt(np.diagonal(covariance))
    if not free.any() or np.linalg.eigvalsh(correlation := covariance / np.outer(se, se))[0] < 1e-12:
        return np.nan
    statistic, count = value / se @ np.linalg.solve(correlation, value / se), len(value)
    return special.chdtrc(count, statistic) if np.isinf(df) else special.fdtrc(count, df, statistic / count)
