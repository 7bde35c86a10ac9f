"""Carries out a plan, and puts its results into one tree."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from mixfw.engine.cache import Cache
from mixfw.engine.compare import compare, cv_errors, held_out_predictions
from mixfw.engine.description import Groups, describe_samples
from mixfw.engine.fitting import (
    FinishedWork,
    Value,
    context_for,
    do_work,
    failure_text,
    first_alike,
    fit_and_pool,
    predict_by_rule,
    select_features,
)
from mixfw.engine.heterogeneity import heterogeneity
from mixfw.engine.methods_text import methods_text
from mixfw.engine.multiplicity import correct_across_outcomes
from mixfw.engine.outcomes import stack
from mixfw.engine.store import json_attrs, make_storable, record_attrs, root_attrs
from mixfw.numerics.arrays import Floats
from mixfw.numerics.shared_work import SharedWork
from mixfw.numerics.threads import one_blas_thread
from mixfw.plan import OutcomePlan, Plan, PlannedFit
from mixfw.plan.truth import data_group, description
from mixfw.plugin import Problem, RefitRule
from mixfw.plugin.context import Context, Executor, Progress
from mixfw.plugin.method import follows_selection, may_predict, predicts_selected
from mixfw.plugin.options import options_of


@dataclass(frozen=True)
class Runner:
    """Fits what a plan lists, with `executor` for the methods' parallel tasks."""

    executor: Executor
    cache: Cache
    progress: Progress | None = None
    tell: Callable[[str], None] | None = None
    reused: list[str] = field(default_factory=list)
    """What came from the cache."""

    def run(self, plan: Plan, described: bool = True) -> xr.DataTree:
        """A method that fails leaves a group with the attribute `error`, and the others run on.

        Unless `described` is false, the tree also gets Table 1 and the methods text, so that a report needs no data.
        """
        with one_blas_thread():
            runs = {path: self._outcomes(own, path) for path, own in {"": plan, **plan.variants}.items()}
        groups = _stacked(plan, runs[""])
        if plan.simulated:
            truths = groups["simulation"].to_dataset() if "simulation" in groups else xr.Dataset()
            drawn = description(plan.simulated, plan.outcomes[0].analysis.features)
            groups["simulation"] = xr.DataTree(truths.merge(drawn, compat="equals", join="exact"))
            groups["data"] = xr.DataTree(data_group(plan.simulated.simulation.table))
        if plan.variants:
            variants = {
                path: xr.DataTree(xr.Dataset(attrs=record_attrs(own.record)), _stacked(own, runs[path]))
                for path, own in plan.variants.items()
            }
            groups["variants"] = xr.DataTree.from_dict(variants)
            if (tests := heterogeneity(plan, runs)).children:
                groups["heterogeneity"] = tests
        attrs = root_attrs(plan.record, plan.files.sha256, plan.versions)
        if described:
            attrs |= json_attrs(samples=describe_samples(plan, runs), methods_text=methods_text(plan, runs))
        return xr.DataTree(xr.Dataset(attrs=attrs), groups)

    def _tell_of(self, name: str, message: str) -> None:
        if self.tell:
            self.tell(f"{name}: {message}")

    def _outcomes(self, plan: Plan, path: str) -> list[Groups]:
        rows, fits = [outcome.prepared[0].rows for outcome in plan.outcomes], plan.outcomes[0].fits
        by_entry = {fit.entry.name: SharedWork(rows, len(fits)) for fit in fits}
        return [self._outcome(plan, outcome, f"{path}: " if path else "", by_entry) for outcome in plan.outcomes]

    def _outcome(self, plan: Plan, outcome: OutcomePlan, prefix: str, work: Mapping[str, SharedWork]) -> Groups:
        groups, predictions = {}, {}
        shared: dict[int, dict[str, FinishedWork[Any]]] = {}
        for fit, first in zip(outcome.fits, first_alike([fit.entry for fit in outcome.fits]), strict=True):
            name = prefix + plan.record.naming(fit.entry.name, outcome.label)
            ctx = context_for(fit, plan.seed, self.executor, partial(self.progress, name) if self.progress else None)
            ctx = replace(ctx, listener=partial(self._tell_of, name))
            model = _Model(self, name, fit, ctx, shared.setdefault(first, {}))
            with work[fit.entry.name].next_outcome():
                group = groups[fit.entry.name] = model.group()
            if outcome.folds and "error" not in group.attrs:
                predictions[fit.entry.name] = model.held_out(outcome)
            group.attrs |= json_attrs(warnings=ctx.warnings)
        results = {name: group.to_dataset() for name, group in groups.items() if "error" not in group.attrs}
        comparison = compare(results, outcome.truth) if results else None
        if comparison and outcome.folds:
            comparison = comparison.assign(cv_errors(outcome, predictions, Context(plan.seed)))
        return {"comparison": xr.DataTree(comparison), **groups, "simulation": xr.DataTree(outcome.truth)}


@dataclass(frozen=True)
class _Model:
    """One entry on one outcome. `shared` holds the steps of the entries that differ only in `name` and `select`."""

    runner: Runner
    name: str
    fit: PlannedFit
    ctx: Context
    shared: dict[str, FinishedWork[Any]]

    def group(self) -> xr.DataTree:
        fit, method = self.fit, self.fit.entry.method
        if self.ctx.progress:
            self.ctx.progress("fitting", 0, 1)
        try:
            group = self._once("fit", partial(fit_and_pool, fit), self.ctx).copy()
            select = partial(select_features, fit, group)
            if isinstance(fit.entry.rule, RefitRule) or follows_selection(method):
                group.dataset = self._cached("selection", select, self.ctx, fit.entry.rule).value
            else:
                group.dataset = select(self.ctx)
            make_storable(group)
        except Exception as error:
            group = xr.DataTree(xr.Dataset(attrs={"error": failure_text(error)}))
        group.attrs |= {"method": method.use, **json_attrs(options=options_of(method), ignored=fit.ignored)}
        return group

    def held_out(self, outcome: OutcomePlan) -> list[Floats] | None:
        if not may_predict(self.fit.entry.method):
            return None
        ctx, folds = self.ctx, replace(self.ctx, warnings=[])
        entry, inputs = self.fit.entry, (outcome.folds, self._learnt_on_each_fold(outcome))
        by_rule = predicts_selected(entry.method)
        predictor = partial(predict_by_rule, entry) if by_rule else entry.method.predict_held_out
        predict = partial(held_out_predictions, predictor, self.fit.splits, outcome.folds)
        try:
            if by_rule:  # entries that share a fit may differ in their rules
                predictions = self._cached("folds", predict, folds, *inputs, entry.rule).value
            else:
                predictions = self._once("folds", predict, folds, *inputs)
        except Exception as error:  # the fit to all the rows stands without it
            ctx.warn(f"It has no `cv_error`, because a fold failed: {failure_text(error)}")
            return None
        for message in folds.warnings:
            if message not in ctx.warnings:
                ctx.warn(f"In a fold of `validate`: {message}")
        if predictions is None:
            ctx.warn("As stated here it predicts no outcome, so it has no `cv_error`.")
        return predictions

    def _learnt_on_each_fold(self, outcome: OutcomePlan) -> Iterator[Problem]:
        for split, folds in zip(self.fit.splits, outcome.folds, strict=True):
            yield from (split(np.flatnonzero(folds != fold)) for fold in np.unique(folds))

    def _once(self, stage: str, work: Callable[[Context], Value], ctx: Context, *inputs: Any) -> Value:
        if stage not in self.shared:
            self.shared[stage] = self._cached(stage, work, ctx, *inputs)
        return self.shared[stage].replay(ctx)

    def _cached(self, stage: str, work: Callable[[Context], Value], ctx: Context, *inputs: Any) -> FinishedWork[Value]:
        cache = self.runner.cache
        key = cache.key(stage, self.fit.entry.method, self.fit.problems, ctx.seed, ctx.path, *inputs)
        if found := cache.read(key):
            step: FinishedWork[Value] = FinishedWork(*found)
            step.replay(ctx)
            if step.value is not None:
                self.runner.reused.append(self.name if stage == "fit" else f"the {stage} of {self.name}")
        else:
            step = do_work(work, ctx)
            cache.write(key, step)
        return step


def _stacked(plan: Plan, by_place: list[Groups]) -> Groups:
    """The groups as they are stored: over the dimension `outcome` if the outcome is a list, and none empty."""
    if not plan.record.listed:
        return {name: group for name, group in by_place[0].items() if not group.is_empty}
    correct_across_outcomes(by_place)
    runs = {outcome.label: groups for outcome, groups in zip(plan.outcomes, by_place, strict=True)}
    names = list(next(iter(runs.values())))
    models = [name for name in names if any("score" in run[name] for run in runs.values()) and name != "comparison"]
    by_outcome = {name: {label: run[name] for label, run in runs.items()} for name in names}
    return {
        name: stack(groups, {"model": models} if name == "comparison" else {})
        for name, groups in by_outcome.items()
        if not all(group.is_empty for group in groups.values())
    }
