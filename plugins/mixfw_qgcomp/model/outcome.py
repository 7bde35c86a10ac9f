"""The outcome model: its regression, its extra distributions, and its predictions at given scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics import distributions
from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Distribution, Role, RowTerms
from mixfw.numerics.regression import Regression
from mixfw.plugin import LINK_SCALES
from mixfw_qgcomp.model.scores import ScoreDesign

LOG_ODDS_RATIO = LINK_SCALES["binomial"]
LOG_RISK_RATIO = "log risk ratio"
LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Tobit(distributions.Gaussian):
    """A normal outcome that is seen only between two limits. Its mean is that of the uncensored outcome."""

    left: float
    right: float
    quadratic = False
    dispersion_name = "sigma"

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("mean", "dispersion")

    def coded(self, outcome: Floats) -> Floats:
        return np.clip(outcome, self.left, self.right)

    def seen(self, outcome: Floats) -> Floats:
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
        """The mean of the outcome as it is seen."""

        def excess(over: Floats) -> Floats:
            """The mean of max(over + noise, 0)."""
            z = over / np.exp(eta[1])
            return over * special.ndtr(z) + np.exp(eta[1] - 0.5 * z**2 - LOG_ROOT_TWO_PI)

        raised = excess(self.left - eta[0]) if np.isfinite(self.left) else 0
        lowered = excess(eta[0] - self.right) if np.isfinite(self.right) else 0
        return eta[0] + raised - lowered


class LogBinomial(distributions.Poisson):
    """Risks with a log link. Beyond a risk of 1 the likelihood is NaN, which the optimiser steps back from."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        risk, rest = np.exp(eta[0]), -np.expm1(eta[0])
        value = outcome * eta[0] + (1 - outcome) * np.log(rest)
        return RowTerms(value, [(outcome - risk) / rest], [[(1 - outcome) * risk / rest**2]])

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [np.log(outcome.mean())]


@dataclass(frozen=True)
class OutcomeModel:
    regression: Regression
    design: ScoreDesign
    """The regression's columns, in a form that can be rebuilt with other scores."""
    categories: tuple[str, ...]
    """Those of a multinomial outcome, without the first."""
    scale: str
    marginal_scale: str
    marginal_distribution: Distribution | None
    """The one whose score equations define the marginal model. None for a survival outcome."""

    @property
    def weights(self) -> Floats:
        return self.regression.sampling.weights

    @property
    def zero_columns(self) -> Ints:
        """The design's columns that a model of the zeros holds."""
        return np.flatnonzero(self.regression.held[-1])

    @property
    def zero_part_is_full(self) -> bool:
        return "zero" in self.regression.roles and bool(self.regression.held.all())

    def mean_carriers(self, design: ScoreDesign | None = None) -> Floats:
        return self.weights @ (design or self.design).carriers / len(self.weights)

    def factors(self, scores: Floats) -> list[tuple[Floats, Floats]]:
        """With every row at these scores, each predictor's design is its carriers times its score products."""
        carriers, products = self.design.carriers, self.design.score_products(scores)

        def of(role: Role) -> tuple[Floats, Floats]:
            if role == "dispersion":
                return np.ones((1, 1)), np.ones(1)
            if role == "zero" and not self.zero_part_is_full:
                return carriers[:, self.zero_columns], products[self.zero_columns]
            return carriers, products

        return [of(role) for role in self.regression.roles]

    def predictors(self, coef: Floats, scores: Floats) -> list[Floats]:
        """Each predictor (..., row) for coefficients (..., parameter), with every row at these scores."""
        eta: list[Floats] = [
            coef[..., part] * products @ carriers.T
            for part, (carriers, products) in zip(self.regression.likelihood.parts, self.factors(scores), strict=True)
        ]
        if self.regression.offset.any():
            eta[0] += self.regression.offset
        return eta

    def take(self, rows: Ints) -> Self:
        return replace(self, regression=self.regression.take(rows), design=self.design.take(rows))
