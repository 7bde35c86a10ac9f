"""Discoveries at a false discovery rate: single features where the data allow, and otherwise sets of correlated ones.

A *candidate* is a feature, or a set of features that go together. It is true if at least one of its features acts.
Candidates are listed with the features first, in their order, and then the sets, none after a set that contains it.
"""

from collections.abc import Sequence

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints

ROUNDING = 1 + 1e-9
"""A factor on a bound, so that rounding decides no comparison with it."""
PROBABILITY_CUTS = np.linspace(1, 0.5, 201)


def candidate_sets(correlations: Floats, least_correlation: float, largest: int) -> list[Ints]:
    """Every feature alone, and then the branches of the tree that joins features by their mean absolute correlation."""
    count = len(correlations)
    branches = list(np.arange(count)[:, None])
    if (np.abs(correlations) >= least_correlation)[np.triu_indices(count, 1)].any():
        from scipy.cluster.hierarchy import linkage  # slow to import

        distances = 1 - np.minimum(np.abs(correlations), 1)[np.triu_indices(count, 1)]
        for left, right, distance, _ in linkage(distances, "average"):
            if distance > 1 - least_correlation:
                break
            branches.append(np.union1d(branches[int(left)], branches[int(right)]))
    return [branch for branch in branches if len(branch) <= largest]


def by_p_values(candidates: Sequence[Ints], p: Floats, level: float) -> Ints:
    """The candidates that are discoveries, given the p-value of each that none of its features acts.

    Each of the m candidates has an equal share of the level. The features go through Benjamini and Hochberg's (1995)
    steps alone: the largest number r of them with p ≤ level r / m are found. The sets follow with the same steps, in
    which r counts the features found and the smallest sets beside them (Katsevich, Sabatti and Bogomolov, 2023).
    So the rate holds among the features, and among all discoveries. A p-value of NaN is no test, and has no share.
    """
    step = level * ROUNDING / max(1, int(np.sum(~np.isnan(p))))
    is_single = _sizes(candidates) == 1
    count = int(is_single.sum())
    while (passed := int(np.sum(singles := is_single & (p <= step * count)))) < count:
        count = passed
    count = int(is_single.sum())
    while len(found := _smallest(candidates, singles | (~is_single & (p <= step * count)))) < count:
        count = len(found)
    return found


def by_probabilities(candidates: Sequence[Ints], probability: Floats, level: float) -> Ints:
    """The candidates that are discoveries, given the posterior probability of each that one of its features acts.

    They are the smallest candidates whose probability reaches a cut. The cut makes the most of the sum of
    probability / sqrt(size), while the expected share of false ones stays within the level, both among the single
    features and among all (after Spector and Janson, 2025).
    """
    sizes, best, most = _sizes(candidates), np.empty(0, dtype=int), 0.0
    for cut in PROBABILITY_CUTS:
        found = _smallest(candidates, probability * ROUNDING >= cut)
        excess = 1 - probability[found] - level * ROUNDING
        worth = np.sum(probability[found] / np.sqrt(sizes[found]))
        if worth > most and excess.sum() <= 0 and excess[sizes[found] == 1].sum() <= 0:
            best, most = found, worth
    return best


def numbered(discoveries: Sequence[Ints], features: int) -> Ints:
    """For each feature, the number of its discovery, counted from 1, or else 0."""
    signal = np.zeros(features, dtype=int)
    for number, members in enumerate(discoveries, start=1):
        signal[members] = number
    return signal


def _smallest(candidates: Sequence[Ints], passed: Bools) -> Ints:
    """Those that passed, less any that contains another."""
    taken: set[int] = set()
    found = []
    for index in np.flatnonzero(passed).tolist():
        if taken.isdisjoint(members := candidates[index].tolist()):
            taken.update(members)
            found.append(index)
    return np.array(found, dtype=int)


def _sizes(candidates: Sequence[Ints]) -> Ints:
    return np.array([len(members) for members in candidates], dtype=int)
