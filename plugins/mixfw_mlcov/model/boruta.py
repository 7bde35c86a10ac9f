"""Boruta (Kursa and Rudnicki, 2010): a term counts if the trees gain more from it than from any shuffled copy."""

from enum import IntEnum

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw_mlcov.model.gains import add_tree, binned

TREES, LEARNING_RATE, DEPTH = 200, 0.3, 6
TREES_BETWEEN_CHECKS = 5
FEWEST_SHADOWS = 5
DROP_PER_GAIN = LEARNING_RATE * (2 - LEARNING_RATE)
"""A tree lowers the residual sum of squares by at least this times its total gain."""


class Decision(IntEnum):
    """What became of a term in one fold. The lasso `DROPPED` it, or else Boruta gave one of the other three."""

    DROPPED = 0
    REJECTED = 1
    TENTATIVE = 2
    CONFIRMED = 3


def boruta(terms: Floats, y: Floats, alpha: float, max_rounds: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Each term's `Decision`, and the share of its undecided rounds in which it scored a hit.

    `terms` is (row, term). In each round a term scores a hit if it beats all the shadows, which are shuffled copies of
    the terms not yet rejected. The hits are tested at the level `alpha` over the number of terms.
    """
    count = terms.shape[1]
    bins = binned(terms) if count else np.empty(terms.shape, dtype=int)
    decision = np.full(count, Decision.TENTATIVE)
    hits, played = np.zeros(count, dtype=int), np.zeros(count, dtype=int)
    for rounds in range(1, max_rounds + 1):
        undecided, in_fit = decision == Decision.TENTATIVE, decision != Decision.REJECTED
        if not undecided.any():
            break
        real = bins[:, in_fit]
        hits[undecided] += beats_shadows(real, shadows_of(real, rng), y, undecided[in_fit])
        played[undecided] = rounds
        decision[undecided] = decide(hits[undecided], rounds, alpha / count)
    return decision, hits / played


def decide(hits: Ints, rounds: int, level: float) -> Ints:
    """A `Decision` for each count of hits, by comparing each tail of Binomial(rounds, 1/2) with `level`."""
    too_many, too_few = (special.bdtr(count, rounds, 0.5) < level for count in (rounds - hits, hits))
    return np.select([too_many, too_few], [Decision.CONFIRMED, Decision.REJECTED], Decision.TENTATIVE)


def shadows_of(terms: Ints, rng: np.random.Generator) -> Ints:
    """Copies of the terms, each shuffled separately. The terms are doubled until there are `FEWEST_SHADOWS`."""
    while terms.shape[1] < FEWEST_SHADOWS:
        terms = np.hstack([terms, terms])
    return rng.permuted(terms, axis=0)


def beats_shadows(terms: Ints, shadows: Ints, y: Floats, asked: Bools) -> Bools:
    """Whether each `asked` term gains more than every shadow, over all the trees. Both are bins (row, column).

    Boosting stops early once the remaining trees could not gain enough to change any answer.
    """
    columns, residual = np.hstack([terms, shadows]), (y - y.mean()) / (y.std() or 1)
    beyond_reach = _squares_within_equal_rows(columns, residual)
    bins = np.ascontiguousarray(columns.T, dtype=np.uint16)
    order, gains = np.argsort(bins, kind="stable").astype(np.uint32), np.zeros(len(bins))
    for _ in range(TREES // TREES_BETWEEN_CHECKS):
        for _ in range(TREES_BETWEEN_CHECKS):
            add_tree(bins, order, residual, gains, DEPTH, LEARNING_RATE)
        lead = gains[: len(asked)][asked] - gains[len(asked) :].max()
        most_gain_left = max(residual @ residual - beyond_reach, 0) / DROP_PER_GAIN
        if np.abs(lead).min() > most_gain_left:
            break
    return lead > 0


def _squares_within_equal_rows(columns: Ints, y: Floats) -> float:
    """No tree can part equal rows, which abound where all the terms are indicators."""
    as_bytes = np.ascontiguousarray(columns).view((np.void, columns[0].nbytes))[:, 0]
    group = np.unique(as_bytes, return_inverse=True)[1]
    return float(np.sum((y - (np.bincount(group, y) / np.bincount(group))[group]) ** 2))
