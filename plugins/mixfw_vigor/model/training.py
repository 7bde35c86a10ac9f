"""One fit to some rows: the projection, the best of the starts, and the way back to the outcome's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.numerics.linear import ALIASED, independent_columns, is_full_rank, residualize
from mixfw.plugin import Context, FitError, listing
from mixfw_vigor.model.catalogue import Model
from mixfw_vigor.model.features import Features
from mixfw_vigor.model.kernels import Components, Kernel
from mixfw_vigor.model.priors import Hyperparameters, Prior, starting_prior
from mixfw_vigor.model.solver import Regression, Solution, lower_bound, solve
from mixfw_vigor.options import Metric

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


@dataclass(frozen=True)
class Search:
    """The settings to choose among, and how."""

    settings: Sequence[Setting]
    effort: Effort
    metric: Metric
    folds: int | Ints
    """How many random folds to tune on, or each row's fold."""

    def take(self, rows: Ints) -> Self:
        return self if isinstance(self.folds, int) else replace(self, folds=self.folds[rows])


@dataclass(frozen=True)
class Choice:
    """The best setting, counted from 0, and the metric of each if there were several."""

    best: int = 0
    metrics: Floats | None = None


@dataclass(frozen=True)
class Fold:
    """The rows that a fold tests: among those with an outcome, and among those without."""

    observed: Ints
    unobserved: Ints
    label: str


def split(folds: int | Ints, rows: int, rng: np.random.Generator) -> list[Ints]:
    """The rows of each fold."""
    membership = assign_folds(rows, folds, rng) if isinstance(folds, int) else folds
    return [np.flatnonzero(membership == fold) for fold in np.unique(membership)]


def accuracy(metric: Metric, observed: Floats, predicted: Floats) -> float:
    """NaN where it is undefined."""
    if metric == "rmse":
        return float(np.sqrt(np.mean((observed - predicted) ** 2))) if len(observed) else np.nan
    varies = len(observed) > 1 and np.ptp(observed) > 0 and np.ptp(predicted) > 0
    return float(np.corrcoef(observed, predicted)[0, 1]) if varies else np.nan


def tune(sample: Sample, search: Search, ctx: Context) -> Choice:
    """Score every setting on the pooled predictions of one split. The first of the best wins."""
    if len(search.settings) == 1:
        return Choice()
    folds = split(search.folds, len(sample.outcome), ctx.rng("tuning folds"))
    predicted = np.hstack(ctx.map("tuning", partial(_predict_by_setting, sample, search), folds))
    observed = sample.outcome[np.concatenate(folds)]
    metrics = np.array([accuracy(search.metric, observed, one) for one in predicted])
    losses = metrics if search.metric == "rmse" else -metrics
    return Choice(int(np.argmin(np.nan_to_num(losses, nan=np.inf))), metrics)


def _predict_by_setting(sample: Sample, search: Search, tested: Ints, ctx: Context) -> Floats:
    """(setting, tested row). The settings share one projection, and so one decomposition of any kernel."""
    projection, held_out = Projection.of(sample.take(_others(sample, tested))), sample.take(tested)
    fits = (_train_part(projection, setting, search.effort, ctx) for setting in search.settings)
    return np.array([fit.predict(held_out) for fit in fits])


def train_part(sample: Sample, search: Search, ctx: Context) -> tuple[Fit, Choice]:
    """Tune and fit on a training set."""
    choice = tune(sample, search, ctx)
    return _train_part(Projection.of(sample), search.settings[choice.best], search.effort, ctx), choice


def _train_part(projection: Projection, setting: Setting, effort: Effort, ctx: Context) -> Fit:
    if len(lost := np.delete(projection.sample.terms, projection.estimable)):
        ctx.warn(
            f"A training fold cannot estimate {listing(lost)}, as happens where it lacks a level, "
            "and predicts with a coefficient of 0. Merge rare levels, or use other folds."
        )
    fit = train(projection, setting, effort, ctx)
    if not fit.solution.converged:
        ctx.warn(f"A training fold had not converged after {effort.max_iter} sweeps. Raise `max_iter`.")
    return fit


def cross_validate(
    sample: Sample, unobserved: Sample | None, search: Search, folds: Sequence[Fold], ctx: Context
) -> list[tuple[Floats, Choice]]:
    """Each fold's predictions, those of the rows with an outcome first, and the setting that it chose for itself."""
    return ctx.map("cross-validation", partial(_test_fold, sample, unobserved, search), folds)


def _test_fold(
    sample: Sample, unobserved: Sample | None, search: Search, fold: Fold, ctx: Context
) -> tuple[Floats, Choice]:
    kept = _others(sample, fold.observed)
    fit, choice = train_part(sample.take(kept), search.take(kept), ctx)
    tested = [sample.take(fold.observed), *([unobserved.take(fold.unobserved)] if unobserved else [])]
    return np.concatenate([fit.predict(rows) for rows in tested]), choice


def _others(sample: Sample, tested: Ints) -> Ints:
    return np.delete(np.arange(len(sample.outcome)), tested)
