"""The outcome model: its regression, and its predictions with the scores set."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Distribution, Hurdle, Role, ZeroInflated
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw.plugin import Column, Design, Problem
from mixfw_qgcomp.design import ScoreDesign, build_design
from mixfw_qgcomp.laws import LOG_RISK_RATIO, LogBinomial, Tobit
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.scoring import Scoring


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


def modifier_of(problem: Problem) -> Column | None:
    return problem.inputs["modifier"][0] if "modifier" in problem.inputs else None


def outcome_model(options: QgcompOptions, problem: Problem, scoring: Scoring) -> OutcomeModel:
    design = build_design(problem, scoring(problem.feature_matrix), options.terms, modifier_of(problem))
    regression = replace(problem.regression().on(design.matrix, design.terms), sampling=sampling_for(options, problem))
    scale, marginal = problem.family.scale, None
    if isinstance(regression, GlmRegression):
        marginal = LogBinomial() if options.risk_ratio else regression.distribution.for_the_mean
        regression = _with_options(regression, options, design)
    marginal_scale = LOG_RISK_RATIO if options.risk_ratio else scale
    return OutcomeModel(regression, design, problem.categories, scale, marginal_scale, marginal)


def _with_options(regression: GlmRegression, options: QgcompOptions, design: ScoreDesign) -> GlmRegression:
    """With the distribution that `censor` or `zeros` asks for."""
    if options.censor:
        return replace(regression, distribution=Tobit.within(options.censor))
    if not options.zeros:
        return regression
    term = np.arange(len(design.terms))
    in_zero_part = {"full": term >= 0, "covariates": design.free_of_scores, "constant": term == 0}[options.zero_model]
    distribution = (Hurdle if options.zeros == "hurdle" else ZeroInflated)(regression.distribution)
    return replace(regression, distribution=distribution, used=np.array([term >= 0, in_zero_part]))


def sampling_for(options: QgcompOptions, problem: Problem) -> Design:
    return problem.sampling.with_sandwich() if options.marginal else problem.sampling
