"""The log likelihoods that the elastic net penalises, with their derivatives and their held-out deviances."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.cox import Hazards
from mixfw.numerics.distributions import Binomial, Poisson
from mixfw.numerics.regression import CoxRegression, GlmRegression, Regression

# Training rows can hold a rare level with no events. Its held-out rows must not then decide the penalty.
LEAST_CHANCE = 1e-5


class GlmPoint(NamedTuple):
    """A weighted log likelihood at one linear predictor, with each row's first and negated second derivative."""

    value: float
    score: Floats
    curvature: Floats

    def information(self, x: Floats) -> Floats:
        """The information matrix of the columns `x` (row, term)."""
        rooted = x * np.sqrt(self.curvature)[:, None]
        return rooted.T @ rooted


class GlmLoss:
    """The mean log likelihood. Call it with a linear predictor, which comes without the offset."""

    def __init__(self, regression: GlmRegression) -> None:
        self.outcome, self.offset, self.distribution = regression.outcome, regression.offset, regression.distribution
        self.shares = regression.sampling.weights / len(self.outcome)

    def __call__(self, eta: Floats) -> GlmPoint:
        rows = self.distribution.terms(self.outcome, [eta + self.offset])
        score, curvature = self.shares * rows.score[0], self.shares * rows.information[0][0]
        return GlmPoint(float(self.shares @ rows.value), score, curvature)

    @property
    def saturated(self) -> float:
        """The log likelihood of a model that fits every row exactly."""
        return float(self.shares @ self._saturated(self.outcome))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """The mean deviance of the rows `held`, for each linear predictor (penalty, row)."""
        outcome, eta = self.outcome[held], eta[:, held] + self.offset[held]
        if isinstance(self.distribution, Binomial):
            eta = np.clip(eta, special.logit(LEAST_CHANCE), -special.logit(LEAST_CHANCE))
        if isinstance(self.distribution, Poisson):
            eta = np.maximum(eta, np.log(LEAST_CHANCE * self.outcome.mean()))
        with np.errstate(over="ignore"):
            deviance = 2 * (self._saturated(outcome) - self.distribution.terms(outcome, [eta]).value)
        return np.average(deviance, axis=1, weights=self.shares[held])

    def _saturated(self, outcome: Floats) -> Floats:
        if isinstance(self.distribution, Poisson):
            return special.xlogy(outcome, outcome) - outcome - special.gammaln(outcome + 1)
        return np.zeros(len(outcome))


class CoxLoss:
    """The log partial likelihood over the number of rows. Call it with a linear predictor, without the offset."""

    def __init__(self, regression: CoxRegression) -> None:
        self.regression, self.sets = regression, regression.risk_sets
        self.shares = regression.sampling.weights / len(regression.outcome)

    def __call__(self, eta: Floats) -> Hazards:
        return Hazards(self.sets, eta + self.regression.offset, self.shares)

    @property
    def saturated(self) -> float:
        """The value at which each risk set holds, in effect, only the rows whose event comes then."""
        sets = self.sets
        weight = sets.tied_mean(self.shares[sets.events, None])[:, 0]
        return float(-weight @ np.log(weight * sets.ties[sets.time_index] * (1 - sets.gone)))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """What the rows `held` add to the others' deviance (Verweij and van Houwelingen): alone, they are too few."""
        eta = np.clip(eta - np.median(eta, axis=1, keepdims=True), np.log(LEAST_CHANCE), -np.log(LEAST_CHANCE))
        rest = np.delete(np.arange(eta.shape[1]), held)
        others, share = CoxLoss(self.regression.take(rest)), self.shares[held].sum()
        return 2 * (self._shortfall(eta) - (1 - share) * others._shortfall(eta[:, rest])) / share

    def _shortfall(self, eta: Floats) -> Floats:
        return self.saturated - Hazards(self.sets, (eta + self.regression.offset).T, self.shares).values


def loss_for(regression: Regression) -> GlmLoss | CoxLoss:
    """The log likelihood of the regression's family, as a function of the linear predictor."""
    if isinstance(regression, GlmRegression):
        return GlmLoss(regression)
    assert isinstance(regression, CoxRegression)
    return CoxLoss(regression)
