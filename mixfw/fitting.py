"""The steps of one method on one outcome, as a run and a study both take them."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import xarray as xr

from mixfw.context import Context, Executor, inline
from mixfw.errors import FitError, InputError
from mixfw.plan import Fit
from mixfw.plugin import fit_for_rule
from mixfw.pooling import pool
from mixfw.selection import select_in_run
from mixfw.spec import MethodEntry
from mixfw.store import check_storable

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
    if len(fit.problems) == 1:
        group = fit_for_rule(fit.entry.method, fit.problem, ctx)
    else:
        groups = ctx.map("imputations", partial(fit_for_rule, fit.entry.method), fit.problems)
        coefficients = groups[0].sizes.get("term", len(fit.problem.terms) + 1)
        group = pool(groups, max(1, fit.problem.n_rows - coefficients))
    check_storable(group)
    return group


def selected(fit: Fit, result: xr.Dataset, ctx: Context) -> xr.Dataset:
    return select_in_run(result, fit.entry.rule, fit.entry.method, fit.problem, ctx)


def failure(error: Exception) -> str:
    if isinstance(error, FORESEEN):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
