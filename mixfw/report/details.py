"""Tables to print: each method's own estimates, its diagnostics, and how well it predicts."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.wording import listing
from mixfw.numerics.arrays import Ints
from mixfw.plugin.declarations import by_evidence, declared, estimates_in, is_row_level, role_of
from mixfw.plugin.family import OUTCOME_SCALE
from mixfw.plugin.results import estimate_text, limits_text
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


def details(group: xr.DataTree, diagnostic: bool = False) -> Iterator[Detail]:
    """The tables of a method's group and its children, with the strongest features first.

    They hold what runs over the features or the terms alone, and the estimates with limits over any short dimensions.
    With `diagnostic`, they hold the variables that are declared to be about the fitting, and else all the others.
    """
    strongest = by_evidence(group.to_dataset())[:MOST_ROWS]
    for node in group.subtree:
        result = node.to_dataset()
        intervals = _intervals(result)
        hidden = {*SHOWN_ELSEWHERE, *intervals.get("joint", {}).values()}
        hidden |= {part for parts in intervals.values() for role, part in parts.items() if role != "p"}
        hidden |= _logarithms(result).keys()
        hidden |= {str(name) for name, own in result.variables.items() if _is_one_text(own) or "evalue_of" in own.attrs}
        hidden |= {name for name in map(str, result.data_vars) if _is_diagnostic(result, name) != diagnostic}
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
                rows.append((prefix + _heading(result, name), array.attrs.get("long_name", ""), array.values.item()))
    return pd.DataFrame(rows, columns=["Name", "Meaning", "Value"], dtype=object)


def _logarithms(result: xr.Dataset) -> dict[str, str]:
    """For each estimate that is also given as a ratio, the ratio's name. A reader needs only that."""
    return {own.attrs["exp_of"]: str(name) for name, own in result.variables.items() if "exp_of" in own.attrs}


def _is_one_text(array: xr.Variable) -> bool:
    """A column that would repeat the same words in every row."""
    return array.dtype.kind in "OU" and array.size > 1 and bool(np.all(array.values == array.values.flat[0]))


def _is_diagnostic(result: xr.Dataset, name: str) -> bool:
    attrs = result.variables[name].attrs
    return bool(result.variables.get(attrs.get("of"), result.variables[name]).attrs.get("diagnostic"))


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

    ratios, headings, meanings, columns = _logarithms(result), [], {}, []
    for name in _with_p_after_ratios(result, names):
        attrs, label = result.variables[name].attrs, _heading(result, name)
        if "exp_of" in attrs:
            attrs = {"long_name": result.variables[attrs["exp_of"]].attrs.get("long_name", "") + ", as a ratio"}
        if name in intervals:
            worded = partial(estimate_text, is_ratio=True) if name in ratios.values() else limits_text
            columns.append(map(worded, values(name), *(values(intervals[name][end]) for end in ("lower", "upper"))))
        else:
            columns.append(map(cell_text, values(name)))
        if attrs.get("role") == "p" and ratios.get(attrs.get("of", ""), attrs.get("of")) in names:
            headings.append("p")
            continue
        headings.append(label + (" (95% CI)" if name in intervals else ""))
        scale = attrs.get("scale", OUTCOME_SCALE)
        meanings[label] = attrs.get("long_name", "") + ("" if scale == OUTCOME_SCALE else f" ({scale})")
    keys = product(*map(values, dims))
    rows = [[*map(cell_text, key), *cells] for key, *cells in zip(keys, *columns, strict=False)]
    axes = [_heading(result, dim) for dim in dims]
    is_main = dims in ([], ["feature"]) and bool(intervals.keys() & names) and len(rows) <= MOST_OPEN_ROWS
    title = _title(axes, role_of(result, dims[0]) if dims else None) + whose
    return Detail(title, axes, headings, meanings, rows, prod(result.sizes[dim] for dim in dims), is_main)


def _with_p_after_ratios(result: xr.Dataset, names: list[str]) -> list[str]:
    """A ratio takes the place of its logarithm, before the p-value."""
    places = {str(name): place for place, name in enumerate(result.variables)}
    return sorted(names, key=lambda name: places[str(result.variables[name].attrs.get("exp_of", name))])


def _heading(result: xr.Dataset, name: Hashable) -> str:
    """A variable's label. One that declares none has its name as words, and a ratio also says what it is of."""
    about = declared(result, name)
    if "exp_of" in about:
        return f"{_heading(result, about['exp_of'])}: {about.get('label', 'ratio').lower()}"
    words = str(name).replace("_", " ")
    return str(about.get("label", words[:1].upper() + words[1:]))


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
