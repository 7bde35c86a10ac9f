"""Boruta (Kursa and Rudnicki, 2010): a term counts if the trees gain more from it than from any shuffled copy."""

from enum import IntEnum

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw_mlcov.trees import Forest

TREES, LEARNING_RATE, DEPTH = 200, 0.3, 6
CHECKPOINTS = (8, 12, 18, 27, 40, 60, 100)
FEWEST_SHADOWS = 5
BINS = 256
"""XGBoost's. With no more rows than bins its two tree methods make the same splits, and `exact` is the faster."""
DROP_PER_GAIN = LEARNING_RATE * (2 - LEARNING_RATE)
"""A tree lowers the residual sum of squares by at least this times its total gain."""


class Decision(IntEnum):
    DROPPED = 0
    """By the lasso, so that Boruta never saw it."""
    REJECTED = 1
    TENTATIVE = 2
    CONFIRMED = 3


def boruta(terms: Floats, y: Floats, alpha: float, max_rounds: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Each term's decision, and its hits per round while it was undecided."""
    count = terms.shape[1]
    decision = np.full(count, Decision.TENTATIVE)
    hits, played = np.zeros(count, dtype=int), np.zeros(count, dtype=int)
    for rounds in range(1, max_rounds + 1):
        undecided, in_fit = decision == Decision.TENTATIVE, decision != Decision.REJECTED
        if not undecided.any():
            break
        real = terms[:, in_fit]
        hits[undecided] += beats_shadows(real, shadows_of(real, rng), y, undecided[in_fit])
        played[undecided] = rounds
        decision[undecided] = decide(hits[undecided], rounds, alpha / count)
    return decision, hits / played


def decide(hits: Ints, rounds: int, level: float) -> Ints:
    """By each tail of the binomial law at even odds."""
    too_many, too_few = (special.bdtr(count, rounds, 0.5) < level for count in (rounds - hits, hits))
    return np.select([too_many, too_few], [Decision.CONFIRMED, Decision.REJECTED], Decision.TENTATIVE)


def shadows_of(terms: Floats, rng: np.random.Generator) -> Floats:
    while terms.shape[1] < FEWEST_SHADOWS:
        terms = np.hstack([terms, terms])
    return rng.permuted(terms, axis=0)


def beats_shadows(terms: Floats, shadows: Floats, y: Floats, asked: Bools) -> Bools:
    """Whether each `asked` term gains more than every shadow over all the trees. It stops once that is certain."""
    columns = np.hstack([terms, shadows])
    method = "exact" if len(y) <= BINS else "hist"
    forest = Forest.planted(columns, y, {"learning_rate": LEARNING_RATE, "max_depth": DEPTH, "tree_method": method})
    beyond_reach = _squares_within_equal_rows(columns, forest.target)

    def lead(trees: int) -> Floats:
        of_terms, of_shadows = np.split(forest.grow(trees).total_gains(), [terms.shape[1]])
        return of_terms[asked] - of_shadows.max()

    for trees in CHECKPOINTS:
        ahead = lead(trees)
        if np.abs(ahead).min() > max(forest.residual_squares() - beyond_reach, 0) / DROP_PER_GAIN:
            return ahead > 0
    return lead(TREES) > 0


def _squares_within_equal_rows(columns: Floats, y: Floats) -> float:
    """No tree can part equal rows, which abound where all the terms are indicators."""
    as_bytes = np.ascontiguousarray(columns).view((np.void, columns[0].nbytes))[:, 0]
    group = np.unique(as_bytes, return_inverse=True)[1]
    return float(np.sum((y - (np.bincount(group, y) / np.bincount(group))[group]) ** 2))
