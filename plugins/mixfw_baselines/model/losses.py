"""Each family's likelihood as a function of the linear predictor, and the deviance of rows that a fit has not seen."""

from typing import Protocol

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.cox import Hazards, RiskSets
from mixfw.numerics.distributions import Binomial, Distribution, Poisson
from mixfw.numerics.regression import CoxRegression, GlmRegression, Regression

# Training rows can hold a rare level with no events. Its held-out rows must not then decide the penalty.
LEAST_CHANCE = 1e-5


class Point(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def score(self) -> Floats: ...
    def information(self, x: Floats) -> Floats: ...


class GlmPoint:
    def __init__(self, distribution: Distribution, outcome: Floats, eta: Floats, weights: Floats) -> None:
        regression = distribution.terms(outcome, [eta])
        self.value, self.score = float(weights @ regression.value), weights * regression.score[0]
        self.curvature = weights * regression.information[0][0]

    def information(self, x: Floats) -> Floats:
        rooted = x * np.sqrt(self.curvature)[:, None]
        return rooted.T @ rooted


class GlmLoss:
    """The mean log likelihood. Predictors come without the offset."""

    def __init__(self, regression: GlmRegression) -> None:
        self.regression, self.distribution, self.shares = (
            regression,
            regression.distribution,
            regression.sampling.weights / len(regression.sampling.weights),
        )

    def __call__(self, eta: Floats) -> Point:
        return GlmPoint(self.distribution, self.regression.outcome, eta + self.regression.offset, self.shares)

    @property
    def saturated(self) -> float:
        return float(self.shares @ self._saturated(self.regression.outcome))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """The mean over the rows `held`, for each predictor (penalty, row)."""
        outcome, eta = self.regression.outcome[held], eta[:, held] + self.regression.offset[held]
        if isinstance(self.distribution, Binomial):
            eta = np.clip(eta, special.logit(LEAST_CHANCE), -special.logit(LEAST_CHANCE))
        if isinstance(self.distribution, Poisson):
            eta = np.maximum(eta, np.log(LEAST_CHANCE * self.regression.outcome.mean()))
        with np.errstate(over="ignore"):
            deviance = 2 * (self._saturated(outcome) - self.distribution.terms(outcome, [eta]).value)
        return np.average(deviance, axis=1, weights=self.shares[held])

    def _saturated(self, outcome: Floats) -> Floats:
        if isinstance(self.distribution, Poisson):
            return special.xlogy(outcome, outcome) - outcome - special.gammaln(outcome + 1)
        return np.zeros(len(outcome))


class CoxLoss:
    """The log partial likelihood, divided by the number of rows."""

    def __init__(self, regression: CoxRegression) -> None:
        self.regression, self.sets, self.shares = (
            regression,
            RiskSets(regression.outcome, regression.event),
            regression.sampling.weights / len(regression.sampling.weights),
        )

    def __call__(self, eta: Floats) -> Point:
        return Hazards(self.sets, eta + self.regression.offset, self.shares)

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
        others, share = CoxLoss(self.regression.take(rest)), self.shares[held].sum()
        return 2 * (self._shortfall(eta) - (1 - share) * others._shortfall(eta[:, rest])) / share

    def _shortfall(self, eta: Floats) -> Floats:
        return self.saturated - np.array([self(each).value for each in eta])


def loss_for(regression: Regression) -> GlmLoss | CoxLoss:
    if isinstance(regression, GlmRegression):
        return GlmLoss(regression)
    assert isinstance(regression, CoxRegression)
    return CoxLoss(regression)
