"""One fit to some rows, and the tuning and cross-validation that repeat it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import assign_folds, codes
from mixfw.numerics.linear import ALIASED, independent_columns, is_full_rank, residualize
from mixfw.plugin import Context, FitError, listing
from mixfw_vigor.model.features import FeatureMatrix
from mixfw_vigor.model.kernels import KernelComponents, KernelRows
from mixfw_vigor.model.lines import LineMeans
from mixfw_vigor.model.priors import PriorSetting
from mixfw_vigor.model.solver import (
    LOGIT_UNIT,
    BinaryOutcome,
    ProjectedRegression,
    SweepState,
    lower_bound,
    solve,
    sweeps,
)

Metric = Literal["rmse", "cor"]


@dataclass(frozen=True)
class LearnerRows:
    """Some rows, as the learners see them.

    `fixed` (row, term) holds the covariates and the features of the `fixed` learners. `sources` holds the features or
    the kernel of each learner that has a prior. Where some rows are records of one line, `lines` numbers the lines.
    """

    outcome: Floats
    fixed: Floats
    terms: Sequence[str]
    sources: Sequence[FeatureMatrix | KernelRows]
    is_binary: bool = False
    lines: Ints | None = None

    def take(self, rows: Ints) -> Self:
        """Some of these rows."""
        sources = [source.take(rows) for source in self.sources]
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, outcome=self.outcome[rows], fixed=self.fixed[rows], sources=sources, lines=lines)

    def expected(self, predictor: Floats) -> Floats:
        """The expected outcome, given the linear predictor."""
        return special.expit(predictor) if self.is_binary else predictor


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
    `sample` is the `records` as they were given or, if some are of one line, the lines' `means`.
    Where those differ in precision, each row of the regression is multiplied by its entry in `roots`.
    """

    def __init__(self, records: LearnerRows) -> None:
        self.records, self.means, sample = records, None, records
        if records.lines is not None and len(np.unique(records.lines)) < len(records.lines):
            self.means = means = LineMeans.of(records.outcome, records.fixed, records.lines)
            sample = replace(records.take(means.first), outcome=means.outcome, fixed=means.fixed * ~means.varies)
        self.sample, self.unit = sample, LOGIT_UNIT if sample.is_binary else float(sample.outcome.std(ddof=1))
        self.root_weights = self.means.root_weights if self.means else None
        self.roots = np.ones(len(sample.outcome)) if self.root_weights is None else self.root_weights
        self.outcome, self.fixed = sample.outcome * self.roots, sample.fixed * self.roots[:, None]
        self.estimable: Ints = np.arange(len(sample.terms))
        self.basis, self.triangle = np.linalg.qr(self.fixed)
        if not is_full_rank(self.triangle):
            self.estimable = independent_columns(self.fixed)
            self.basis, self.triangle = np.linalg.qr(self.fixed[:, self.estimable])
        if (outcome := residual_outcome(self.basis, sample.outcome, self.roots)) is None:
            raise FitError("the fixed effects leave the outcome no variation in a training set. Use larger ones.")
        designs = [source.weighted(self.root_weights).projected(self.basis) for source in sample.sources]
        log_volume = np.log(np.abs(self.triangle.diagonal())).sum()
        binary = BinaryOutcome(sample.outcome, self.basis) if sample.is_binary else None
        self.regression = ProjectedRegression(outcome / self.unit, designs, len(self.estimable), log_volume, binary)

    def fitted_rows(self, features: FeatureMatrix) -> FeatureMatrix:
        """The features of the regression's rows, from those of the `records`."""
        return features.take(self.means.first).weighted(self.root_weights) if self.means else features

    @property
    def lost(self) -> Ints:
        """The terms that cannot be estimated."""
        lost = np.delete(np.arange(len(self.sample.terms)), self.estimable)
        return lost[self.means.covariance.diagonal()[lost] == 0] if self.means else lost


def residual_outcome(basis: Floats, outcome: Floats, roots: Floats | float = 1.0) -> Floats | None:
    """The outcome's residuals on an orthonormal basis that spans the intercept. None if they are only rounding.

    `roots` are the square roots of any weights, by which the basis has been multiplied.
    """
    centred = (outcome - outcome.mean()) * roots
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
    def unexplained_variance(self) -> float:
        """The variance of what the learners leave of a row, or of a line's mean. If binary, the logistic law's."""
        return np.pi**2 / 3 if self.projection.sample.is_binary else self.projection.unit**2 / self.state.tau

    @property
    def residual_variance(self) -> float:
        """The variance of the noise: with several records of a line, that within lines."""
        return self.projection.means.within_variance if self.projection.means else self.unexplained_variance

    @property
    def line_variance(self) -> float:
        """The variance of the lines' own effects. 0 without several records of a line."""
        return self.projection.means.line_variance(self.unexplained_variance) if self.projection.means else 0.0

    def line_effects(self, rows: LearnerRows) -> Floats:
        """The own effect of each row's line. It is 0 for any rows but those that were fitted."""
        projection = self.projection
        if not projection.means or rows is not projection.records:
            return np.zeros(len(rows.outcome))
        return projection.means.own_effects(
            projection.unit * self.state.residual / projection.roots, self.unexplained_variance
        )

    @cached_property
    def coef(self) -> Floats:
        """The fixed effects, by least squares on what the learners leave. A term that cannot be estimated gets 0."""
        projection = self.projection
        pairs = zip(projection.regression.designs, self.state.beliefs, strict=True)
        taken = projection.unit * sum(belief.effect @ design.confounding for design, belief in pairs)
        coef = np.zeros(len(projection.sample.terms))
        outcome = projection.unit * self.state.working if projection.sample.is_binary else projection.outcome
        coef[projection.estimable] = np.linalg.solve(projection.triangle, outcome @ projection.basis - taken)
        return coef + projection.means.coef if projection.means else coef

    @cached_property
    def coef_covariance(self) -> Floats:
        """The terms' covariance in a regression on them alone, plus what the learners' uncertainty adds."""
        projection, state = self.projection, self.state
        covariance = np.eye(len(projection.estimable)) / state.tau
        if projection.sample.is_binary:
            risk = special.expit(projection.unit * (state.working - state.residual))
            covariance = np.linalg.pinv(
                projection.unit**2 * projection.basis.T * (risk * (1 - risk)) @ projection.basis
            )
        for design, belief in zip(projection.regression.designs, state.beliefs, strict=True):
            if isinstance(design, KernelComponents):
                covariance += design.basis_covariance(float(1 / belief.prior.precision(state.tau)), belief.variance)
            else:
                covariance += design.confounding.T * belief.variance @ design.confounding
        inverse = np.zeros((len(projection.sample.terms), len(covariance)))
        inverse[projection.estimable] = np.linalg.inv(projection.triangle)
        covariance = projection.unit**2 * inverse @ covariance @ inverse.T
        if means := projection.means:
            carried = np.eye(len(covariance)) - inverse @ (projection.basis.T * projection.roots) @ means.fixed
            covariance += carried @ means.covariance @ carried.T
        return covariance

    def contribution(self, rows: LearnerRows, source: int) -> Floats:
        """One learner's part of the prediction for any rows."""
        design, belief = self.projection.regression.designs[source], self.state.beliefs[source]
        return self.projection.unit * rows.sources[source].times(design.weights(belief.effect))

    def predict(self, rows: LearnerRows) -> Floats:
        """The expected outcome of any rows, without their lines' own effects."""
        learnt = sum(self.contribution(rows, source) for source in range(len(rows.sources)))
        return rows.expected(rows.fixed @ self.coef + learnt)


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


def split_rows(folds: int | Ints, lines: Ints, rng: np.random.Generator) -> list[Ints]:
    """The rows of each fold, from each row's fold, or from a number of random folds that keep each line whole."""
    membership = assign_folds(len(np.unique(lines)), folds, rng)[codes(lines)] if isinstance(folds, int) else folds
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

    folds = split_rows(plan.folds, everyone if sample.lines is None else sample.lines, ctx.rng("tuning folds"))
    observed, predicted = sample.outcome[np.concatenate(folds)], np.hstack(ctx.map("tuning", predict_by_setting, folds))
    metrics = np.array([accuracy(plan.metric, observed, one) for one in predicted])
    losses = metrics if plan.metric == "rmse" else -metrics
    return TuningChoice(int(np.argmin(np.nan_to_num(losses, nan=np.inf))), metrics)


def tune_and_train(sample: LearnerRows, plan: TuningPlan, ctx: Context) -> tuple[VariationalFit, TuningChoice]:
    """Choose a setting on a fold's training rows, and fit it to them."""
    choice = tune(sample, plan, ctx)
    return _train_fold(FixedProjection(sample), choice.best, plan, ctx), choice


def _train_fold(projection: FixedProjection, number: int, plan: TuningPlan, ctx: Context) -> VariationalFit:
    if len(lost := np.take(projection.sample.terms, projection.lost)):
        ctx.warn(
            f"A training fold cannot estimate {listing(lost)}, as happens where it lacks a level, "
            "and predicts with a coefficient of 0. Merge rare levels, or use other folds."
        )
    fit = train(projection, number, plan, ctx)
    if not fit.state.converged:
        ctx.warn(f"A training fold had not converged after {plan.max_iter} sweeps. Raise `max_iter`.")
    return fit


def leave_each_out(fit: VariationalFit) -> Floats:
    """Each row's prediction from the others by a lone BLUP, with the variances held at the fit's.

    It is y - (P y) / diag(P), where P is the inverse of the outcome's covariance with the fixed effects projected out.
    """
    projection, (belief,), (kernel,) = fit.projection, fit.state.beliefs, fit.projection.regression.designs
    assert isinstance(kernel, KernelComponents)
    shrinkage = kernel.squares / (kernel.squares + belief.prior.precision(fit.state.tau) / fit.state.tau)
    leverage = np.vecdot(projection.basis, projection.basis) + np.einsum("rc,rc,c->r", *[kernel.vectors] * 2, shrinkage)
    return projection.sample.outcome - projection.unit * fit.state.residual / (1 - leverage)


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
