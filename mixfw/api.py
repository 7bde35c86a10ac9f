"""mixfw from Python."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import xarray as xr

from mixfw.base.errors import AnalysisWarning, FitError, InputError
from mixfw.base.wording import listing
from mixfw.commands.run import Execution, plan_work
from mixfw.engine import outcomes, store
from mixfw.engine.fitting import FOLLOWS_SELECTION, apply_rule
from mixfw.engine.older_runs import with_declarations
from mixfw.plugin.results import OUTCOME
from mixfw.spec.entries import rule_for
from mixfw.spec.models import DataSpec
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

Results = TypeVar("Results", xr.Dataset, xr.DataTree)
REFIT = "To get them, state the rule as `select` and fit again."


def run(
    spec: str | Path | Mapping[str, Any],
    data: pd.DataFrame | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> xr.DataTree:
    """Run a spec, and return its results.

    Args:
        spec: The path of a YAML file, or a mapping with the same keys.
        data: A data frame to use in place of `data.path`.
        out: A folder for results.nc, the report, the tables and the figures. Without it nothing is written.
        jobs: The most worker processes to use. Default: one for each core.
        cluster: The address of a Dask scheduler, whose workers are to do the work.

    Returns:
        A tree with a group for each method, and `comparison`. A method that fails gives an `AnalysisWarning`, and
            its group has only the attribute `error`. A spec with `study` gives `replicates` and `performance`.

    Raises:
        InputError: If the spec or the data is at fault. Nothing has been fitted then.
    """
    summary = Execution(Path(out) if out else None, jobs, cluster).run(plan_work(open_spec(spec), data))
    _warn([*summary.warnings, *summary.failures])
    return summary.tree


def fit(
    method: str,
    data: pd.DataFrame,
    /,
    *,
    seed: int = 0,
    defaults: str = "calibrated",
    jobs: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Fit one method to a data frame, as in `fit("qgcomp", frame, outcome="y", features="pb:hg", q=5)`.

    Args:
        method: The method's name, as a spec's `use` gives it.
        data: The table.
        seed: Fixes every random number.
        defaults: `calibrated`, or `published` for the values of the method's paper or R package.
        jobs: The most worker processes to use. Default: one for each core.
        **options: The keys of a spec's `data`, the method's options, and `select`.

    Returns:
        The method's result, with at least `score`, `sign`, `selected` and `threshold`.

    Raises:
        InputError: If an option or the data is at fault.
        FitError: If the method finds no answer.
    """
    keys = {key: options.pop(key) for key in DataSpec.model_fields if key in options}
    spec = {"seed": seed, "defaults": defaults, "data": keys, "methods": [{"use": method, **options}]}
    summary = Execution(jobs=jobs).run(plan_work(open_spec(spec), data), described=False)
    if summary.failures:
        raise FitError(summary.failures[0])
    _warn(summary.warnings)
    return summary.tree[summary.record.model_names[0]].to_dataset()


def select(result: xr.Dataset | xr.DataTree, rule: str | Mapping[str, Any], /, **options: Any) -> xr.Dataset:
    """Apply another selection rule to a result, as in `select(result, "fdr", level=0.1)`. Nothing is refitted.

    Args:
        result: What `fit` returns, or one method's group of a run.
        rule: The rule's name, or its entry as a spec would state it.
        **options: The rule's options.

    Returns:
        A copy of the result, with new `selected` and `threshold`. If they differ from the earlier ones, it lacks what
            the method worked out from those, such as a final model, and an `AnalysisWarning` says so.
    """
    dataset = result.to_dataset() if isinstance(result, xr.DataTree) else result
    if "score" not in dataset or "kind" not in dataset["score"].attrs:
        raise InputError("select needs one method's result: what `fit` returns, or that method's group of a run.")
    entry = {**({"use": rule} if isinstance(rule, str) else rule), **options}
    with open_spec(entry).located():
        chosen = rule_for(dataset.attrs.get("method", ""), dataset["score"].attrs["kind"], entry, installed())
    _warn([caution] if (caution := chosen.caution()) else [])

    def reselected(one: xr.Dataset) -> xr.Dataset:
        again = apply_rule(with_declarations(xr.DataTree(one)).to_dataset(), chosen)
        if lost := [str(name) for name in one if name not in again and FOLLOWS_SELECTION in one[name].attrs]:
            _warn([f"The selection changed, so {listing(lost)} no longer hold and are left out. {REFIT}"])
        return again

    if OUTCOME not in dataset.coords:
        return reselected(dataset)
    group = xr.DataTree(dataset if OUTCOME in dataset.dims else dataset.expand_dims(OUTCOME))
    results = {label: outcomes.one_outcome(group, label).to_dataset() for label in group.indexes[OUTCOME]}
    selected = {label: reselected(one) if "score" in one else one for label, one in results.items()}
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


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, AnalysisWarning, stacklevel=3)
