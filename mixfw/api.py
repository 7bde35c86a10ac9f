"""mixfw from Python."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import xarray as xr

from mixfw import outcomes, store
from mixfw.context import Progress
from mixfw.errors import AnalysisWarning, FitError, InputError
from mixfw.executors import LocalWorkers
from mixfw.output import check_folder, write_folder
from mixfw.plan import Plan, make_plan
from mixfw.registry import installed
from mixfw.report.summary import Summary, summarise
from mixfw.results import OUTCOME
from mixfw.runner import run_plan
from mixfw.selection import apply_rule
from mixfw.spec import DataSpec, open_spec, rule_for

Results = TypeVar("Results", xr.Dataset, xr.DataTree)


def run(
    spec: str | Path | Mapping[str, Any],
    data: pd.DataFrame | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
) -> xr.DataTree:
    """Run a spec, given as a file or a mapping, and return a group per method and `comparison`.

    `data` stands in for `data.path`. Files are written only with `out`. `jobs` caps the worker processes
    (default: one per core). A method that fails gives a warning, and its group the attribute `error`.
    """
    tree, summary = execute(make_plan(open_spec(spec), installed(), data), Path(out) if out else None, jobs)
    _warn([*summary.warnings, *summary.failures])
    return tree


def fit(method: str, data: pd.DataFrame, /, *, seed: int = 0, jobs: int | None = None, **options: Any) -> xr.Dataset:
    """Fit one method. `options` are the keys of a spec's `data` and those of the method's entry."""
    keys = {key: options.pop(key) for key in DataSpec.model_fields if key in options}
    spec = {"seed": seed, "data": keys, "methods": [{"use": method, **options}]}
    tree, summary = execute(make_plan(open_spec(spec), installed(), data), None, jobs)
    if summary.failures:
        raise FitError(summary.failures[0])
    _warn(summary.warnings)
    return tree[summary.outcomes[0].models[0].name].to_dataset()


def select(result: xr.Dataset | xr.DataTree, rule: str | Mapping[str, Any], /, **options: Any) -> xr.Dataset:
    """A copy of one method's result with `selected` and `threshold` from another rule. Nothing is refitted."""
    dataset = result.to_dataset() if isinstance(result, xr.DataTree) else result
    if "score" not in dataset or "kind" not in dataset["score"].attrs:
        raise InputError("select needs one method's result: what `fit` returns, or that method's group of a run.")
    entry = {**({"use": rule} if isinstance(rule, str) else rule), **options}
    with open_spec(entry).located():
        chosen = rule_for(dataset.attrs.get("method", ""), dataset["score"].attrs["kind"], entry, installed())
    _warn([caution] if (caution := chosen.caution()) else [])
    if OUTCOME not in dataset.coords:
        return apply_rule(dataset, chosen)
    group = xr.DataTree(dataset if OUTCOME in dataset.dims else dataset.expand_dims(OUTCOME))
    results = {label: outcomes.one_outcome(group, label).to_dataset() for label in group.indexes[OUTCOME]}
    selected = {label: apply_rule(one, chosen) if "score" in one else one for label, one in results.items()}
    if OUTCOME not in dataset.dims:
        return selected[dataset[OUTCOME].item()]
    return outcomes.stack({label: xr.DataTree(one) for label, one in selected.items()}).to_dataset()


def one_outcome(results: Results, outcome: str) -> Results:
    """From a run with a list of outcomes, or one of its groups, that outcome's results without padding."""
    tree = results if isinstance(results, xr.DataTree) else xr.DataTree(results)
    if not any(OUTCOME in group.dims and "layout" in group.attrs for group in tree.subtree):
        raise InputError("these results have no dimension `outcome`: it comes with a list under `data.outcome`.")
    own = outcomes.one_outcome(tree, outcome)
    return own if isinstance(results, xr.DataTree) else own.to_dataset()


def load(path: str | Path) -> xr.DataTree:
    """Read a run into memory, from its folder or its results.nc."""
    return store.load(Path(path))


def execute(
    plan: Plan, out: Path | None, jobs: int | None, progress: Progress | None = None
) -> tuple[xr.DataTree, Summary]:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}. Leave it out to use every core.")
    if out:
        check_folder(out)
    with LocalWorkers(jobs) as workers:
        tree = run_plan(plan, workers, progress)
    summary = summarise(tree, plan)
    if out:
        if progress:
            progress("report", "drawing", 0, 1)
        write_folder(out, tree, plan, summary)
    return tree, summary


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, AnalysisWarning, stacklevel=3)
