"""The method `lwqs`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin import Block, Capabilities, Column, Context, FitError, InputError, Plot, Problem, estimate, variable
from mixfw.plugin.method import Wanted
from mixfw_wqs import plots, text
from mixfw_wqs.method.shared import HoldoutMethod, check_by, check_features, check_split, example_splits
from mixfw_wqs.model.ensemble import Ensemble, combined, feature_z
from mixfw_wqs.model.holdout import Holdout, Pooled, Split, Splitter
from mixfw_wqs.model.sample import Model, Sample
from mixfw_wqs.model.validation import LagModel, Validation, ValidationFit, opposed_features
from mixfw_wqs.options import DEFAULT_KNOTS, SIGNS, LwqsOptions
from mixfw_wqs.results import AXES, Labeller, with_evidence, with_pooled_support


@dataclass(frozen=True)
class Visit:
    """The rows of one time, scored among themselves. Each subject has one at most, so they form no clusters."""

    time: float
    rows: Bools
    model: Model


class Lwqs(LwqsOptions, HoldoutMethod):
    """Lagged weighted quantile sum regression: an index at each time, and when it goes with the outcome."""

    use = "lwqs"
    citations = text.LWQS_CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "weight", ("gaussian", "binomial"), honours=("weights", "cluster"), scores_quantiles=bool(self.q)
        )

    def inputs(self) -> Mapping[str, Wanted]:
        return {**super().inputs(), "time": [self.time]}

    def check(self, problem: Problem) -> None:
        subject, visits = _checked_subjects(problem), self._visits(problem)
        for training in example_splits(self._splitters(problem)):
            if problem.sampling.count_divided(training.astype(int)):
                raise InputError(f"all rows of one {subject.name} must lie on one side of a split.", "split")
            for visit in visits:
                with self._at(visit):
                    check_features(visit.model)
                    remedy = "Merge times with few subjects, raise `split`, or use fewer columns."
                    check_split(visit.model, training[visit.rows], ~training[visit.rows], len(problem.features), remedy)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        visits, whole = self._visits(problem), Model.of(problem, None)
        validation = Validation(whole.column_names([self.direction]))
        holdout = Holdout(Ensemble((SIGNS[self.direction],), self.bootstrap, self.signal), validation)
        knots = min(self.knots, len(visits))
        if knots < self.knots != DEFAULT_KNOTS:
            ctx.warn(f"There are only {knots} times, so the spline has {knots} knots and not {self.knots}.")
        lag = LagModel.of(whole.sample, problem.inputs["time"][0].values, knots)
        task = partial(_fit_lagged_split, holdout, [(visit.rows, visit.model.sample) for visit in visits], lag)
        by_split, lag_fits, shares = zip(*ctx.map("splits", task, self._splitters(problem)), strict=True)
        result = self._by_time(problem, visits, holdout, list(zip(*by_split, strict=True)), ctx)
        if failures := [fit for fit in lag_fits if isinstance(fit, str)]:
            raise FitError(f"the lag model cannot be fitted: {failures[0]}")
        lag_effect = Pooled(lag_fits, float(np.mean(shares)))(lag.lag_effects)
        result.update(
            estimate(
                "lag_effect",
                "time",
                lag_effect,
                "rise in the index per sd of the outcome",
                knots=knots,
                label="Lag effect",
            )
        )
        for message in text.about_result(result, "Fit the other direction too."):
            ctx.warn(message)
        return with_evidence(result).assign_attrs(family=str(problem.family))

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        return with_pooled_support(result)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        signs = [(SIGNS[self.direction],)]
        return combined(np.vstack([feature_z(visit.model.sample, signs) for visit in self._visits(problem)]))

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.lwqs_methods(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.lwqs_findings(result.to_dataset(), self.time)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.lwqs_plots(result.to_dataset(), self.time)

    def _visits(self, problem: Problem) -> list[Visit]:
        times = problem.inputs["time"][0].values
        return [Visit(time, times == time, Model.of(_rows_at(problem, time), self.q)) for time in np.unique(times)]

    def _by_time(
        self,
        problem: Problem,
        visits: Sequence[Visit],
        holdout: Holdout,
        splits: Sequence[Sequence[Split]],
        ctx: Context,
    ) -> xr.Dataset:
        parts, index, opposed = [], np.empty((1, problem.n_rows)), []
        for visit, own in zip(visits, splits, strict=True):
            with self._at(visit):
                for message in text.about_splits(visit.model, holdout, own):
                    ctx.warn(f"At {self.time} {visit.time:g}: {message}")
            for message in text.about_scores(visit.model):
                ctx.warn(message)
            part = Labeller(visit.model, holdout, own, "mean").dataset(with_joint=False)
            index[:, visit.rows] = part["exposure_index"]
            parts.append(part.drop_dims("row"))
            signs, robust = holdout.ensemble.signs, holdout.validation.robust
            opposed.append(opposed_features(visit.model.sample, signs, robust, comparisons=len(visits)))
        times = np.array([visit.time for visit in visits])
        result = xr.concat(parts, "time", data_vars="all", join="exact").transpose("split", "direction", "time", ...)
        result = result.assign_coords(
            time=("time", times if (times % 1).any() else times.astype(int), AXES["time"]), row=problem.rows
        )
        result["supported"] = result["supported"].any(keep_attrs=True)
        result["exposure_index"] = variable(("direction", "row"), index, "the index under its time's mean weights")
        if known := [against for against in opposed if against is not None]:
            result["opposed"] = variable(
                "feature", np.any(known, axis=0), "clearly acts against the index at some time", label="Opposed"
            )
        return result

    @contextmanager
    def _at(self, visit: Visit) -> Iterator[None]:
        try:
            yield
        except (InputError, FitError) as error:
            error.args = (f"at {self.time} {visit.time:g}, {error}",)
            raise


def _checked_subjects(problem: Problem) -> Column:
    subject, (time,) = problem.cluster, problem.inputs["time"]
    if subject is None:
        raise InputError("lwqs needs `data.cluster`, the column that says whose row it is. Add it.")
    if time.levels is not None:
        raise InputError(
            f"{time.name} must hold numbers, not levels. Recode it, or remove it from `categorical`.", "time"
        )
    check_by(problem, time, "time")
    order = np.lexsort((time.values, subject.values))
    same_subject = np.diff(subject.values[order]) == 0

    def whose(rows: Ints) -> str:
        return f"{subject.name} {(subject.levels or ())[int(subject.values[rows[0]])]}"

    if (repeated := order[1:][same_subject & (np.diff(time.values[order]) == 0)]).size:
        raise InputError(
            f"{whose(repeated)} has a repeated row at {time.name} {time.values[repeated[0]]:g}. "
            "Keep one row for each subject and time.",
            "time",
        )
    if (varying := order[1:][same_subject & (np.diff(problem.outcome.values[order]) != 0)]).size:
        raise InputError(
            f"{problem.outcome.name} varies within {whose(varying)}. lwqs needs one outcome for each subject, "
            "repeated on all of its rows."
        )
    return subject


def _rows_at(problem: Problem, time: float) -> Problem:
    def among(inputs: Mapping[str, Block]) -> Ints:
        return np.flatnonzero(inputs["time"][0].values == time)

    whole = problem.whole_sample.take(among(problem.whole_inputs)) if problem.whole_sample else None
    return replace(problem.take(among(problem.inputs)), cluster=None, whole_sample=whole)


def _fit_lagged_split(
    holdout: Holdout, visits: Sequence[tuple[Bools, Sample]], lag: LagModel, splitter: Splitter, ctx: Context
) -> tuple[list[Split], ValidationFit | str, float]:
    rng = ctx.rng()
    training = splitter.draw(rng)
    splits, index = [], np.empty(len(training))
    for rows, sample in visits:
        if training[rows].all() or not training[rows].any():
            raise FitError("a split left some time with subjects on one side only. Merge times with few subjects.")
        splits.append(holdout.fit(sample, training[rows], rng))
        index[rows] = sample.scores @ splits[-1].learned.weights.ravel()
    return splits, lag.fit(index, ~training), float(np.mean(~training))
