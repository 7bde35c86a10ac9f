"""The values that the methods name for a paper's tables, read from the main analysis and from each variant."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.plugin import Method
from mixfw.plugin.declarations import estimates_in, role_of
from mixfw.plugin.evalues import evalue_names
from mixfw.plugin.family import OUTCOME_SCALE, ratio_name
from mixfw.plugin.results import estimate_text
from mixfw.plugin.tables import EstimateRow, EstimateTable, feature_table, joint_table, value_at

MOST_FEATURES = 30
RowKey = tuple[str, str]


class Reading(NamedTuple):
    """What one row of a method's table points to. The logarithm of a ratio has become that ratio."""

    row: EstimateRow
    limits: tuple[float, float, float] | None
    """The value, and its lower and upper limit. None in a row that holds only a p-value."""
    p: float
    measure: str = ""
    """Such as `Odds ratio`."""
    is_ratio: bool = False
    is_reference: bool = False
    is_posterior: bool = False
    tests: Mapping[str, float] = {}
    """The row's further p-values, by their column's heading."""
    evalues: tuple[float, ...] = ()
    """A ratio's, and that of its limit nearer to 1."""
    is_converted: bool = False
    """Whether it was turned into a risk ratio for those."""

    @property
    def text(self) -> str:
        """The value with its interval."""
        if self.is_reference:
            return f"{'1.00' if self.is_ratio else '0'} (reference)"
        return estimate_text(*self.limits, self.is_ratio) if self.limits else ""


class ReadTable(NamedTuple):
    """A method's table, with what each row reads by its heading and its label."""

    stated: EstimateTable
    readings: dict[RowKey, Reading]


def read_tables(method: Method | None, result: xr.Dataset, features: Sequence[str]) -> dict[str, ReadTable]:
    """By their names. `result` has the user's labels, and `features` are those to keep if not all fit.

    A method that is not installed gets the tables that its variables declare.
    """
    if result.sizes["feature"] > MOST_FEATURES:
        places = result.indexes["feature"].get_indexer(pd.Index(features[:MOST_FEATURES]))
        result = result.isel(feature=places[places >= 0])
    stated = method.paper_tables(result) if method else [*joint_table(result), *feature_table(result)]
    read = partial(_read, result, estimates_in(result), evalue_names(result))
    return {
        table.name: ReadTable(table, {(row.heading, row.label): read(row) for row in table.rows})
        for table in stated
        if table.rows
    }


def _read(
    result: xr.Dataset, estimates: dict[str, dict[str, str]], evalues: dict[str, list[str]], row: EstimateRow
) -> Reading:
    value = value_at(result, row.variable, row.at)
    tests = {heading: value_at(result, name, row.at) for heading, name in row.tests.items()}
    if role_of(result, row.variable) == "p":
        return Reading(row, None, value, tests=tests)
    parts = {role: value_at(result, name, row.at) for role, name in estimates.get(row.variable, {}).items()}
    scale = row.scale or result.variables[row.variable].attrs.get("scale", OUTCOME_SCALE)
    limits, ratio = np.array([value, parts.get("lower", np.nan), parts.get("upper", np.nan)]), ratio_name(scale)
    with np.errstate(over="ignore"):
        value, lower, upper = (np.exp(limits) if ratio else limits).tolist()
    difference = "difference" if scale == OUTCOME_SCALE else f"difference in {scale}"
    measure = (ratio or difference).capitalize()
    evalue_variables = evalues.get(row.variable, ())
    return Reading(
        row,
        (value, lower, upper),
        parts.get("p", np.nan),
        measure,
        is_ratio=bool(ratio),
        is_reference=bool(parts.get("se") == 0 and limits[0] == 0),
        is_posterior="sd" in parts,
        tests=tests,
        evalues=tuple(value_at(result, name, row.at) for name in evalue_variables),
        is_converted=any(result.variables[name].attrs.get("converted") for name in evalue_variables),
    )
