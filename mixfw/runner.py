"""Carries out a plan."""

import platform
import traceback
from functools import partial
from importlib.metadata import version

import xarray as xr

from mixfw.compare import compare
from mixfw.context import Context, Executor, Progress
from mixfw.errors import FitError, InputError
from mixfw.executors import one_blas_thread
from mixfw.plan import Fit, Plan
from mixfw.results import MEANINGS, conform, variable
from mixfw.selection import apply_rule
from mixfw.store import check_storable, json_attrs, root_attrs

NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "pandas", "xarray")


def run_plan(plan: Plan, executor: Executor, progress: Progress | None = None) -> xr.DataTree:
    """A method that fails leaves a group with the attribute `error`, and the others run on."""
    groups = {}
    with one_blas_thread():
        for fit in plan.fits:
            entry = fit.entry
            # Streams follow the method and not its label, so renaming an entry changes no number.
            path = (entry.method.use, fit.problem.outcome.name)
            ctx = Context(plan.seed, path, executor, partial(progress, entry.name) if progress else None)
            groups[entry.name] = _run_fit(fit, ctx)
    if fitted := {name: group.to_dataset() for name, group in groups.items() if "error" not in group.attrs}:
        groups = {"comparison": xr.DataTree(compare(fitted)), **groups}
    versions = {
        **plan.plugin_versions,
        "python": platform.python_version(),
        **{package: version(package) for package in NUMERICAL_PACKAGES},
    }
    attrs = root_attrs(plan.resolved_spec, plan.analysis, plan.sha256, versions)
    return xr.DataTree(xr.Dataset(attrs=attrs), children=groups)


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
