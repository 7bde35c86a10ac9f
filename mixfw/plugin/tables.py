"""How a method says which of its estimates go into a paper's tables.

A method only names the rows. The core words the numbers, turns log ratios into ratios, sets crude and adjusted models
side by side, compares subgroups, and writes each table into the page, the Word file and the workbook.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from mixfw.plugin.declarations import estimates_in
from mixfw.plugin.results import JOINT_PERCENTILES

MIXTURE = "mixture"
HAZARDS_COLUMN = {"p (PH)": "hazards_p"}
"""For the `tests` of a feature's row. It is left out unless the result has that variable."""
HAZARDS_NOTE = "PH, score test of proportional hazards."


@dataclass(frozen=True)
class EstimateRow:
    """One line of a table, which points to one value of the result."""

    label: str
    variable: str
    """An `estimate`, or a p-value. An estimate whose standard error is 0 is printed as the reference."""
    at: Mapping[str, Any] = field(default_factory=dict)
    """Its label along each of the variable's dimensions."""
    heading: str = ""
    """Rows that follow one another with the same heading stand indented under it."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Further cells by their column's heading, such as `{"Cases": "41"}`. They stand before the estimate."""
    scale: str | None = None
    """Default: the variable's attribute `scale`, or else the outcome's own."""
    tests: Mapping[str, str] = field(default_factory=dict)
    """Further p-values by their column's heading, such as `{"q": "effect_q"}`. They stand after the row's own."""


@dataclass(frozen=True)
class EstimateTable:
    """A method's table for a paper. All methods' tables that are named `MIXTURE` become one."""

    name: str
    title: str
    """As it precedes "and" and the outcome, such as `Quantile groups of each feature`."""
    rows: Sequence[EstimateRow]
    note: str = ""
    stub: str = "Feature"
    """The heading of the first column."""
    compared: bool = False
    """Whether its rows are also compared between subgroups and other variants."""
    legend: str = ""
    """Sentences on the columns of `facts` and `tests`, which the tables that compare variants do not have."""


def rows_over(
    result: xr.Dataset, name: str, label: str = "", scale: str | None = None, **wording: str
) -> list[EstimateRow]:
    """A row for each value of a variable. Its place follows `label`, as in `category b`.

    `wording` words a dimension otherwise, as `part="{} part"` does.
    """
    dims, rows, wording = list(map(str, result.variables[name].dims)), [], {"feature": "{}", **wording}
    for place in product(*(result.indexes[dim].tolist() for dim in dims)):
        words = [wording.get(dim, f"{dim} {{}}").format(own) for dim, own in zip(dims, place, strict=True)]
        where = dict(zip(dims, place, strict=True))
        rows.append(EstimateRow(", ".join(filter(None, [label, *words])), name, where, scale=scale))
    return rows


def value_at(result: xr.Dataset, name: str, at: Mapping[str, Any]) -> Any:
    """One value of a variable, many times as fast as by `sel`. NaN if the result lacks the variable or a label."""
    array = result.variables.get(name)
    if array is None or any(at.get(str(dim)) not in result.indexes[dim] for dim in array.dims):
        return np.nan
    return array.values[tuple(result.indexes[dim].get_loc(at[str(dim)]) for dim in array.dims)].item()


def mixture_table(rows: Sequence[EstimateRow], note: str = "") -> EstimateTable:
    """A method's effect of all features together. Each row's label says the unit, such as `Per quantile`."""
    return EstimateTable(MIXTURE, "The mixture", rows, note, "Mixture effect", compared=True)


def joint_table(result: xr.Dataset) -> list[EstimateTable]:
    """The table of `joint` at its last percentile, if the result has one."""
    row = EstimateRow("12.5th to 87.5th percentile", "joint", {"percentile": JOINT_PERCENTILES[-1]})
    return [mixture_table([row])] if "joint" in result else []


def feature_table(result: xr.Dataset) -> list[EstimateTable]:
    """The table of the estimate that the score comes from, if the score names one that has limits."""
    name = str(result.variables["score"].attrs.get("estimate"))
    if "lower" not in estimates_in(result).get(name, ()):
        return []
    note = f"Each estimate is the {result.variables[name].attrs['long_name']}.".replace(" on the link scale", "")
    return [EstimateTable("features", "Each feature", rows_over(result, name), note, compared=True)]
