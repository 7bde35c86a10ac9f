"""Table 1's p-values: whether a column differs between the table's groups."""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import Design
from mixfw.numerics.wald import all_equal_p, all_zero_p

FEWEST_EXPECTED = 5
PERMUTATIONS = 9999


def difference_p(values: Floats, groups: Ints, design: Design | None, is_factor: bool, by_rank: bool) -> float:
    """The p-value of no difference. Rows whose group is -1 are left out, and `design` is None for a simple sample.

    A simple sample gets Pearson's chi-square for a factor, Kruskal and Wallis's test for ranks, and else Welch's
    analysis of variance. Any other gets the design's score test of equal shares, mean ranks or means.
    """
    from scipy import stats  # slow to import, and few runs ask for these tests

    used = (groups >= 0) & ~np.isnan(values)
    member = (groups[:, None] == np.unique(groups[used])) & used[:, None]
    if member.shape[1] < 2 or not np.ptp(values[used]):
        return np.nan
    indicators = (values[:, None] == np.unique(values[used])) * 1.0 if is_factor else np.empty((0, 0))
    if design:
        weights = design.weights * used
        numbers = np.nan_to_num(_weighted_ranks(values, weights) if by_rank else values)
        return _score_p(indicators[:, 1:] if is_factor else numbers[:, None], member * weights[:, None], design)
    if is_factor:
        counts = (member.T @ indicators).astype(int)
        is_sparse = stats.contingency.expected_freq(counts).min() < FEWEST_EXPECTED
        if is_sparse and counts.shape == (2, 2):
            return float(stats.fisher_exact(counts).pvalue)
        sampled = stats.MonteCarloMethod(PERMUTATIONS, rng=np.random.default_rng(0)) if is_sparse else None
        return float(stats.chi2_contingency(counts, correction=False, method=sampled).pvalue)
    samples = [values[own] for own in member.T]
    if by_rank:
        return float(stats.kruskal(*samples).pvalue)
    described = [(own.mean(), stats.sem(own), len(own) - 1) for own in samples if len(own) > 1]
    return float(all_equal_p(*np.array(described).T)) if len(described) > 1 else np.nan


def _weighted_ranks(values: Floats, weights: Floats) -> Floats:
    """The weight below each value, with half of that at it (Lumley and Scott, 2013)."""
    _, place = np.unique(values, return_inverse=True)
    at = np.bincount(place, weights)
    return (np.cumsum(at) - at / 2)[place] / at.sum()


def _score_p(columns: Floats, weights: Floats, design: Design) -> float:
    """That each column's weighted mean is the same in all groups. `weights` (row, group) are 0 outside a group."""
    if not weights.sum(axis=0).all():
        return np.nan
    residuals = columns - np.average(columns, axis=0, weights=weights.sum(axis=1))
    shares = weights / weights.sum(axis=0)
    contrasts = (shares[:, 1:] - shares[:, :1])[:, :, None] * residuals[:, None, :]
    influence = contrasts.reshape(len(columns), -1)
    return float(all_zero_p(influence.sum(axis=0), design.sandwich(influence), design.df()))
