"""Boruta (Kursa and Rudnicki, 2010): a term counts if the trees gain more from it than from any shuffled copy."""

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


class BoostedTrees:
    """XGBoost's regression trees (Chen and Guestrin, 2016), of which there are none until `grow` is called.

    The loss is squared error, with an L2 penalty of 1 and no subsampling. The trees fit `target`, the standardised
    outcome: XGBoost has 32-bit floats and a fixed least gain, so the outcome's units would matter.
    """

    def __init__(self, columns: Floats, outcome: Floats, **settings: Any) -> None:
        import xgboost  # slow to import

        self.centre, self.scale = float(outcome.mean()), float(outcome.std()) or 1.0
        self.target = (outcome - self.centre) / self.scale
        self.training = xgboost.DMatrix(columns, self.target, nthread=1)
        fixed = {"objective": "reg:squarederror", "reg_lambda": 1, "base_score": 0, "nthread": 1}
        self.booster = xgboost.Booster(fixed | settings, [self.training])

    def grow(self, trees: int) -> Self:
        """Add trees until there are this many."""
        for tree in range(self.booster.num_boosted_rounds(), trees):
            self.booster.update(self.training, tree)
        return self

    def total_gains(self) -> Floats:
        """For each column, the gain of all the splits on it, in the units of `target` squared."""
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(self.training.num_col())])

    def residual_squares(self) -> float:
        """The residual sum of squares of `target` over the training rows."""
        return float(np.sum((self.target - self.booster.predict(self.training, output_margin=True)) ** 2))

    def predict(self, columns: Floats) -> Floats:
        """The predicted outcome, in its original units, at new rows (row, column)."""
        return self.centre + self.scale * self.booster.inplace_predict(columns).astype(float)

    def shap(self) -> Floats:
        """(training row, column): what each column adds to each row's prediction, in the outcome's units."""
        return self.scale * self.booster.predict(self.training, pred_contribs=True)[:, :-1].astype(float)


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
    """A `Decision` for each count of hits, by comparing each tail of Binomial(rounds, 1/2) with `level`."""
    too_many, too_few = (special.bdtr(count, rounds, 0.5) < level for count in (rounds - hits, hits))
    return np.select([too_many, too_few], [Decision.CONFIRMED, Decision.REJECTED], Decision.TENTATIVE)


def shadows_of(terms: Floats, rng: np.random.Generator) -> Floats:
    """Copies of the terms, each shuffled separately. The terms are doubled until there are `FEWEST_SHADOWS`."""
    while terms.shape[1] < FEWEST_SHADOWS:
        terms = np.hstack([terms, terms])
    return rng.permuted(terms, axis=0)


def beats_shadows(terms: Floats, shadows: Floats, y: Floats, asked: Bools) -> Bools:
    """Whether each `asked` term gains more than every shadow, over all the trees.

    Boosting stops early once the remaining trees could not gain enough to change any answer.
    """
    columns = np.hstack([terms, shadows])
    method = "exact" if len(y) <= BINS else "hist"
    forest = BoostedTrees(columns, y, learning_rate=LEARNING_RATE, max_depth=DEPTH, tree_method=method)
    beyond_reach = _squares_within_equal_rows(columns, forest.target)
    for trees in (*CHECKPOINTS, TREES):
        of_terms, of_shadows = np.split(forest.grow(trees).total_gains(), [terms.shape[1]])
        lead = of_terms[asked] - of_shadows.max()
        most_gain_left = max(forest.residual_squares() - beyond_reach, 0) / DROP_PER_GAIN
        if np.abs(lead).min() > most_gain_left:
            break
    return lead > 0


def _squares_within_equal_rows(columns: Floats, y: Floats) -> float:
    """No tree can part equal rows, which abound where all the terms are indicators."""
    as_bytes = np.ascontiguousarray(columns).view((np.void, columns[0].nbytes))[:, 0]
    group = np.unique(as_bytes, return_inverse=True)[1]
    return float(np.sum((y - (np.bincount(group, y) / np.bincount(group))[group]) ** 2))
