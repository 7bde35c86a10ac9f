"""Quantile scores: a value's score is the number of cuts strictly below it."""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.shared_work import shareable


@shareable
def quantile_cuts(features: Floats, groups: int) -> Floats:
    """The inner cuts (feature, cut), by linear interpolation.

    Positions are found in integers, so that a cut that falls on a value equals it to the last bit.
    """
    ordered = np.sort(features, axis=0).T
    below, remainder = np.divmod((len(features) - 1) * np.arange(1, groups), groups)
    return ordered[:, below] + remainder / groups * (ordered[:, below + (remainder > 0)] - ordered[:, below])


def kept_cuts(features: Floats, groups: int) -> Floats:
    """`quantile_cuts` under which a tie never makes one step of a score span two quantiles.

    A value above several tied cuts gains a score for each, and a cut at the maximum counts for the values there.
    """
    cuts = quantile_cuts(features, groups)
    return np.where(cuts == features.max(axis=0)[:, None], np.nextafter(cuts, -np.inf), cuts)


def useful_cuts(features: Floats, groups: int) -> Floats:
    """Quantile cuts (feature, cut), with NaN at the end for any that repeats or equals the feature's extreme."""
    cuts = quantile_cuts(features, groups)
    useful = (cuts > features.min(axis=0)[:, None]) & (cuts < features.max(axis=0)[:, None])
    useful[:, 1:] &= np.diff(cuts) > 0
    return np.sort(np.where(useful, cuts, np.nan))


def quantile_scores(features: Floats, cuts: Floats) -> Floats:
    """Score (row, feature) values by cuts (feature, cut). A NaN cut counts for nothing."""
    scores = np.zeros(features.shape)
    for cut in cuts.T:
        scores += features > cut
    return scores


@shareable
def count_levels(scores: Floats) -> Ints:
    """The number of distinct scores in each column of (row, feature)."""
    return np.array([len(np.unique(column)) for column in scores.T])


def count_groups(scores: Floats) -> Ints:
    """The quantile groups that each column of (row, feature) reaches. An expected score reaches those beside it."""
    return count_levels(np.vstack([np.floor(scores), np.ceil(scores)]))


def order_statistics(measured: Floats, possible: Floats) -> Floats:
    """A sorted sample with the distribution of some measured values, and of others that are only partly known.

    Each row of `possible` holds the equally likely values of one of the others.
    """
    count = possible.shape[1]
    values = np.concatenate([measured, possible.ravel()])
    order = np.argsort(values)
    reached = np.cumsum(np.where(order < len(measured), count, 1))
    return values[order[np.searchsorted(reached, (np.arange(len(measured) + len(possible)) + 0.5) * count)]]
