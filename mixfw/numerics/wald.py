"""Intervals and p-values from an estimate and its standard error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints

SMALLEST_P = 1e-300


def z_with_p(p: Floats) -> Floats:
    """The absolute z that has this two-sided p-value."""
    return np.abs(special.ndtri(np.maximum(p / 2, SMALLEST_P)))


def two_sided_p(statistic: Floats, df: float | Floats = np.inf) -> Floats:
    """The chance that |t| on `df` degrees of freedom exceeds the statistic's size."""
    return 2 * special.stdtr(df, -np.abs(statistic))


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's (1995) adjusted p-values: the least false discovery rate at which each is selected.

    A NaN is no test, and stays NaN.
    """
    tests, q = np.count_nonzero(~np.isnan(p)), np.full(len(p), np.nan)
    descending = np.argsort(p)[:tests][::-1]
    q[descending] = np.minimum.accumulate(p[descending] * tests / np.arange(tests, 0, -1))
    return q


@dataclass(frozen=True)
class Estimate:
    """Values whose errors follow Student's t, or the normal distribution where `df` is infinite."""

    value: Floats
    se: Floats
    df: float | Floats = np.inf
    tested_p: Floats | None = None
    """The p-values of a better test than Wald's, such as the likelihood ratio's. NaN where there was none."""

    @property
    def statistic(self) -> Floats:
        """NaN for a value that is 0 by construction, such as a reference level's contrast."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.value / self.se

    @property
    def p(self) -> Floats:
        """The two-sided p-value against 0."""
        wald = two_sided_p(self.statistic, self.df)
        return wald if self.tested_p is None else np.where(np.isnan(self.tested_p), wald, self.tested_p)

    @property
    def lower(self) -> Floats:
        """The lower 95% limit: value - t(0.975, df) se."""
        return self.value - special.stdtrit(self.df, 0.975) * self.se

    @property
    def upper(self) -> Floats:
        """The upper 95% limit: value + t(0.975, df) se."""
        return self.value + special.stdtrit(self.df, 0.975) * self.se


def combine(weights: Floats, value: Floats, covariance: Floats, df: float | Floats = np.inf) -> Estimate:
    """The linear combinations of `value` that lie along the last axis of `weights`."""
    variance = np.sum(weights @ covariance * weights, axis=-1)
    return Estimate(weights @ value, np.sqrt(np.maximum(variance, 0)), df)


def all_zero_p(value: Floats, covariance: Floats, df: float | Floats = np.inf) -> float:
    """The Wald test that a vector is 0, by F or, where `df` is infinite, chi-square.

    Entries with no variance do not count. NaN if the rest have a singular covariance, as with too few clusters.
    With Satterthwaite's `df` for each entry, the test is Hotelling's on their harmonic mean.
    """
    free = np.diagonal(covariance) > 0
    value, covariance = value[free], covariance[np.ix_(free, free)]
    se = np.sqrt(np.diagonal(covariance))
    if not free.any() or np.linalg.eigvalsh(correlation := covariance / np.outer(se, se))[0] < 1e-12:
        return np.nan
    statistic, count = value / se @ np.linalg.solve(correlation, value / se), len(value)
    if np.ndim(df) and np.isfinite(each := np.asarray(df)[free]).any():
        mean_df = max(1 / np.mean(1 / each), count)
        return special.fdtrc(count, mean_df - count + 1, statistic / count * (mean_df - count + 1) / mean_df)
    df = float(np.min(df))
    return special.chdtrc(count, statistic) if np.isinf(df) else special.fdtrc(count, df, statistic / count)


def all_equal_p(values: Floats, errors: Floats, df: Floats) -> Floats:
    """The test that independent estimates, along the first axis, share one true value. It skips any with no error.

    The statistic is Cochran's Q, the sum of (value - weighted mean)² / error². Its law is Welch's (1951) F, which
    allows for the errors' own degrees of freedom, and is the chi-square where those are infinite.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = (errors > 0) & np.isfinite(values)
        weights, values, groups = np.where(counts, errors**-2.0, 0), np.where(counts, values, 0), counts.sum(axis=0)
        shares = weights / weights.sum(axis=0)
        cochran = np.sum(weights * (values - np.sum(shares * values, axis=0)) ** 2, axis=0)
        noise = np.sum(np.where(counts, (1 - shares) ** 2 / df, 0), axis=0) / (groups**2 - 1)
        welch = special.fdtrc(groups - 1, 1 / (3 * noise), cochran / (groups - 1) / (1 + 2 * (groups - 2) * noise))
    return np.where(groups > 1, np.where(noise > 0, welch, special.chdtrc(groups - 1, cochran)), np.nan)


def normal_score(estimate: Estimate) -> Floats:
    """The |z| that has the estimate's p-value."""
    z = np.abs(special.ndtri(estimate.p / 2))
    return np.where(np.isinf(z), np.abs(estimate.statistic), z)  # a p-value can underflow


@dataclass(frozen=True)
class Coefficients:
    """Estimates with their covariance: one vector or, for categories or parts, a matrix with a vector in each row."""

    value: Floats
    covariance: Floats
    """Of the flattened values."""
    df: float = np.inf
    """The degrees of freedom of every combination or, with `own_df`, the most that any has."""
    own_df: Callable[[Floats], Floats] | None = None
    """Gives Satterthwaite's degrees of freedom for combinations (combination, value)."""

    def __getitem__(self, places: Ints) -> Self:
        flat, own_df = places.ravel(), self.own_df
        picked = own_df and (lambda rows: own_df(rows @ np.eye(self.value.size)[flat]))
        return type(self)(self.value.ravel()[places], self.covariance[np.ix_(flat, flat)], self.df, picked)

    def df_of(self, rows: Floats) -> float | Floats:
        """The degrees of freedom of combinations (..., value) of the flattened values."""
        if self.own_df is None:
            return self.df
        df = self.own_df(np.nan_to_num(rows).reshape(-1, self.value.size))
        return np.minimum(df, self.df).reshape(rows.shape[:-1])

    def combine(self, weights: Floats) -> Estimate:
        """The linear combinations `weights` (..., term) of each vector, as estimates over ([vector,] ...)."""
        rows = self._of_each(weights)
        return combine(rows, self.value.ravel(), self.covariance, self.df_of(rows))

    def zero_p(self, weights: Floats, between: Floats | None = None) -> float:
        """The Wald p-value that the combinations are all 0: in each vector, or in contrasts `between` the vectors."""
        rows = self._of_each(weights) if between is None else np.kron(between, weights)
        rows = rows.reshape(-1, self.value.size)
        return all_zero_p(rows @ self.value.ravel(), rows @ self.covariance @ rows.T, self.df_of(rows))

    def _of_each(self, weights: Floats) -> Floats:
        if self.value.ndim == 1:
            return weights
        return np.stack([np.kron(vector, weights) for vector in np.eye(len(self.value))])
