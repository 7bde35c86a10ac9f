"""Each family's likelihood as a function of the linear predictor, and the deviance of rows that a fit has not seen."""

from typing import Protocol

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.cox import Hazards, RiskSets
from mixfw.numerics.families import Binomial, Family, Poisson
from mixfw_baselines.rows import Rows

# Training rows can hold a rare level with no events. Its held-out rows must not then decide the penalty.
LEAST_CHANCE = 1e-5


class Point(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def score(self) -> Floats: ...
    def information(self, x: Floats) -> Floats: ...


class GlmPoint:
    def __init__(self, family: Family, outcome: Floats, eta: Floats, weights: Floats) -> None:
        rows = family.terms(outcome, [eta])
        self.value, self.score = float(weights @ rows.value), weights * rows.score[0]
        self.curvature = weights * rows.information[0][0]

    def information(self, x: Floats) -> Floats:
        rooted = x * np.sqrt(self.curvature)[:, None]
        return rooted.T @ rooted


class GlmLoss:
    """The mean log likelihood. Predictors come without the offset."""

    def __init__(self, rows: Rows, family: Family) -> None:
        self.rows, self.family, self.shares = rows, family, rows.weights / len(rows.weights)

    def __call__(self, eta: Floats) -> Point:
        return GlmPoint(self.family, self.rows.outcome, eta + self.rows.offset, self.shares)

    @property
    def saturated(self) -> float:
        return float(self.shares @ self._saturated(self.rows.outcome))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """The mean over the rows `held`, for each predictor (penalty, row)."""
        outcome, eta = self.rows.outcome[held], eta[:, held] + self.rows.offset[held]
        if isinstance(self.family, Binomial):
            eta = np.clip(eta, special.logit(LEAST_CHANCE), -special.logit(LEAST_CHANCE))
        if isinstance(self.family, Poisson):
            eta = np.maximum(eta, np.log(LEAST_CHANCE * self.rows.outcome.mean()))
        with np.errstate(over="ignore"):
            deviance = 2 * (self._saturated(outcome) - self.family.terms(outcome, [eta]).value)
        return np.average(deviance, axis=1, weights=self.shares[held])

    def _saturated(self, outcome: Floats) -> Floats:
        if isinstance(self.family, Poisson):
            return special.xlogy(outcome, outcome) - outcome - special.gammaln(outcome + 1)
        return np.zeros(len(outcome))


class CoxLoss:
    """The log partial likelihood, divided by the number of rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.sets, self.shares = rows, RiskSets(rows.outcome, rows.event), rows.weights / len(rows.weights)

    def __call__(self, eta: Floats) -> Point:
        return Hazards(self.sets, eta + self.rows.offset, self.shares)

    @property
    def saturated(self) -> float:
        """Where each risk set holds, in effect, only the rows whose event comes then."""
        sets = self.sets
        weight = sets.tied_mean(self.shares[sets.events, None])[:, 0]
        return float(-weight @ np.log(weight * sets.ties[sets.time_index] * (1 - sets.gone)))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """What those rows add to the deviance of the others (Verweij and van Houwelingen): alone, they are too few."""
        eta = np.clip(eta - np.median(eta, axis=1, keepdims=True), np.log(LEAST_CHANCE), -np.log(LEAST_CHANCE))
        rest = np.delete(np.arange(eta.shape[1]), held)
        others, share = CoxLoss(self.rows.take(rest)), self.shares[held].sum()
        return 2 * (self._shortfall(eta) - (1 - share) * others._shortfall(eta[:, rest])) / share

    def _shortfall(self, eta: Floats) -> Floats:
        return self.saturated - np.array([self(each).value for each in eta])


def loss_for(rows: Rows) -> GlmLoss | CoxLoss:
    return GlmLoss(rows, rows.family) if rows.family else CoxLoss(rows)
