"""The method `lwqs`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Block, Capabilities, Column, Context, FitError, InputError, Plot, Problem
from mixfw.plugin.helpers import score_test
from mixfw.plugin.method import Wanted
from mixfw.plugin.tables import EstimateTable
from mixfw_wqs import plots, results, tables, text
from mixfw_wqs.method.shared import HoldoutMethod, check_features, check_named_column, check_split, fit_splits
from mixfw_wqs.model.ensemble import WeightEnsemble
from mixfw_wqs.model.holdout import Holdout, LagModel, PooledIndices, PooledSplits, example_splits
from mixfw_wqs.model.sample import ScoredProblem
from mixfw_wqs.model.validation import ValidationModel, opposed_features
from mixfw_wqs.model.windows import exposure_histories, windows
from mixfw_wqs.options import DEFAULT_KNOTS, SIGNS, LwqsOptions

ROUNDING = 1e-12
"""Means that differ by no more than this share of their size are equal."""


class Lwqs(LwqsOptions, HoldoutMethod):
    """Lagged weighted quantile sum regression: an index at each time, and when it goes with the outcome."""

    use = "lwqs"
    citations = text.LWQS_CITATIONS

    def capabilities(self) -> Capabilities:
        families = ("gaussian", "binomial")
        return Capabilities(
            "weight", families, honours=("weights", "cluster"), scores_quantiles=bool(self.q), scope=self.scope()
        )

    def inputs(self) -> Mapping[str, Wanted]:
        return {**super().inputs(), "time": [self.time]}

    def sought_direction(self) -> str:
        return self.direction

    def as_tested(self, problem: Problem) -> Problem:
        """One row for each subject, with each feature's mean over all the times."""
        return _with_features(_by_subject(problem), _histories(problem).mean(axis=1))

    def tested_parts(self, problem: Problem) -> Sequence[Problem]:
        """For each window of time, the features' means in it, adjusted for their means over the other times."""
        subjects, histories, parts = _by_subject(problem), _histories(problem), []
        for window in windows(histories.shape[1]):
            outside = histories[:, ~window].mean(axis=1)
            names = [f"{name} at other times" for name in problem.feature_names]
            adjusted = replace(subjects, covariates=(*subjects.covariates, *_varying(names, outside.T)))
            parts.append(_with_features(adjusted, histories[:, window].mean(axis=1)))
        return parts

    def tested_text(self) -> str:
        return text.TESTED_IN_WINDOWS

    def check(self, problem: Problem) -> None:
        subject, visits = _checked_subjects(problem), self._visits(problem)
        remedy = "Merge times with few subjects, raise `split`, or use fewer columns."
        for training in example_splits(self._splitters(problem)):
            if problem.sampling.count_divided(training.astype(int)):
                raise InputError(f"all rows of one {subject.name} must lie on one side of a split.", "split")
            for time, visit in visits.items():
                trains = training[problem.inputs["time"][0].values == time]
                with self._at(time):
                    check_split(visit, trains, ~trains, len(problem.features), remedy)
                    check_features(visit)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        visits, whole, signs = self._visits(problem), ScoredProblem(problem, None), (SIGNS[self.direction],)
        validation = ValidationModel(whole.column_names([self.direction]))
        holdout = Holdout(WeightEnsemble(signs, self.bootstrap, self.signal), validation)
        knots, samples = min(self.knots, len(visits)), [visit.sample for visit in visits.values()]
        if knots < self.knots and self.knots != DEFAULT_KNOTS:
            ctx.warn(f"There are only {knots} times, so the spline has {knots} knots and not {self.knots}.")
        lag = LagModel(whole.sample, problem.inputs["time"][0].values, knots, holdout, samples)
        splits, by_time = fit_splits(lag.fit, self._splitters(problem), ctx), []
        for place, (time, visit) in enumerate(visits.items()):
            own = [split.by_time[place] for split in splits]
            with self._at(time):
                warnings = [f"At {self.time} {time:g}: {said}" for said in text.about_splits(visit, holdout, own)]
            for message in (*warnings, *text.about_scores(visit)):
                ctx.warn(message)
            by_time.append(results.holdout_result(visit, PooledIndices(visit.sample, holdout.ensemble, own)))
        if failures := [split.regression for split in splits if isinstance(split.regression, str)]:
            raise FitError(f"the lag model cannot be fitted: {failures[0]}")
        result = results.lagged_result(problem, by_time, PooledSplits(splits).combine(lag.lag_effects), knots)
        opposed = [opposed_features(sample, signs, robust=False, comparisons=len(visits)) for sample in samples]
        if known := [against for against in opposed if against is not None]:
            meaning = "clearly acts against the index at some time"
            result.update(results.opposed_variable(np.any(known, axis=0), meaning))
        for message in text.about_result(result, "Fit the other direction too."):
            ctx.warn(message)
        return results.with_evidence(result, problem)

    def redrawn_score(self, problem: Problem, feature: int, ctx: Context) -> Callable[[Ints], float]:
        return score_test(problem, feature, SIGNS[self.direction], problem.inputs["time"][0])

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.lwqs_methods(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.lwqs_findings(self, result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.lwqs_plots(result.to_dataset(), self.time)

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        yield tables.lag_table(self, result)

    def _visits(self, problem: Problem) -> dict[float, ScoredProblem]:
        """The rows of each time, scored among themselves. A subject has one at most, so the rows form no clusters."""
        times, whole, visits = problem.inputs["time"][0].values, problem.whole_sample, {}
        for time in np.unique(times):
            visit = replace(problem.take(np.flatnonzero(times == time)), cluster=None)
            if whole:
                at_time = np.flatnonzero(problem.whole_inputs["time"][0].values == time)
                visit = replace(visit, whole_sample=whole.take(at_time))
            visits[time] = ScoredProblem(visit, self.q)
        return visits

    @contextmanager
    def _at(self, time: float) -> Iterator[None]:
        """Name the time in the refusals and failures raised inside."""
        try:
            yield
        except (InputError, FitError) as error:
            error.args = (f"at {self.time} {time:g}, {error}",)
            raise


def _histories(problem: Problem) -> Floats:
    return exposure_histories(problem.feature_matrix, problem.sampling.units, problem.inputs["time"][0].values)


def _by_subject(problem: Problem) -> Problem:
    """One row for each subject, with the means of its sampling weights and of its covariates' terms."""
    sampling, weights = problem.sampling, problem.weights
    return replace(
        problem.take(np.unique(sampling.units, return_index=True)[1]),
        covariates=_varying(problem.terms, map(sampling.unit_means, problem.design.T)),
        weights=weights and Column(weights.name, sampling.unit_means(weights.values)),
        cluster=None,
    )


def _varying(names: Sequence[str], columns: Iterable[Floats]) -> tuple[Column, ...]:
    named = map(Column, names, columns)
    return tuple(column for column in named if np.ptp(column.values) > ROUNDING * np.abs(column.values).max())


def _with_features(subjects: Problem, values: Floats) -> Problem:
    return replace(subjects, features=Block.of(map(Column, subjects.feature_names, values.T)))


def _checked_subjects(problem: Problem) -> Column:
    """The column of subjects. Refuses data without one row for each subject and time, and one outcome per subject."""
    subject, (time,) = problem.cluster, problem.inputs["time"]
    if subject is None:
        raise InputError("lwqs needs `data.cluster`, the column that says whose row it is. Add it.")
    if time.levels is not None:
        remedy = "Recode it, or remove it from `categorical`."
        raise InputError(f"{time.name} must hold numbers, not levels. {remedy}", "time")
    check_named_column(problem, time, "time")
    order, ids = np.lexsort((time.values, subject.values)), subject.levels or ()
    same_subject = np.diff(subject.values[order]) == 0
    if (repeated := order[1:][same_subject & (np.diff(time.values[order]) == 0)]).size:
        whose, when = f"{subject.name} {ids[int(subject.values[repeated[0]])]}", time.values[repeated[0]]
        remedy = "Keep one row for each subject and time."
        raise InputError(f"{whose} has a repeated row at {time.name} {when:g}. {remedy}", "time")
    if (varying := order[1:][same_subject & (np.diff(problem.outcome.values[order]) != 0)]).size:
        raise InputError(
            f"{problem.outcome.name} varies within {subject.name} {ids[int(subject.values[varying[0]])]}. "
            "lwqs needs one outcome for each subject, repeated on all of its rows."
        )
    return subject
