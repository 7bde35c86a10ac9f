"""Tuning and cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.plugin import Context, listing
from mixfw_vigor.options import Metric
from mixfw_vigor.training import Effort, Fit, Projection, Sample, Setting, train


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
