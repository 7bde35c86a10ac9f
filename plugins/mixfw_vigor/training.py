"""One fit to some rows: the projection, the best of the starts, and the way back to the outcome's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import ALIASED, independent_columns, is_full_rank, residualize
from mixfw.plugin import Context, FitError
from mixfw_vigor.components import Components
from mixfw_vigor.features import Features
from mixfw_vigor.kernels import Kernel
from mixfw_vigor.models import Model
from mixfw_vigor.priors import Hyperparameters, Prior, starting_prior
from mixfw_vigor.solver import Regression, Solution, lower_bound, solve

Source = Features | Kernel
Setting = Sequence[tuple[Model, Hyperparameters]]
"""The model and hyperparameters of each learner that has a prior."""


@dataclass(frozen=True)
class Sample:
    """Some rows. `fixed` (row, term) holds the covariates and the `fixed` learners; `sources`, the others."""

    outcome: Floats
    fixed: Floats
    terms: Sequence[str]
    sources: Sequence[Source]

    def take(self, rows: Ints) -> Self:
        sources = [source.take(rows) for source in self.sources]
        return replace(self, outcome=self.outcome[rows], fixed=self.fixed[rows], sources=sources)


@dataclass(frozen=True)
class Effort:
    starts: int
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Projection:
    """A sample on the scale of the priors. The columns `estimable` of its `fixed` are `basis` times `triangle`."""

    sample: Sample
    unit: float
    estimable: Ints
    basis: Floats
    triangle: Floats
    regression: Regression

    @classmethod
    def of(cls, sample: Sample) -> Self:
        estimable, basis, triangle = _factorised(sample.fixed)
        if (outcome := varying_part(basis, sample.outcome)) is None:
            raise FitError("the fixed effects leave the outcome no variation in a training set. Use larger ones.")
        unit = float(sample.outcome.std(ddof=1))
        designs = [source.projected(basis) for source in sample.sources]
        regression = Regression(outcome / unit, designs, len(estimable), np.log(np.abs(triangle.diagonal())).sum())
        return cls(sample, unit, estimable, basis, triangle, regression)


def _factorised(fixed: Floats) -> tuple[Ints, Floats, Floats]:
    """The columns that add to the span of those before them, and their QR factors."""
    basis, triangle = np.linalg.qr(fixed)
    if is_full_rank(triangle):
        return np.arange(fixed.shape[1]), basis, triangle
    estimable = independent_columns(fixed)
    return estimable, *np.linalg.qr(fixed[:, estimable])


def varying_part(basis: Floats, outcome: Floats) -> Floats | None:
    """What the basis, which spans the intercept, leaves of the outcome, unless that is only rounding."""
    centred = outcome - outcome.mean()
    left = residualize(basis, centred)
    return left if np.ptp(outcome) and left @ left > ALIASED**2 * (centred @ centred) else None


@dataclass(frozen=True)
class Fit:
    projection: Projection
    solution: Solution
    start_bounds: Floats

    @property
    def residual_variance(self) -> float:
        return self.projection.unit**2 / self.solution.state.tau

    @cached_property
    def coef(self) -> Floats:
        """Least squares on what the learners leave. A term that these rows cannot estimate gets 0."""
        projection = self.projection
        pairs = zip(projection.regression.designs, self.solution.state.beliefs, strict=True)
        taken = projection.unit * sum(belief.effect @ design.confounding for design, belief in pairs)
        coef = np.zeros(len(projection.sample.terms))
        left = projection.sample.outcome @ projection.basis - taken
        coef[projection.estimable] = np.linalg.solve(projection.triangle, left)
        return coef

    @cached_property
    def coef_covariance(self) -> Floats:
        """Of the estimable terms: that of least squares, and what the learners' uncertainty adds."""
        projection, state = self.projection, self.solution.state
        covariance = np.eye(len(projection.estimable)) / state.tau
        for design, belief in zip(projection.regression.designs, state.beliefs, strict=True):
            if isinstance(design, Components):
                covariance += design.basis_covariance(float(1 / belief.prior.precision(state.tau)), belief.variance)
            else:
                covariance += design.confounding.T * belief.variance @ design.confounding
        inverse = projection.unit * np.linalg.inv(projection.triangle)
        return inverse @ covariance @ inverse.T

    def contribution(self, rows: Sample, source: int) -> Floats:
        design, belief = self.projection.regression.designs[source], self.solution.state.beliefs[source]
        return self.projection.unit * rows.sources[source].times(design.weights(belief.effect))

    def predict(self, rows: Sample) -> Floats:
        return rows.fixed @ self.coef + sum(self.contribution(rows, source) for source in range(len(rows.sources)))


def train(projection: Projection, setting: Setting, effort: Effort, ctx: Context) -> Fit:
    regression = projection.regression
    solutions = ctx.map("starts", partial(_start, regression, setting, effort), range(effort.starts))
    bounds = np.array([lower_bound(regression, solution.state) for solution in solutions])
    if not np.isfinite(bounds).any():
        raise FitError("no start reached a finite lower bound. Choose less extreme hyperparameters.")
    return Fit(projection, solutions[np.nanargmax(bounds)], bounds)


def _start(regression: Regression, setting: Setting, effort: Effort, start: int, ctx: Context) -> Solution:
    priors = starting_priors(regression, setting, wide=start % 2 == 0)
    return solve(regression, priors, effort.tol, effort.max_iter, ctx.rng())


def starting_priors(regression: Regression, setting: Setting, wide: bool) -> list[Prior]:
    pairs = zip(setting, regression.designs, strict=True)
    return [starting_prior(model, values, len(design.squares), wide) for (model, values), design in pairs]
