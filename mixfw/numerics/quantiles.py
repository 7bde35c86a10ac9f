"""Quantile scores: a value's score is the number of cuts strictly below it."""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints


def quantile_cuts(features: Floats, groups: int) -> Floats:
    """The inner cuts (feature, cut), by linear interpolation.

    Positions are found in integers, so that a cut that falls on a value equals it to the last bit.
    """
    ordered = np.sort(features, axis=0).T
    below, remainder = np.divmod((len(features) - 1) * np.arange(1, groups), groups)
    return ordered[:, below] + remainder / groups * (ordered[:, below + 1] - ordered[:, below])


def quantile_scores(features: Floats, cuts: Floats) -> Floats:
    """Score (row, feature) values by cuts (feature, cut). A NaN cut counts for nothing."""
    scores = np.zeros(features.shape)
    for cut in cuts.T:
        scores += features > cut
    return scores


def count_levels(scores: Floats) -> Ints:
    """The number of distinct scores in each column of (row, feature)."""
    return np.array([len(np.unique(column)) for column in scores.T])
