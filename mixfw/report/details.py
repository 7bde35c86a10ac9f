"""A method's own estimates as tables for the page, whatever dimensions they have."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Ints
from mixfw.plugin.declarations import estimates_in, is_row_level, label_of, role_of
from mixfw.plugin.family import OUTCOME_SCALE
from mixfw.plugin.results import limits_text
from mixfw.report.scores import cell_text
from mixfw.report.tables import variables_by_dims

SHOWN_ELSEWHERE = ("score", "sign", "selected", "joint")
TITLES = {"columns": "Results by feature", "terms": "Coefficients"}
"""For a table, by the role of its long axis."""
MOST_OPEN_ROWS = 15
MOST_ROWS = 200
MOST_REPEATS = 12
"""More rows than this to a feature or a term are a curve or a resampling, which a figure shows better."""

Intervals = Mapping[str, Mapping[str, str]]
"""For each estimate that has limits, the names of its parts by their role."""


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
            long = next((dim for dim in dims if role_of(result, dim) in TITLES), None)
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
    axes, title = [label_of(result, dim) for dim in dims], TITLES.get(str(role_of(result, dims[0])), "") if dims else ""
    others = " and ".join(axis[0].lower() + axis[1:] for axis in axes[bool(title) :])
    is_main = dims in ([], ["feature"]) and bool(intervals.keys() & names) and len(rows) <= MOST_OPEN_ROWS
    title = (title or "Estimates") + (f", for each {others}" if others else "") + whose
    return Detail(title, axes, headings, meanings, rows, prod(result.sizes[dim] for dim in dims), is_main)
