"""Counts of reads (sample, feature) to log counts per million. A NaN is a gap, and stays one."""

from collections.abc import Callable

import numpy as np

from mixfw.numerics.arrays import Bools, Floats

MILLION = 1e6
ROUNDING = 1e-9
LARGE_GROUP, SHARE_BEYOND = 10, 0.7
TOTAL_OVER_MIN_COUNT = 1.5
RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05

FEATURES_TRIED, CELLS_TRIED, FEWEST_CELLS = 2000, 50_000, 100
SMALL_COUNT, LARGE_COUNT = 30, 1000
NEARLY_WHOLE, MOSTLY = 0.1, 0.6
FEWEST_DISTINCT_COUNTS = 5
WHOLE_TRANSCRIPTOME, BEYOND_RATES = 5000, 2 * MILLION
INVERSES: tuple[Callable[[Floats], Floats], ...] = (np.positive, np.exp2, np.exp, lambda x: 10**x, np.square)


def has_enough_counts(counts: Floats, design: Floats, min_count: float) -> Bools:
    """The features that reach `min_count`, at the median depth, in enough samples (Chen, Lun and Smyth, 2016).

    Enough is the size of the smallest group, which for any `design` (sample, term) is 1 over the greatest leverage. Of
    the samples beyond ten, 70% suffice. The feature's total must also reach 1.5 `min_count`.
    """
    depths = np.nansum(counts, axis=1)
    samples = 1 / np.einsum("ij,ji->i", design, np.linalg.pinv(design)).max()
    samples = min(samples, LARGE_GROUP + SHARE_BEYOND * (samples - LARGE_GROUP))
    reached = np.sum(counts * (np.median(depths) / depths[:, None]) >= min_count - ROUNDING, axis=0)
    return (reached >= samples - ROUNDING) & (np.nansum(counts, axis=0) >= TOTAL_OVER_MIN_COUNT * min_count)


def effective_depths(counts: Floats) -> Floats:
    """Each sample's total, times its trimmed mean of M values, or TMM (Robinson and Oshlack, 2010).

    The reference is the sample whose upper quartile of proportions is nearest to the mean of those quartiles. The
    factors are scaled to a geometric mean of 1.
    """
    depths = np.nansum(counts, axis=1)
    quartiles = np.nanquantile(counts, 0.75, axis=1) / depths
    reference = counts[np.abs(quartiles - quartiles.mean()).argmin() if quartiles.all() else depths.argmax()]
    logs = np.array([_trimmed_mean_log_ratio(sample, reference) for sample in counts])
    return depths * np.exp(logs - logs.mean())


def _trimmed_mean_log_ratio(sample: Floats, reference: Floats) -> float:
    """Over the features counted in both, without the extreme ratios and abundances, and weighted by precision."""
    pair = np.array([sample, reference])
    depths, pair = np.nansum(pair, axis=1, keepdims=True), pair[:, (pair > 0).all(axis=0)]
    own, other = pair / depths
    ratios, variances = np.log(own / other), np.sum(1 / pair - 1 / depths, axis=0)
    kept = _is_central(ratios, RATIO_TRIM) & _is_central(own * other, ABUNDANCE_TRIM) & (variances > 0)
    return float(np.average(ratios[kept], weights=1 / variances[kept])) if kept.any() else 0.0


def _is_central(values: Floats, trim: float) -> Bools:
    """Without this share of the values at each end. Ties stay or go together, by their mean rank."""
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks, trimmed = (np.cumsum(ties) - (ties - 1) / 2)[place], int(trim * len(values))
    return (ranks >= trimmed + 1) & (ranks <= len(values) - trimmed)


def log_counts_per_million(counts: Floats, depths: Floats, prior_count: float) -> Floats:
    """log2(10⁶ (count + c) / (depth + 2 c)), where c is `prior_count` times the sample's depth over the mean depth.

    So a count of zero has one value in every sample.
    """
    added = prior_count * depths[:, None] / depths.mean()
    return np.log2(MILLION * (counts + added) / (depths[:, None] + 2 * added))


def looks_logged(counts: Floats) -> bool:
    """Whether values that should be counts are small, and mostly not whole."""
    return bool(np.nanmax(counts) < SMALL_COUNT and np.sum(counts % 1 > 0) > MOSTLY * np.sum(counts > 0))


def relative_depths(levels: Floats) -> Floats | None:
    """If the `levels` are counts, or their logarithms or roots: each sample's depth over that of the shallowest.

    Depth is here the geometric mean count, which a few abundant features hardly move. None for any other values.
    """
    tried = levels[:, :: 1 + levels.shape[1] // FEATURES_TRIED]
    tried = tried[:, ~np.isnan(tried).all(axis=0)]
    some = tried[:: 1 + tried.size // CELLS_TRIED]
    estimated = _inverse_of_estimated_counts(levels)
    for inverse in INVERSES:
        with np.errstate(over="ignore", invalid="ignore"):
            amounts = inverse(some[~np.isnan(some)])
            are_counts = amounts.size and amounts.min() >= 0 and _are_whole(amounts - amounts.min())
        if are_counts or inverse is estimated:
            logs = np.log1p(inverse(tried) - np.nanmin(inverse(tried)))
            shifts = np.ma.masked_invalid(logs - np.nanmean(logs, axis=0)).mean(axis=1).compressed()
            return np.exp(shifts - shifts.min())
    return None


def _inverse_of_estimated_counts(levels: Floats) -> Callable[[Floats], Floats] | None:
    """What gives back counts that need not be whole, as Salmon's: they run from exact zeros through small values.

    Once they are log2(count + 1), only their totals tell them from rates per million, which are adjusted for depth.
    """
    if np.nanmin(levels) != 0:
        return None
    if (highest := np.nanmax(levels)) > LARGE_COUNT:
        return np.positive if np.count_nonzero((levels > 0) & (levels <= SMALL_COUNT)) >= FEWEST_CELLS else None
    if highest > SMALL_COUNT or levels.shape[1] < WHOLE_TRANSCRIPTOME:
        return None
    small = np.count_nonzero((levels > 0) & (levels <= np.log2(SMALL_COUNT)))
    return np.exp2 if small >= levels.size / 100 and np.nansum(np.exp2(levels[0])) > BEYOND_RATES else None


def _are_whole(counts: Floats) -> bool:
    """Judged by the small values, which survive the rounding of their logarithms. Estimated counts are mostly whole."""
    positive = np.sort(counts[counts > 0])
    if len(positive) < FEWEST_CELLS or positive[FEWEST_CELLS - 1] > LARGE_COUNT:
        return False
    small = positive[positive <= max(SMALL_COUNT, positive[FEWEST_CELLS - 1])]
    is_whole = (np.abs(small - small.round()) < NEARLY_WHOLE) & (small.round() > 0)
    return is_whole.mean() > MOSTLY and len(np.unique(small[is_whole].round())) >= FEWEST_DISTINCT_COUNTS
