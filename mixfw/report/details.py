"""A method's own estimates as tables for the page, whatever dimensions they have."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from mixfw.figures import strongest
from mixfw.report.tables import variables_by_dims
from mixfw.results import limits_text

SHOWN_ELSEWHERE = (
    "score",
    "sign",
    "selected",
    "joint",
    "joint_lower",
    "joint_upper",
    "joint_se",
    "joint_sd",
    "joint_p",
)
LONG_DIMS = {"feature": "Results by feature", "term": "Coefficients"}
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


def details(result: xr.Dataset) -> Iterator[Detail]:
    """What runs over the features or the terms alone, and the estimates with limits over any short dimensions."""
    result = strongest(result, result.sizes["feature"])
    for dims, variables in variables_by_dims(result).items():
        names = [str(name) for name in variables if name not in SHOWN_ELSEWHERE]
        intervals = [name for name in names if {f"{name}_lower", f"{name}_upper"} <= {*names}]
        long = next((dim for dim in dims if dim in LONG_DIMS), None)
        repeats = prod(result.sizes[dim] for dim in dims if dim != long)
        if names and (intervals or dims == (long,)) and 0 < repeats <= MOST_REPEATS and "row" not in dims:
            if not dims:  # the single values that are no estimates stay in the tables
                names = [name for name in names if name in intervals or name.removesuffix("_p") in intervals]
            ordered = sorted(dims, key=lambda dim: dim != long)
            yield _detail(
                result[list(dict.fromkeys(names + _limits(intervals)))].transpose(*ordered, ...),
                ordered,
                names,
                intervals,
            )


def _limits(intervals: list[str]) -> list[str]:
    return [f"{name}_{part}" for name in intervals for part in ("lower", "upper")]


def _detail(table: xr.Dataset, dims: list[Hashable], names: list[str], intervals: list[str]) -> Detail:
    folded = {*_limits(intervals), *(f"{name}_{part}" for name in intervals for part in ("se", "sd"))}
    names = [name for name in names if name not in folded]
    values = {name: array.values.ravel()[:MOST_ROWS].tolist() for name, array in table.data_vars.items()}
    columns = [
        map(limits_text, values[name], *(values[limit] for limit in _limits([name])))
        if name in intervals
        else map(_text, values[name])
        for name in names
    ]
    labels = product(*(table[dim].values.tolist() for dim in dims))
    title = LONG_DIMS.get(str(dims[0]), "") if dims else ""
    others = ", ".join(str(dim) for dim in dims[bool(title) :])
    return Detail(
        title=(title or "Estimates") + (f", by {others}" if others else ""),
        dims=list(map(str, dims)),
        headings=[f"{name} (95% interval)" if name in intervals else name for name in names],
        meanings={name: table[name].attrs.get("long_name", "") for name in names},
        rows=[[*map(_text, label), *cells] for label, *cells in zip(labels, *columns, strict=False)],
        rows_in_all=prod(table.sizes[dim] for dim in dims),
    )


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3g}"
    return str(value)
