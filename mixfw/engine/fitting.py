"""One method on one outcome: its fit, its pooling and its selection, as a run and a study both make them."""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from mixfw.base.errors import FitError, InputError
from mixfw.engine.pooling import pool, pool_variables, shortfalls
from mixfw.engine.store import json_attrs, make_storable
from mixfw.numerics.arrays import Floats
from mixfw.numerics.discoveries import numbered
from mixfw.plan import PlannedFit
from mixfw.plugin import Context, Fitted, Method, Problem, Rule, Selection
from mixfw.plugin.context import Executor, inline
from mixfw.plugin.evalues import evalues_of
from mixfw.plugin.method import follows_selection
from mixfw.plugin.options import options_of
from mixfw.plugin.problem import key_in_spec
from mixfw.plugin.results import MEANINGS, variable
from mixfw.plugin.rule import fit_for_rule, selectable
from mixfw.spec.entries import MethodEntry

Value = TypeVar("Value")

FORESEEN = (FitError, InputError)
FOLLOWS_SELECTION = "follows_selection"
"""Marks the variables that a method worked out from its selection."""


class FinishedWork(NamedTuple, Generic[Value]):
    """Finished work, with all that it takes to use it again."""

    value: Value
    warnings: list[str]
    seconds: float

    def replay(self, ctx: Context) -> Value:
        """Give the work's warnings again, and return its value."""
        for message in self.warnings:
            ctx.warn(message)
        return self.value


def do_work(work: Callable[[Context], Value], ctx: Context) -> FinishedWork[Value]:
    """Do the work, and keep its warnings and its time with its value."""
    own, started = replace(ctx, warnings=[]), time.perf_counter()
    try:
        return FinishedWork(work(own), own.warnings, time.perf_counter() - started)
    except SystemExit as stop:
        raise FitError(f"it tried to end the run, with sys.exit({stop.code!r}).") from None
    finally:
        for message in own.warnings:
            ctx.warn(message)


def context_for(
    fit: PlannedFit, seed: int, executor: Executor = inline, progress: Callable[[str, int, int], None] | None = None
) -> Context:
    """Streams follow the method and not its label, so renaming an entry changes no number."""
    ignoring = [f"Fitted without `{key_in_spec(key)}`, as its `ignore` asks." for key in fit.ignored]
    path = (fit.entry.method.use, fit.problem.outcome.name)
    return Context(seed, path, executor, progress, list(dict.fromkeys([*ignoring, *fit.warnings])))


def first_alike(entries: Sequence[MethodEntry]) -> list[int]:
    """For each entry, the first that differs from it only in `name` and `select`. The two share one fit."""
    # Equality alone takes a count of 1 for a share of 1.0.
    stated = [(entry.method, repr(entry.method), set(entry.ignore)) for entry in entries]
    return [stated.index(own) for own in stated]


def fit_and_pool(fit: PlannedFit, ctx: Context) -> xr.DataTree:
    """The method's result, pooled over any imputations, with the E-values of its ratios."""
    group = _pooled(fit, ctx) if len(fit.problems) > 1 else fit_for_rule(fit.entry.method, fit.problem, ctx)
    if evalues := evalues_of(result := group.to_dataset(), fit.problem):
        group.dataset = result.assign(evalues)
    make_storable(group)
    return group


def _pooled(fit: PlannedFit, ctx: Context) -> xr.DataTree:
    method = fit.entry.method
    groups, warnings = zip(*ctx.map("imputations", partial(_with_warnings, method), fit.problems), strict=True)
    for message, count in Counter(chain(*warnings)).items():
        first = next(number for number, own in enumerate(warnings, start=1) if message in own)
        where = f"imputation {first} of {len(groups)}" if count == 1 else f"{count} of the {len(groups)} imputations"
        ctx.warn(message if count == len(groups) else f"In {where}: {message}")
    group = pool(groups, _residual_df(fit.problem, groups[0].sizes))
    group.dataset = method.after_pooling(group.to_dataset())
    for message in shortfalls(group.to_dataset(), [one.to_dataset() for one in groups]):
        ctx.warn(message)
    return group


def _residual_df(problem: Problem, sizes: Mapping[Hashable, int]) -> int:
    return max(1, problem.n_rows - sizes.get("term", len(problem.terms) + 1))


def _with_warnings(method: Method, problem: Problem, ctx: Context) -> tuple[xr.DataTree, list[str]]:
    own = replace(ctx, warnings=[])
    return fit_for_rule(method, problem, own), own.warnings


def select_features(fit: PlannedFit, group: xr.DataTree, ctx: Context) -> xr.Dataset:
    """The result, with the selection of the entry's rule."""
    return select_in_run(fit.entry.rule, Fitted(fit.entry.method, fit.problems, group), ctx)


def predict_by_rule(entry: MethodEntry, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
    """Fit and select on the training rows alone, and predict the held-out rows from those discoveries."""
    method = entry.method.without_extras()
    fitted = Fitted(method, [training], fit_for_rule(method, training, ctx))
    result = _with_selection(fitted.result, entry.rule, entry.rule.select_from(fitted, ctx))
    return method.predict_selected(result.variables["signal"].values, training, held_out, ctx)


def failure_text(error: Exception) -> str:
    """Why a fit failed, for the user. An unforeseen error also gives its place in the code."""
    if isinstance(error, FORESEEN):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"


def select_in_run(rule: Rule, fitted: Fitted, ctx: Context) -> xr.Dataset:
    """Apply any rule, with the data and the refits that it needs."""
    if caution := rule.caution():
        ctx.warn(caution)
    result = _with_selection(fitted.result, rule, rule.select_from(fitted, ctx))
    return result.assign(_after_selection(fitted, result, ctx)) if follows_selection(fitted.method) else result


def _after_selection(fitted: Fitted, result: xr.Dataset, ctx: Context) -> xr.Dataset:
    finish = partial(fitted.method.after_selection, result)
    if len(fitted.problems) == 1:
        added = finish(fitted.problems[0], ctx)
    else:
        each = ctx.map("after selection", finish, fitted.problems)
        added = pool_variables(each, _residual_df(fitted.problems[0], result.sizes))
    for name in added.data_vars:
        added.variables[name].attrs[FOLLOWS_SELECTION] = 1
    return added


def apply_rule(result: xr.Dataset, rule: Rule) -> xr.Dataset:
    """Apply a rule to a result alone. One that needs the data refuses.

    If the discoveries change, what the method worked out from the earlier ones is dropped.
    """
    chosen = _with_selection(result, rule, rule.applied_to(result))
    dependent = [name for name, array in result.variables.items() if FOLLOWS_SELECTION in array.attrs]
    if dependent and not all(np.array_equal(result[name] > 0, chosen[name] > 0) for name in ("selected", "signal")):
        return chosen.drop_vars(dependent)
    return chosen


def _with_selection(result: xr.Dataset, rule: Rule, selection: Selection) -> xr.Dataset:
    selected = selection.selected & selectable(result)
    signal = selection.signal
    if signal is None:
        strongest_first = np.argsort(-result.variables["score"].values, kind="stable")
        signal = numbered(list(strongest_first[selected[strongest_first], None]), len(selected))
    about: dict[str, Any] = {
        "rule": rule.use,
        "description": selection.description or rule.describe(),
        "claim": rule.claim or result.variables["score"].attrs.get("claim", "selected"),
        "guarantee": rule.guarantee() or "",
        **json_attrs(options=options_of(rule)),
    }
    of_earlier_rule = [name for name, array in result.variables.items() if array.attrs.get("role") == "selection"]
    chosen = {
        "selected": variable("feature", selected, MEANINGS["selected"], **about),
        "signal": variable("feature", signal, MEANINGS["signal"], label="Discovery"),
        "threshold": variable((), float(selection.threshold), MEANINGS["threshold"]),
        **selection.variables,
    }
    for array in chosen.values():
        array.attrs["role"] = "selection"
    return (result.drop_vars(of_earlier_rule) if of_earlier_rule else result).assign(chosen)
