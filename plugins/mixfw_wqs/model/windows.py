"""The subjects' exposures over time, and the windows of time in which the features of `lwqs` are tested."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints


def exposure_histories(features: Floats, subject: Ints, time: Floats) -> Floats:
    """(subject, time, feature): the features (row, feature) as normal scores within each distinct time.

    At a time that a subject missed, it has its own mean over the other times.
    """
    times, when = np.unique(time, return_inverse=True)
    histories = np.full((subject.max() + 1, len(times), features.shape[1]), np.nan)
    for place in range(len(times)):
        rows = when == place
        histories[subject[rows], place] = np.apply_along_axis(_normal_scores, 0, features[rows])
    return np.where(np.isnan(histories), np.nanmean(histories, axis=1, keepdims=True), histories)


def windows(n_times: int) -> Iterator[Bools]:
    """Which times each window holds: every time alone, then runs of 2, 4, 8 and so on, up to half of all the times.

    Neighbouring windows of one length overlap by about half.
    """
    places, length = np.arange(n_times), 1
    while 2 * length <= n_times:
        last = n_times - length
        for first in sorted({*range(0, last, max(length // 2, 1)), last}):
            yield (places >= first) & (places < first + length)
        length *= 2


def _normal_scores(values: Floats) -> Floats:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((counts.cumsum() - counts / 2) / len(values))[place]
