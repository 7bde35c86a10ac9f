"""Boosted regression trees, by XGBoost."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints

TREES, LEARNING_RATE, DEPTH = 200, 0.3, 6
CHECKPOINTS = (8, 12, 18, 27, 40, 60, 100)
FEWEST_SHADOWS = 5
BINS = 256
"""XGBoost's. With no more rows than bins its two tree methods make the same splits, and `exact` is the faster."""
DROP_PER_GAIN = LEARNING_RATE * (2 - LEARNING_RATE)
"""A tree lowers the residual sum of squares by at least this times its total gain."""


@dataclass(frozen=True)
class Forest:
    """Trees for the standardised outcome: XGBoost has 32-bit floats and a fixed least gain, so units would matter."""

    booster: Any
    training: Any
    target: Floats
    centre: float
    scale: float

    @classmethod
    def planted(cls, columns: Floats, outcome: Floats, settings: dict[str, Any]) -> Self:
        """With no trees yet. The loss is squared error, with an L2 penalty of 1 and no subsampling."""
        import xgboost  # slow to import

        centre, scale = float(outcome.mean()), float(outcome.std()) or 1.0
        target = (outcome - centre) / scale
        training = xgboost.DMatrix(columns, target, nthread=1)
        fixed = {"objective": "reg:squarederror", "reg_lambda": 1, "base_score": 0, "nthread": 1}
        return cls(xgboost.Booster(fixed | settings, [training]), training, target, centre, scale)

    def grow(self, trees: int) -> Self:
        """Until it has this many."""
        for tree in range(self.booster.num_boosted_rounds(), trees):
            self.booster.update(self.training, tree)
        return self

    def total_gains(self) -> Floats:
        """By column, in the units of `target` squared."""
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(self.training.num_col())])

    def residual_squares(self) -> float:
        """Their sum over the training rows, in the same units."""
        return float(np.sum((self.target - self.booster.predict(self.training, output_margin=True)) ** 2))

    def predict(self, columns: Floats) -> Floats:
        return self.centre + self.scale * self.booster.inplace_predict(columns).astype(float)

    def shap(self) -> Floats:
        """(training row, column)"""
        return self.scale * self.booster.predict(self.training, pred_contribs=True)[:, :-1].astype(float)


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
