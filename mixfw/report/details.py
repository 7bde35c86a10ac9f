"""Tables to print: each method's own estimates, its diagnostics, and how well it predicts."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.wording import listing
from mixfw.numerics.arrays import Ints
from mixfw.plugin.declarations import estimates_in, is_row_level, label_of, role_of
from mixfw.plugin.family import OUTCOME_SCALE
from mixfw.plugin.results import limits_text
from mixfw.report.scores import cell_text
from mixfw.report.summary import ModelSummary, OutcomeSummary
from mixfw.report.tables import variables_by_dims

SHOWN_ELSEWHERE = ("score", "sign", "selected", "signal", "joint")
MOST_OPEN_ROWS = 15
MOST_ROWS = 200
MOST_REPEATS = 12
"""More rows than this to a feature or a term are a curve or a resampling, which a figure shows better."""

Intervals = Mapping[str, Mapping[str, str]]
"""For each estimate that has limits, the names of its parts by their role."""

BASELINE = "covariates alone"


@dataclass(frozen=True)
class Detail:
    """One table. Its rows begin with a label for each of `axes`."""

    title: str
    axes: list[str]
    headings: list[str]
    meanings: dict[str, str]
    rows: list[list[str]]
    rows_in_all: int
    is_main: bool
    """Whether it holds the main estimates with their limits, and few enough to stand open on the page."""


def details(group: xr.DataTree) -> Iterator[Detail]:
    """The tables of a method's group and its children, with the strongest features first.

    They hold what runs over the features or the terms alone, and the estimates with limits over any short dimensions.
    """
    strongest = np.argsort(-group.variables["score"].values, kind="stable")[:MOST_ROWS]
    for node in group.subtree:
        result = node.to_dataset()
        intervals = _intervals(result)
        hidden = {*SHOWN_ELSEWHERE, *intervals.get("joint", {}).values()}
        hidden |= {part for parts in intervals.values() for role, part in parts.items() if role != "p"}
        for dims, variables in sorted(variables_by_dims(result).items(), key=lambda table: len(table[0])):
            names = [str(name) for name in variables if name not in hidden and not is_row_level(result, name)]
            if not dims:
                names = [name for name in names if _is_of_interval(name, intervals)]
            long = next((dim for dim in dims if role_of(result, dim) in ("columns", "terms")), None)
            repeats = prod(result.sizes[dim] for dim in dims if dim != long)
            if names and (intervals.keys() & names or dims == (long,)) and 0 < repeats <= MOST_REPEATS:
                ordered = sorted(dims, key=lambda dim: dim != long)
                yield _detail(result, ordered, names, intervals, strongest, "" if node is group else f" of {node.name}")


def single_values(group: xr.DataTree) -> pd.DataFrame:
    """The values that have no dimension, and are no part of an estimate with limits."""
    rows = []
    for node in group.subtree:
        result, prefix = node.to_dataset(), "" if node is group else f"{node.name}: "
        intervals = _intervals(result)
        for name in variables_by_dims(result).get((), ()):
            if not _is_of_interval(str(name), intervals):
                array = result.variables[name]
                rows.append((prefix + label_of(result, name), array.attrs.get("long_name", ""), array.values.item()))
    return pd.DataFrame(rows, columns=["Name", "Meaning", "Value"], dtype=object)


def _intervals(result: xr.Dataset) -> Intervals:
    return {name: parts for name, parts in estimates_in(result).items() if {"lower", "upper"} <= parts.keys()}


def _is_of_interval(name: str, intervals: Intervals) -> bool:
    return name in intervals or any(name in parts.values() for parts in intervals.values())


def _detail(
    result: xr.Dataset, dims: list[Hashable], names: list[str], intervals: Intervals, strongest: Ints, whose: str
) -> Detail:
    def values(name: Hashable) -> list[float]:
        array = result[name].isel(feature=strongest, missing_dims="ignore").transpose(*dims, missing_dims="ignore")
        return array.values.ravel()[:MOST_ROWS].tolist()

    headings, meanings, columns = [], {}, []
    for name in names:
        attrs, label = result.variables[name].attrs, label_of(result, name)
        if name in intervals:
            columns.append(
                map(limits_text, values(name), *(values(intervals[name][end]) for end in ("lower", "upper")))
            )
        else:
            columns.append(map(cell_text, values(name)))
        if attrs.get("role") == "p" and attrs.get("of") in names:
            headings.append("p")
            continue
        headings.append(label + " (95% interval)" * (name in intervals))
        scale = attrs.get("scale", OUTCOME_SCALE)
        meanings[label] = attrs.get("long_name", "") + ("" if scale == OUTCOME_SCALE else f" ({scale})")
    keys = product(*map(values, dims))
    rows = [[*map(cell_text, key), *cells] for key, *cells in zip(keys, *columns, strict=False)]
    axes = [label_of(result, dim) for dim in dims]
    is_main = dims in ([], ["feature"]) and bool(intervals.keys() & names) and len(rows) <= MOST_OPEN_ROWS
    title = _title(axes, role_of(result, dims[0]) if dims else None) + whose
    return Detail(title, axes, headings, meanings, rows, prod(result.sizes[dim] for dim in dims), is_main)


def _title(axes: list[str], role_of_first: str | None) -> str:
    title, others = "Estimates", [axis[0].lower() + axis[1:] for axis in axes]
    if role_of_first == "columns":
        title, others = f"Results by {others[0]}", others[1:]
    elif role_of_first == "terms":
        title, others = "Coefficients", others[1:]
    return f"{title}, for each {' and '.join(others)}" if others else title


def diagnostics_table(outcome: OutcomeSummary) -> pd.DataFrame:
    """A row for each method on whether its fit can be trusted, without the columns in which none has a value."""
    table = pd.DataFrame(map(_diagnostics, outcome.models), dtype=object)
    return table.dropna(axis="columns", how="all")


def _diagnostics(model: ModelSummary) -> dict[str, Any]:
    values = {name: array.values for name, array in model.result.variables.items()}
    sizes = [values[name] for name in ("ess_bulk", "ess_tail") if name in values and np.isfinite(values[name]).any()]
    rhat, by_imputation = values.get("rhat", np.nan), values.get("imputation_score", np.full((1, 1), np.nan))
    return {
        "Method": model.name,
        "Rows": round(values["n_obs"].item()),
        "Converged": bool(values["converged"].all()) if "converged" in values else None,
        "Largest R-hat": None if np.isnan(rhat).all() else f"{np.nanmax(rhat):.3f}",
        "Fewest effective draws": int(min(map(np.nanmin, sizes))) if sizes else None,
        "Widest range of a score over the imputations": float(np.fmax.reduce(np.ptp(by_imputation, axis=0))),
        "Warnings": len(model.warnings),
        "Caveats": listing(model.caveats) or None,
    }


def validation_table(outcome: OutcomeSummary) -> pd.DataFrame:
    """Each method's held-out error against that of the covariates alone. Empty without `validate`."""
    errors = outcome.comparison
    if "cv_error" not in errors:
        return pd.DataFrame()
    baseline, baseline_by_fold = float(errors["cv_error_baseline"]), errors["cv_fold_error_baseline"].values
    rows = [(BASELINE, f"{baseline:.4g}", "", "")]
    for model in outcome.models:
        own = errors.sel(model=model.name)
        if np.isnan(error := float(own["cv_error"])):
            rows.append((model.flagged, "no prediction", "", ""))
        else:
            better = f"{np.sum(own['cv_fold_error'].values < baseline_by_fold)} of {len(baseline_by_fold)}"
            rows.append((model.flagged, f"{error:.4g}", f"{error / (baseline or np.nan) - 1:+.1%}", better))
    return pd.DataFrame(rows, columns=["Model", "Held-out RMSE", "Against covariates alone", "Folds where better"])
