"""The outcome model: its regression, its extra distributions, and its predictions at given scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Distribution, Gaussian, Poisson, Role, RowTerms
from mixfw.numerics.regression import CoxRegression, Regression
from mixfw_qgcomp.model.scores import FeatureScoring, ScoreDesign

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
# Below this share of a column's length left by the columns before it, normal equations lose too many digits.


@dataclass(frozen=True)
class Tobit(Gaussian):
    """A normal outcome that is seen only between two limits. Its mean is that of the uncensored outcome.

    A row between the limits has the normal density. A row at a limit has the probability of lying at or beyond the
    limit.
    """

    left: float
    right: float
    quadratic = False
    dispersion_name, dispersion_meaning = "sigma", "residual standard deviation of the uncensored outcome"

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("mean", "dispersion")

    def coded(self, outcome: Floats) -> Floats:
        return np.clip(outcome, self.left, self.right)

    def seen(self, outcome: Floats) -> Floats:
        """1 for a row whose outcome lies strictly between the limits, and 0 for a censored row."""
        return 1.0 * ((outcome > self.left) & (outcome < self.right))

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        seen = self.seen(outcome)
        rate = np.where(outcome <= self.left, -1, 1) * np.exp(-eta[1])
        z = (eta[0] - outcome) * rate
        density, tail = -0.5 * z**2 - LOG_ROOT_TWO_PI, special.log_ndtr(z)
        slope = np.where(seen, -z, np.exp(density - tail))
        curvature = np.where(seen, 1, slope * (z + slope))
        mixed = slope - curvature * z
        return RowTerms(
            np.where(seen, density - eta[1], tail),
            [slope * rate, -slope * z - seen],
            [[curvature * rate**2], [mixed * rate, -mixed * z]],
        )

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [outcome, np.log(outcome.std())]

    def censored_mean(self, eta: Sequence[Floats]) -> Floats:
        """The mean of the outcome as it is recorded, with values beyond a limit set to the limit."""

        def excess(over: Floats) -> Floats:
            """The mean of max(over + noise, 0)."""
            z = over / np.exp(eta[1])
            return over * special.ndtr(z) + np.exp(eta[1] - 0.5 * z**2 - LOG_ROOT_TWO_PI)

        raised = excess(self.left - eta[0]) if np.isfinite(self.left) else 0
        lowered = excess(eta[0] - self.right) if np.isfinite(self.right) else 0
        return eta[0] + raised - lowered


class LogBinomial(Poisson):
    """Risks with a log link. Beyond a risk of 1 the likelihood is NaN, which the optimiser steps back from."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        risk, rest = np.exp(eta[0]), -np.expm1(eta[0])
        value = outcome * eta[0] + (1 - outcome) * np.log(rest)
        return RowTerms(value, [(outcome - risk) / rest], [[(1 - outcome) * risk / rest**2]])

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [np.log(outcome.mean())]


@dataclass(frozen=True)
class OutcomeModel:
    """The regression of the outcome on the scores and the covariates, which can predict at any scores."""

    regression: Regression
    scoring: FeatureScoring
    design: ScoreDesign
    """The regression's columns, in a form that can be rebuilt with other scores."""
    categories: tuple[str, ...]
    """A multinomial outcome's levels, without the first."""
    marginal_distribution: Distribution
    """Gives a marginal model of the means its link and its score equations. A survival outcome has no use for it."""

    @property
    def weights(self) -> Floats:
        """The rows' sampling weights, with a mean of 1."""
        return self.regression.sampling.weights

    @property
    def zero_part_is_full(self) -> bool:
        """Whether there is a model of the zeros that holds every term."""
        return "zero" in self.regression.roles and bool(self.regression.held.all())

    @property
    def settings(self) -> Floats:
        """(level, feature): every score at each level."""
        return np.outer(self.scoring.levels, np.ones(self.design.scores.shape[1]))

    def mean_design(self, settings: Floats) -> Floats:
        """(setting, term): the mean of the design's rows, if all of them had the scores (setting, feature)."""
        return self.design.score_products(settings) * (self.weights @ self.design.carriers / len(self.weights))

    def effects(self, modifier: Floats | None = None) -> Floats:
        """(feature, term): the combinations of the coefficients that are the features' effects.

        An effect is the linear predictor's slope in one score, with all scores at the mean level, averaged over the
        rows. `modifier` fixes the modifier's columns in every row.
        """
        design = self.design if modifier is None else self.design.with_modifier_at(modifier)
        return design.slopes(float(self.scoring.levels.mean())) * (self.weights @ design.carriers / len(self.weights))

    def factors(self, scores: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each predictor, the carriers and the score products whose product is its design at these scores."""
        carriers, products = self.design.carriers, self.design.score_products(scores)
        for role in self.regression.roles:
            if role == "dispersion":
                yield np.ones((1, 1)), np.ones(1)
            elif role == "zero" and not self.zero_part_is_full:
                yield carriers[:, self.regression.held[-1]], products[self.regression.held[-1]]
            else:
                yield carriers, products

    def predictors(self, coef: Floats, scores: Floats) -> list[Floats]:
        """Each linear predictor (..., row) for coefficients (..., parameter), with every row at these scores."""
        eta: list[Floats] = [
            coef[..., part] * products @ carriers.T
            for part, (carriers, products) in zip(self.regression.likelihood.parts, self.factors(scores), strict=True)
        ]
        if self.regression.offset.any():
            eta[0] += self.regression.offset
        return eta

    def take(self, rows: Ints) -> Self:
        """The model in these rows alone, with the same cuts."""
        return replace(self, regression=self.regression.take(rows), design=self.design.take(rows))

    def lacks_events(self) -> bool:
        """Whether the outcome is a survival time that never ends in the event."""
        return isinstance(self.regression, CoxRegression) and not self.regression.event.any()
