"""The steps of one method on one outcome, as a run and a study both take them."""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import xarray as xr

from mixfw.base.errors import FitError, InputError
from mixfw.engine.pooling import pool, shortfalls
from mixfw.engine.selection import select_in_run
from mixfw.engine.store import make_storable
from mixfw.plan import Fit
from mixfw.plugin import Method, Problem
from mixfw.plugin.context import Context, Executor, inline
from mixfw.plugin.rule import fit_for_rule
from mixfw.spec.entries import MethodEntry

Value = TypeVar("Value")

FORESEEN = (FitError, InputError)


class Step(NamedTuple, Generic[Value]):
    """Finished work, with all that it takes to use it again."""

    value: Value
    warnings: list[str]
    seconds: float

    def replay(self, ctx: Context) -> Value:
        for message in self.warnings:
            ctx.warn(message)
        return self.value


def take_step(work: Callable[[Context], Value], ctx: Context) -> Step[Value]:
    own, started = replace(ctx, warnings=[]), time.perf_counter()
    try:
        return Step(work(own), own.warnings, time.perf_counter() - started)
    except SystemExit as stop:
        raise FitError(f"it tried to end the run, with sys.exit({stop.code!r}).") from None
    finally:
        for message in own.warnings:
            ctx.warn(message)


def context_for(
    fit: Fit, seed: int, executor: Executor = inline, progress: Callable[[str, int, int], None] | None = None
) -> Context:
    """Streams follow the method and not its label, so renaming an entry changes no number."""
    ignoring = [f"Fitted without `data.{key}`, as its `ignore` asks." for key in fit.ignored]
    path = (fit.entry.method.use, fit.problem.outcome.name)
    return Context(seed, path, executor, progress, list(dict.fromkeys([*ignoring, *fit.warnings])))


def first_alike(entries: Sequence[MethodEntry]) -> list[int]:
    """For each entry, the first that differs from it only in `name` and `select`. The two share one fit."""
    # Equality alone takes a count of 1 for a share of 1.0.
    stated = [(entry.method, repr(entry.method), set(entry.ignore)) for entry in entries]
    return [stated.index(own) for own in stated]


def fitted(fit: Fit, ctx: Context) -> xr.DataTree:
    group = _pooled(fit, ctx) if len(fit.problems) > 1 else fit_for_rule(fit.entry.method, fit.problem, ctx)
    make_storable(group)
    return group


def _pooled(fit: Fit, ctx: Context) -> xr.DataTree:
    method = fit.entry.method
    groups, warnings = zip(*ctx.map("imputations", partial(_with_warnings, method), fit.problems), strict=True)
    for message, count in Counter(chain(*warnings)).items():
        first = next(number for number, own in enumerate(warnings, start=1) if message in own)
        where = f"imputation {first} of {len(groups)}" if count == 1 else f"{count} of the {len(groups)} imputations"
        ctx.warn(message if count == len(groups) else f"In {where}: {message}")
    coefficients = groups[0].sizes.get("term", len(fit.problem.terms) + 1)
    group = pool(groups, max(1, fit.problem.n_rows - coefficients))
    group.dataset = method.after_pooling(group.to_dataset())
    for message in shortfalls(group.to_dataset(), [one.to_dataset() for one in groups]):
        ctx.warn(message)
    return group


def _with_warnings(method: Method, problem: Problem, ctx: Context) -> tuple[xr.DataTree, list[str]]:
    own = replace(ctx, warnings=[])
    return fit_for_rule(method, problem, own), own.warnings


def selected(fit: Fit, result: xr.Dataset, ctx: Context) -> xr.Dataset:
    return select_in_run(result, fit.entry.rule, fit.entry.method, fit.problem, ctx)


def failure(error: Exception) -> str:
    if isinstance(error, FORESEEN):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
