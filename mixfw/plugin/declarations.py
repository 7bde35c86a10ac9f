"""What a result's variables declare about themselves, in their attributes. The core reads these, and never a name.

The few names that all methods share are declared once, in `VOCABULARY`.
"""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints

Part = Literal["se", "sd", "df", "lower", "upper", "p"]
"""The roles of what stands beside an estimate: its standard error, posterior SD, df, 95% limits and p-value."""
Role = Literal[Part, "selection", "columns", "terms", "rows"]
"""`selection` marks what a rule added. The last three say what an axis, or a variable of text, lists."""
Pool = Literal["mean", "median", "max", "min", "first", "drop"]
"""How a variable's values in several imputations become one."""
PARTS: tuple[Part, ...] = get_args(Part)

VOCABULARY: dict[Hashable, dict[str, str]] = {
    "feature": {"role": "columns", "label": "Feature"},
    "term": {"role": "terms", "label": "Term"},
    **{axis: {"role": "rows"} for axis in ("row", "new_row", "subject", "cluster")},
    "sign": {"pool": "mean"},
    "n_obs": {"pool": "mean", "label": "Rows used"},
    "threshold": {"label": "Threshold"},
    "converged": {"label": "Converged"},
    "penalized": {"label": "Firth's penalty"},
    "rhat": {"pool": "max", "label": "R-hat"},
    "ess_bulk": {"pool": "min", "label": "Effective draws (bulk)"},
    "ess_tail": {"pool": "min", "label": "Effective draws (tails)"},
}


def declared(result: xr.Dataset, name: Hashable) -> Mapping[str, Any]:
    """The attributes of a variable or a dimension, with those that `VOCABULARY` gives its name."""
    return {**VOCABULARY.get(name, {}), **(result.variables[name].attrs if name in result.variables else {})}


def role_of(result: xr.Dataset, name: Hashable) -> str | None:
    """The `Role` of a variable or a dimension, if it has one."""
    return declared(result, name).get("role")


def label_of(result: xr.Dataset, name: Hashable) -> str:
    """What readers see a variable or a dimension called: its `label`, or else its name."""
    return str(declared(result, name).get("label", name))


def estimates_in(result: xr.Dataset) -> dict[str, dict[str, str]]:
    """For each estimate that has parts, the name of each part by its role."""
    estimates: dict[str, dict[str, str]] = {}
    for name, array in result.variables.items():
        if array.attrs.get("role") in PARTS and array.attrs.get("of") in result.variables:
            estimates.setdefault(array.attrs["of"], {})[array.attrs["role"]] = str(name)
    return estimates


def tie_breaks(result: xr.Dataset) -> Floats:
    """For each feature, what orders equal scores: the size of the variable that the score names in `ties_by`."""
    score = result.variables["score"]
    named = result.variables.get(score.attrs.get("ties_by"))
    return (
        np.nan_to_num(np.abs(named.values)) if named is not None and named.dims == score.dims else np.zeros(score.size)
    )


def by_evidence(result: xr.Dataset) -> Ints:
    """The features' positions, from the highest score down."""
    return np.lexsort((-tie_breaks(result), -result.variables["score"].values))


def is_row_level(result: xr.Dataset, name: Hashable) -> bool:
    """Whether a variable holds values of single rows: it says so, or lies along an axis of rows."""
    array = result.variables[name]
    return "row_level" in array.attrs or any(role_of(result, dim) == "rows" for dim in array.dims)


def undeclared_parts(result: xr.Dataset) -> dict[str, tuple[str, str]]:
    """The variables that are named like an estimate's parts, but declare neither a role nor how they pool.

    Each comes with the estimate and the role that its name suggests. To average one would give a wrong interval.
    """
    found = {}
    for name in map(str, result.data_vars):
        estimate, _, part = name.rpartition("_")
        looks_like_one = part in ("lower", "upper", "p") or (part in ("se", "sd") and estimate in result.variables)
        if estimate and looks_like_one and not {"role", "pool"} & result.variables[name].attrs.keys():
            found[name] = estimate, part
    return found
