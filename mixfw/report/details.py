"""A method's own estimates as tables for the page, whatever dimensions they have."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Ints
from mixfw.plugin.family import OUTCOME_SCALE
from mixfw.plugin.results import UNCERTAINTIES, limits_text
from mixfw.report.digits import cell_text
from mixfw.report.labels import NO_LABELS, Labels
from mixfw.report.tables import is_row_level, variables_by_dims

SHOWN_ELSEWHERE = ("score", "sign", "selected", "joint", *(f"joint{ending}" for ending in UNCERTAINTIES))
LONG_DIMS = {"feature": "Results by feature", "term": "Coefficients"}
INTERVAL = " (95% interval)"
MOST_OPEN_ROWS = 15
MOST_ROWS = 200
MOST_REPEATS = 12
"""More rows than this to a feature or a term are a curve or a resampling, which a figure shows better."""


@dataclass(frozen=True)
class Detail:
    title: str
    dims: list[str]
    headings: list[str]
    meanings: dict[str, str]
    rows: list[list[str]]
    rows_in_all: int

    @property
    def is_main(self) -> bool:
        """Whether it holds the main estimates with their limits, and few enough to stand open on the page."""
        has_limits = any(heading.endswith(INTERVAL) for heading in self.headings)
        return has_limits and self.dims in ([], ["feature"]) and len(self.rows) <= MOST_OPEN_ROWS


def details(group: xr.DataTree, labels: Labels = NO_LABELS) -> Iterator[Detail]:
    """Of a method's group and its children, with the strongest features first."""
    order = np.argsort(-group.variables["score"].values, kind="stable")
    for node in group.subtree:
        part = "" if node is group else f" of {node.name}"
        for detail in _details(node.to_dataset(), order[:MOST_ROWS], labels):
            yield replace(detail, title=detail.title + part)


def single_values(group: xr.DataTree) -> pd.DataFrame:
    """Those that are no part of an estimate with limits."""
    rows = [
        (f"{'' if node is group else f'{node.name}: '}{name}", array.attrs.get("long_name", ""), array.values.item())
        for node in group.subtree
        for name, array in node.variables.items()
        if array.ndim == 0
        and name in node.data_vars
        and not any(f"{str(name).removesuffix(end)}_lower" in node.variables for end in UNCERTAINTIES)
    ]
    return pd.DataFrame(rows, columns=["Name", "Meaning", "Value"], dtype=object)


def _details(result: xr.Dataset, strongest: Ints, labels: Labels) -> Iterator[Detail]:
    """What runs over the features or the terms alone, and the estimates with limits over any short dimensions."""
    for dims, variables in sorted(variables_by_dims(result).items(), key=lambda table: len(table[0])):
        names = [str(name) for name in variables if name not in SHOWN_ELSEWHERE]
        intervals = [name for name in names if {f"{name}_lower", f"{name}_upper"} <= {*names}]
        long = next((dim for dim in dims if dim in LONG_DIMS or str(dim).endswith("_feature")), None)
        repeats = prod(result.sizes[dim] for dim in dims if dim != long)
        if names and (intervals or dims == (long,)) and 0 < repeats <= MOST_REPEATS and not is_row_level(dims):
            if not dims:
                names = [name for name in names if name in intervals or name.removesuffix("_p") in intervals]
            ordered = sorted(dims, key=lambda dim: dim != long)
            table = result[list(dict.fromkeys(names + _limits(intervals)))].transpose(*ordered, ...)
            detail = _detail(table.isel(feature=strongest, missing_dims="ignore"), ordered, names, intervals, labels)
            yield replace(detail, rows_in_all=prod(result.sizes[dim] for dim in dims))


def _limits(intervals: list[str]) -> list[str]:
    return [f"{name}_{part}" for name in intervals for part in ("lower", "upper")]


def _detail(table: xr.Dataset, dims: list[Hashable], names: list[str], intervals: list[str], labels: Labels) -> Detail:
    def text(value: Any) -> str:
        return labels.in_text(value) if isinstance(value, str) else cell_text(value)

    folded = {*_limits(intervals), *(f"{name}_{part}" for name in intervals for part in ("se", "sd"))}
    names = [name for name in names if name not in folded]
    values = {name: array.values.ravel()[:MOST_ROWS].tolist() for name, array in table.data_vars.items()}
    columns = [
        map(limits_text, values[name], *(values[limit] for limit in _limits([name])))
        if name in intervals
        else map(text, values[name])
        for name in names
    ]
    keys = product(*(table[dim].values[:MOST_ROWS].tolist() for dim in dims))
    title = LONG_DIMS.get(str(dims[0]).rpartition("_")[-1], "") if dims else ""
    others = ", ".join(str(dim) for dim in dims[bool(title) :])
    return Detail(
        title=(title or "Estimates") + (f", by {others}" if others else ""),
        dims=list(map(str, dims)),
        headings=[name + INTERVAL if name in intervals else name for name in names],
        meanings={name: _meaning(table[name]) for name in names},
        rows=[[*map(text, key), *cells] for key, *cells in zip(keys, *columns, strict=False)],
        rows_in_all=prod(table.sizes[dim] for dim in dims),
    )


def _meaning(array: xr.DataArray) -> str:
    scale = array.attrs.get("scale", OUTCOME_SCALE)
    return array.attrs.get("long_name", "") + ("" if scale == OUTCOME_SCALE else f" ({scale})")
