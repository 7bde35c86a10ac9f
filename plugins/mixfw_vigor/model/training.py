"""One fit to some rows, and the tuning and cross-validation that repeat it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.numerics.linear import ALIASED, independent_columns, is_full_rank, residualize
from mixfw.plugin import Context, FitError, listing
from mixfw_vigor.model.features import FeatureMatrix
from mixfw_vigor.model.kernels import KernelComponents, KernelRows
from mixfw_vigor.model.priors import PriorSetting
from mixfw_vigor.model.solver import ProjectedRegression, SweepState, lower_bound, solve, sweeps

Metric = Literal["rmse", "cor"]


@dataclass(frozen=True)
class LearnerRows:
    """Some rows, as the learners see them.

    `fixed` (row, term) holds the covariates and the features of the `fixed` learners. `sources` holds the features or
    the kernel of each learner that has a prior.
    """

    outcome: Floats
    fixed: Floats
    terms: Sequence[str]
    sources: Sequence[FeatureMatrix | KernelRows]

    def take(self, rows: Ints) -> Self:
        """Some of these rows."""
        sources = [source.take(rows) for source in self.sources]
        return replace(self, outcome=self.outcome[rows], fixed=self.fixed[rows], sources=sources)


@dataclass(frozen=True)
class TuningPlan:
    """The settings to choose among, how to choose, and how long to fit. A setting has an entry for each source."""

    settings: Sequence[Sequence[PriorSetting]]
    metric: Metric
    folds: int | Ints
    """How many random folds to tune on, or each row's fold."""
    starts: int
    tol: float
    max_iter: int


class FixedProjection:
    """Training rows on the scale of the priors: the fixed effects are projected out, and the outcome is over `unit`.

    The columns `estimable` of the fixed effects' design have the QR factors `basis` and `triangle`.
    """

    def __init__(self, sample: LearnerRows) -> None:
        self.sample, self.unit = sample, float(sample.outcome.std(ddof=1))
        self.estimable: Ints = np.arange(len(sample.terms))
        self.basis, self.triangle = np.linalg.qr(sample.fixed)
        if not is_full_rank(self.triangle):
            self.estimable = independent_columns(sample.fixed)
            self.basis, self.triangle = np.linalg.qr(sample.fixed[:, self.estimable])
        if (outcome := residual_outcome(self.basis, sample.outcome)) is None:
            raise FitError("the fixed effects leave the outcome no variation in a training set. Use larger ones.")
        designs = [source.projected(self.basis) for source in sample.sources]
        log_volume = np.log(np.abs(self.triangle.diagonal())).sum()
        self.regression = ProjectedRegression(outcome / self.unit, designs, len(self.estimable), log_volume)


def residual_outcome(basis: Floats, outcome: Floats) -> Floats | None:
    """The outcome's residuals on an orthonormal basis that spans the intercept. None if they are only rounding."""
    centred = outcome - outcome.mean()
    left = residualize(basis, centred)
    return left if np.ptp(outcome) and left @ left > ALIASED**2 * (centred @ centred) else None


@dataclass(frozen=True)
class VariationalFit:
    """The best start's posterior, and the estimates that follow from it in the outcome's units."""

    projection: FixedProjection
    state: SweepState
    start_bounds: Floats
    """The lower bound that each start reached."""

    @property
    def residual_variance(self) -> float:
        """The variance of the noise."""
        return self.projection.unit**2 / self.state.tau

    @cached_property
    def coef(self) -> Floats:
        """The fixed effects, by least squares on what the learners leave. A term that cannot be estimated gets 0."""
        projection = self.projection
        pairs = zip(projection.regression.designs, self.state.beliefs, strict=True)
        taken = projection.unit * sum(belief.effect @ design.confounding for design, belief in pairs)
        coef = np.zeros(len(projection.sample.terms))
        left = projection.sample.outcome @ projection.basis - taken
        coef[projection.estimable] = np.linalg.solve(projection.triangle, left)
        return coef

    @cached_property
    def coef_covariance(self) -> Floats:
        """The estimable terms' least-squares covariance, plus what the learners' uncertainty adds."""
        projection, state = self.projection, self.state
        covariance = np.eye(len(projection.estimable)) / state.tau
        for design, belief in zip(projection.regression.designs, state.beliefs, strict=True):
            if isinstance(design, KernelComponents):
                covariance += design.basis_covariance(float(1 / belief.prior.precision(state.tau)), belief.variance)
            else:
                covariance += design.confounding.T * belief.variance @ design.confounding
        inverse = projection.unit * np.linalg.inv(projection.triangle)
        return inverse @ covariance @ inverse.T

    def contribution(self, rows: LearnerRows, source: int) -> Floats:
        """One learner's part of the prediction for any rows."""
        design, belief = self.projection.regression.designs[source], self.state.beliefs[source]
        return self.projection.unit * rows.sources[source].times(design.weights(belief.effect))

    def predict(self, rows: LearnerRows) -> Floats:
        """The expected outcome of any rows."""
        return rows.fixed @ self.coef + sum(self.contribution(rows, source) for source in range(len(rows.sources)))


def train(projection: FixedProjection, number: int, plan: TuningPlan, ctx: Context) -> VariationalFit:
    """Fit the plan's setting of this number from each start, and keep the highest lower bound.

    Neither a wide nor a narrow start always finds the higher bound, so the starts alternate between the two.
    """
    regression, setting, tol, max_iter = projection.regression, plan.settings[number], plan.tol, plan.max_iter

    def run(start: int, task: Context) -> SweepState:
        return solve(sweeps(regression, setting, start % 2 == 0, task.rng()), tol, max_iter)

    states = ctx.map("starts", run, range(plan.starts))
    bounds = np.array([lower_bound(regression, state) for state in states])
    if not np.isfinite(bounds).any():
        raise FitError("no start reached a finite lower bound. Choose less extreme hyperparameters.")
    return VariationalFit(projection, states[np.nanargmax(bounds)], bounds)


class TuningChoice(NamedTuple):
    """The best setting, counted from 0, and the metric of each setting if there were several."""

    best: int = 0
    metrics: Floats | None = None


class HeldOutFold(NamedTuple):
    """The rows that a fold tests, as indices among the rows with an outcome and among the rows without one."""

    observed: Ints
    unobserved: Ints
    label: str


class FoldPrediction(NamedTuple):
    """A fold's predictions, first for its rows with an outcome, and the setting that its training rows chose."""

    fold: HeldOutFold
    predicted: Floats
    choice: TuningChoice


def split_rows(folds: int | Ints, rows: int, rng: np.random.Generator) -> list[Ints]:
    """The rows of each fold, from a number of random folds or from each row's fold."""
    membership = assign_folds(rows, folds, rng) if isinstance(folds, int) else folds
    return [np.flatnonzero(membership == fold) for fold in np.unique(membership)]


def accuracy(metric: Metric, observed: Floats, predicted: Floats) -> float:
    """The root mean squared error or the correlation of predictions. NaN where it is undefined."""
    if metric == "rmse":
        return float(np.sqrt(np.mean((observed - predicted) ** 2))) if len(observed) else np.nan
    varies = len(observed) > 1 and np.ptp(observed) > 0 and np.ptp(predicted) > 0
    return float(np.corrcoef(observed, predicted)[0, 1]) if varies else np.nan


def tune(sample: LearnerRows, plan: TuningPlan, ctx: Context) -> TuningChoice:
    """Score every setting on the pooled out-of-fold predictions of one split. The first of the best wins."""
    if len(plan.settings) == 1:
        return TuningChoice()
    everyone = np.arange(len(sample.outcome))

    def predict_by_setting(tested: Ints, task: Context) -> list[Floats]:
        # The settings share one projection, and so one decomposition of any kernel.
        projection, held_out = FixedProjection(sample.take(np.delete(everyone, tested))), sample.take(tested)
        return [_train_fold(projection, number, plan, task).predict(held_out) for number in range(len(plan.settings))]

    folds = split_rows(plan.folds, len(everyone), ctx.rng("tuning folds"))
    observed, predicted = sample.outcome[np.concatenate(folds)], np.hstack(ctx.map("tuning", predict_by_setting, folds))
    metrics = np.array([accuracy(plan.metric, observed, one) for one in predicted])
    losses = metrics if plan.metric == "rmse" else -metrics
    return TuningChoice(int(np.argmin(np.nan_to_num(losses, nan=np.inf))), metrics)


def tune_and_train(sample: LearnerRows, plan: TuningPlan, ctx: Context) -> tuple[VariationalFit, TuningChoice]:
    """Choose a setting on a fold's training rows, and fit it to them."""
    choice = tune(sample, plan, ctx)
    return _train_fold(FixedProjection(sample), choice.best, plan, ctx), choice


def _train_fold(projection: FixedProjection, number: int, plan: TuningPlan, ctx: Context) -> VariationalFit:
    if len(lost := np.delete(projection.sample.terms, projection.estimable)):
        ctx.warn(
            f"A training fold cannot estimate {listing(lost)}, as happens where it lacks a level, "
            "and predicts with a coefficient of 0. Merge rare levels, or use other folds."
        )
    fit = train(projection, number, plan, ctx)
    if not fit.state.converged:
        ctx.warn(f"A training fold had not converged after {plan.max_iter} sweeps. Raise `max_iter`.")
    return fit


def cross_validate(
    sample: LearnerRows, unobserved: LearnerRows | None, plan: TuningPlan, folds: Sequence[HeldOutFold], ctx: Context
) -> list[FoldPrediction]:
    """Predict each fold from the other rows of `sample`, tuning afresh each time. `unobserved` rows lack an outcome."""

    def predict_fold(fold: HeldOutFold, task: Context) -> FoldPrediction:
        kept = np.delete(np.arange(len(sample.outcome)), fold.observed)
        inner = plan if isinstance(plan.folds, int) else replace(plan, folds=plan.folds[kept])
        fit, choice = tune_and_train(sample.take(kept), inner, task)
        tested = [sample.take(fold.observed), *([unobserved.take(fold.unobserved)] if unobserved else [])]
        return FoldPrediction(fold, np.concatenate([fit.predict(rows) for rows in tested]), choice)

    return ctx.map("cross-validation", predict_fold, folds)
