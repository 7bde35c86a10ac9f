"""Carries out a plan."""

import platform
import traceback
from functools import cache, partial
from importlib.metadata import version

import xarray as xr

from mixfw.compare import compare
from mixfw.context import Context, Executor, Progress
from mixfw.errors import FitError, InputError
from mixfw.executors import one_blas_thread
from mixfw.outcomes import stack
from mixfw.plan import Fit, OutcomePlan, Plan
from mixfw.results import MEANINGS, conform, variable
from mixfw.selection import apply_rule
from mixfw.store import check_storable, json_attrs, root_attrs
from mixfw.truth import data_group, description

NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "pandas", "xarray")

Groups = dict[str, xr.DataTree]


def run_plan(plan: Plan, executor: Executor, progress: Progress | None = None) -> xr.DataTree:
    """A method that fails leaves a group with the attribute `error`, and the others run on."""
    with one_blas_thread():
        runs = {outcome.label: _run_outcome(plan, outcome, executor, progress) for outcome in plan.outcomes}
    groups = _stacked(runs) if plan.listed else runs[plan.outcomes[0].label]
    if plan.simulated:
        simulation = plan.simulated.simulation
        truths = groups["simulation"].to_dataset() if "simulation" in groups else xr.Dataset()
        described = description(simulation, plan.outcomes[0].analysis.features)
        groups["simulation"] = xr.DataTree(truths.merge(described, compat="equals", join="exact"))
        groups["data"] = xr.DataTree(data_group(simulation.table))
    versions = {**plan.plugin_versions, **_numerical_versions()}
    attrs = root_attrs(plan.resolved_spec, (outcome.analysis for outcome in plan.outcomes), plan.sha256, versions)
    return xr.DataTree(
        xr.Dataset(attrs=attrs), children={name: group for name, group in groups.items() if not group.is_empty}
    )


@cache
def _numerical_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in NUMERICAL_PACKAGES}}


def _run_outcome(plan: Plan, outcome: OutcomePlan, executor: Executor, progress: Progress | None) -> Groups:
    groups = {}
    for fit in outcome.fits:
        entry = fit.entry
        # Streams follow the method and not its label, so renaming an entry changes no number.
        path = (entry.method.use, fit.problem.outcome.name)
        shown = plan.naming(entry.name, outcome)
        groups[entry.name] = _run_fit(fit, Context(plan.seed, path, executor, progress and partial(progress, shown)))
    fitted = {name: group.to_dataset() for name, group in groups.items() if "error" not in group.attrs}
    comparison = compare(fitted, outcome.truth) if fitted else None
    return {"comparison": xr.DataTree(comparison), **groups, "simulation": xr.DataTree(outcome.truth)}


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
    for key in fit.ignored:
        ctx.warn(f"Fitted without `data.{key}`, as its `ignore` asks.")
    try:
        group = _fitted(fit, ctx)
    except (FitError, InputError) as error:
        group = xr.DataTree(xr.Dataset(attrs={"error": str(error)}))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
        group = xr.DataTree(xr.Dataset(attrs={"error": message}))
    group.attrs |= {
        "method": method.use,
        **json_attrs(options=method.model_dump(mode="json"), ignored=fit.ignored, warnings=ctx.warnings),
    }
    return group


def _fitted(fit: Fit, ctx: Context) -> xr.DataTree:
    method = fit.entry.method
    returned = method.fit(fit.problem, ctx)
    group = returned if isinstance(returned, xr.DataTree) else xr.DataTree(returned)
    result = group.to_dataset()
    conform(result, fit.problem.feature_names)
    result["score"].attrs["kind"] = method.capabilities().score_kind
    result["n_obs"] = variable((), fit.problem.n_rows, MEANINGS["n_obs"])
    group.dataset = apply_rule(result, fit.entry.rule)
    if caution := fit.entry.rule.caution():
        ctx.warn(caution)
    check_storable(group)
    return group
