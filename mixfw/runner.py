"""Carries out a plan."""

import platform
import traceback
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version

import xarray as xr

from mixfw.compare import compare
from mixfw.context import Context, Executor, Progress
from mixfw.errors import FitError, InputError
from mixfw.executors import one_blas_thread
from mixfw.numerics.arrays import Floats
from mixfw.outcomes import stack
from mixfw.plan import Fit, OutcomePlan, Plan
from mixfw.plugin import fit_for_rule
from mixfw.pooling import pool
from mixfw.selection import select_in_run
from mixfw.store import analysis_attrs, check_storable, json_attrs, root_attrs
from mixfw.truth import data_group, description
from mixfw.validation import cv_errors, held_out_predictions

NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "pandas", "xarray")

Groups = dict[str, xr.DataTree]


def run_plan(plan: Plan, executor: Executor, progress: Progress | None = None) -> xr.DataTree:
    """A method that fails leaves a group with the attribute `error`, and the others run on."""
    with one_blas_thread():
        groups = _run_analysis(plan, executor, progress)
        variants = {
            path: xr.DataTree(
                xr.Dataset(attrs=analysis_attrs(variant.resolved_spec, (part.analysis for part in variant.outcomes))),
                _run_analysis(variant, executor, progress and partial(_under_variant, progress, path)),
            )
            for path, variant in plan.variants.items()
        }
    if plan.simulated:
        simulation = plan.simulated.simulation
        truths = groups["simulation"].to_dataset() if "simulation" in groups else xr.Dataset()
        drawn = plan.outcomes[0].analysis.features
        groups["simulation"] = xr.DataTree(truths.merge(description(simulation, drawn), compat="equals", join="exact"))
        groups["data"] = xr.DataTree(data_group(simulation.table))
    if variants:
        groups["variants"] = xr.DataTree.from_dict(variants)
    versions = {**plan.plugin_versions, **_numerical_versions()}
    attrs = root_attrs(plan.resolved_spec, (outcome.analysis for outcome in plan.outcomes), plan.sha256, versions)
    return xr.DataTree(xr.Dataset(attrs=attrs), groups)


def _run_analysis(plan: Plan, executor: Executor, progress: Progress | None) -> Groups:
    runs = {outcome.label: _run_outcome(plan, outcome, executor, progress) for outcome in plan.outcomes}
    groups = _stacked(runs) if plan.listed else runs[plan.outcomes[0].label]
    return {name: group for name, group in groups.items() if not group.is_empty}


def _under_variant(progress: Progress, path: str, name: str, label: str, done: int, total: int) -> None:
    progress(f"{path}: {name}", label, done, total)


@cache
def _numerical_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in NUMERICAL_PACKAGES}}


def _run_outcome(plan: Plan, outcome: OutcomePlan, executor: Executor, progress: Progress | None) -> Groups:
    groups, predictions = {}, {}
    for fit in outcome.fits:
        entry = fit.entry
        # Streams follow the method and not its label, so renaming an entry changes no number.
        path = (entry.method.use, fit.problem.outcome.name)
        ctx = Context(plan.seed, path, executor, progress and partial(progress, plan.naming(entry.name, outcome)))
        group = groups[entry.name] = _run_fit(fit, ctx)
        if outcome.folds and "error" not in group.attrs:
            predictions[entry.name] = _validated(fit, outcome, ctx)
        group.attrs |= json_attrs(warnings=ctx.warnings)
    fitted = {name: group.to_dataset() for name, group in groups.items() if "error" not in group.attrs}
    comparison = compare(fitted, outcome.truth) if fitted else None
    if comparison and outcome.folds:
        comparison = comparison.assign(cv_errors(outcome, predictions, Context(plan.seed)))
    return {"comparison": xr.DataTree(comparison), **groups, "simulation": xr.DataTree(outcome.truth)}


def _validated(fit: Fit, outcome: OutcomePlan, ctx: Context) -> list[Floats] | None:
    folds = replace(ctx, warnings=[])
    try:
        predictions = held_out_predictions(fit, outcome.folds, folds)
    except Exception as error:  # the fit to all the rows stands without it
        ctx.warn(f"It has no `cv_error`, because a fold failed: {_failure(error)}")
        return None
    for message in folds.warnings:
        if message not in ctx.warnings:
            ctx.warn(f"In a fold of `validate`: {message}")
    if predictions is None:
        ctx.warn("It predicts no outcome, so it has no `cv_error`.")
    return predictions


def _stacked(runs: dict[str, Groups]) -> Groups:
    names = list(next(iter(runs.values())))
    models = [name for name in names if any("score" in run[name] for run in runs.values()) and name != "comparison"]
    by_outcome = {name: {label: run[name] for label, run in runs.items()} for name in names}
    return {
        name: stack(groups, {"model": models} if name == "comparison" else {})
        for name, groups in by_outcome.items()
        if not all(group.is_empty for group in groups.values())
    }


def _run_fit(fit: Fit, ctx: Context) -> xr.DataTree:
    method = fit.entry.method
    if ctx.progress:
        ctx.progress("fitting", 0, 1)
    for message in (*(f"Fitted without `data.{key}`, as its `ignore` asks." for key in fit.ignored), *fit.warnings):
        ctx.warn(message)
    try:
        group = _fitted(fit, ctx)
        group.dataset = select_in_run(group.to_dataset(), fit.entry.rule, method, fit.problem, ctx)
        check_storable(group)
    except Exception as error:
        group = xr.DataTree(xr.Dataset(attrs={"error": _failure(error)}))
    group.attrs |= {"method": method.use, **json_attrs(options=method.model_dump(mode="json"), ignored=fit.ignored)}
    return group


def _failure(error: Exception) -> str:
    if isinstance(error, FitError | InputError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"


def _fitted(fit: Fit, ctx: Context) -> xr.DataTree:
    if len(fit.problems) == 1:
        return fit_for_rule(fit.entry.method, fit.problem, ctx)
    groups = ctx.map("imputations", partial(fit_for_rule, fit.entry.method), fit.problems)
    return pool(groups, fit.problem.n_rows - len(fit.problem.terms))
