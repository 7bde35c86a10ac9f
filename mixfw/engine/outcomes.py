"""The results of several outcomes in one group, over the dimension `outcome`, and the way back to one of them.

Stacking pads arrays, widens types and merges attributes. The group's attribute `layout` records what it changed.
"""

import json
import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.base.wording import suggestion
from mixfw.numerics.arrays import Ints
from mixfw.plugin.results import CHAIN, DRAW, OUTCOME

SAMPLING_DIMS = (CHAIN, DRAW)
"""They stay in front, where ArviZ expects them."""

Attrs = dict[Any, Any]


@dataclass(frozen=True)
class _Axis:
    """A dimension as all the outcomes share it, and where on it each one's own entries stand."""

    size: int
    labels: xr.Variable | None
    positions: Mapping[str, Ints]

    @cached_property
    def is_common(self) -> bool:
        """Whether each outcome that has the dimension has all of it, in order."""
        return all(np.array_equal(own, np.arange(self.size)) for own in self.positions.values())


def stack(groups: Mapping[str, xr.DataTree], order: Mapping[str, list[str]] | None = None) -> xr.DataTree:
    """One group from each outcome's. A gap holds NaN, but False in a flag, 0 in `sign` and nothing in text.

    `order` lists the labels of any dimension that should not follow their first appearance.
    """
    return _stack(groups, list(groups), {}, order or {})


def one_outcome(group: xr.DataTree, outcome: str) -> xr.DataTree:
    """A run, or one of its groups, as that outcome alone would have given it."""
    dataset = group.to_dataset()
    own = _unstacked(dataset, outcome) if "layout" in dataset.attrs else dataset
    children = {name: one_outcome(child, outcome) for name, child in group.children.items()}
    return xr.DataTree(own, {name: child for name, child in children.items() if not child.is_empty or child.children})


def attrs_by_outcome(group: xr.DataTree) -> dict[str, Attrs]:
    """A stacked group's attributes, as each outcome alone had them."""
    return {outcome: layout["attrs"] for outcome, layout in _layouts(group.attrs["layout"]).items()}


@lru_cache(maxsize=32)
def _layouts(stored: str) -> dict[str, Any]:
    return json.loads(stored)


def _stack(
    groups: Mapping[str, xr.DataTree],
    outcomes: list[str],
    inherited: Mapping[Hashable, _Axis],
    order: Mapping[Any, list[str]],
) -> xr.DataTree:
    datasets = {outcome: group.to_dataset() for outcome, group in groups.items()}
    dims = dict.fromkeys(dim for dataset in datasets.values() for dim in dataset.dims)
    axes = {**{dim: _axis(dim, datasets, order.get(dim, [])) for dim in dims}, **inherited}
    variables = {dim: axis.labels for dim, axis in axes.items() if axis.labels is not None}
    coords = {OUTCOME, *(name for dataset in datasets.values() for name in dataset.coords)}
    for name in dict.fromkeys(name for dataset in datasets.values() for name in dataset.variables):
        if name not in variables:
            own = {outcome: dataset.variables[name] for outcome, dataset in datasets.items() if name in dataset}
            variables[name] = _stacked(name, own, outcomes, axes, may_share=name in coords)
    stacked = xr.Dataset(
        {name: array for name, array in variables.items() if name not in coords},
        {OUTCOME: outcomes} | {name: array for name, array in variables.items() if name in coords},
        _merged({outcome: dataset.attrs for outcome, dataset in datasets.items()}),
    )
    layout = {outcome: _layout(dataset, stacked, axes, outcome) for outcome, dataset in datasets.items()}
    stacked.attrs["layout"] = json.dumps(layout, ensure_ascii=False, default=lambda value: value.tolist())
    children = {}
    for name in dict.fromkeys(name for group in groups.values() for name in group.children):
        having = {outcome: group.children[name] for outcome, group in groups.items() if name in group.children}
        children[name] = _stack(having, outcomes, axes, order)
    return xr.DataTree(stacked, children)


def _axis(dim: Hashable, datasets: Mapping[str, xr.Dataset], first: list[str]) -> _Axis:
    having = {outcome: dataset for outcome, dataset in datasets.items() if dim in dataset.dims}
    if not all(dim in dataset.indexes for dataset in having.values()):
        positions = {outcome: np.arange(dataset.sizes[dim]) for outcome, dataset in having.items()}
        return _Axis(max(map(len, positions.values())), None, positions)
    own = {outcome: dataset.variables[dim].values for outcome, dataset in having.items()}
    labels = np.concatenate([np.array(first), *own.values()] if first else list(own.values()))
    owner = np.repeat(np.arange(-1, len(own)), [len(first), *map(len, own.values())])
    # A label that one outcome repeats takes a place for each time.
    table = pd.DataFrame({"label": labels, "owner": owner})
    table["copy"] = table.groupby(["owner", "label"], dropna=False).cumcount()
    ascending = labels.dtype.kind in "iuf" and all((np.diff(values) > 0).all() for values in own.values())
    places = table.groupby(["label", "copy"], sort=ascending, dropna=False).ngroup().to_numpy()
    shared = labels[np.unique(places, return_index=True)[1]]
    attrs = _merged({outcome: dataset.variables[dim].attrs for outcome, dataset in having.items()})
    positions = {outcome: places[owner == index] for index, outcome in enumerate(own)}
    return _Axis(len(shared), xr.Variable((dim,), shared, attrs), positions)


def _stacked(
    name: Hashable, own: Mapping[str, xr.Variable], outcomes: list[str], axes: Mapping[Hashable, _Axis], may_share: bool
) -> xr.Variable:
    """With `may_share`, a coordinate on which the outcomes agree stays without the dimension `outcome`."""
    dims = tuple(dict.fromkeys(dim for array in own.values() for dim in array.dims))
    shape = tuple(axes[dim].size for dim in dims)
    padded = len(own) < len(outcomes) or any(array.size < np.prod(shape) for array in own.values())
    dtype = np.result_type(*(array.dtype for array in own.values()))
    # Padded with False, a flag by draw would average to a wrong probability.
    if padded and dtype.kind in ("iub" if DRAW in dims else "iu") and name != "sign":
        dtype = np.dtype(float)
    gap: Any = {"f": np.nan, "M": "NaT", "U": "", "O": ""}.get(dtype.kind, 0)
    values = np.full((len(outcomes), *shape), gap, dtype)
    shared = np.full((1, *shape), gap, dtype)
    # A variable that lacks a dimension for one outcome is repeated along it.
    places = {outcome: _places([axes[dim] for dim in dims], outcome) for outcome in own}
    rows = {outcome: values[index : index + 1] for index, outcome in enumerate(outcomes)}
    for outcome, array in own.items():
        aligned = array if array.dims == dims else array.transpose(*dims, missing_dims="ignore")
        own_shape = [array.sizes.get(dim, 1) for dim in dims]
        rows[outcome][places[outcome]] = shared[places[outcome]] = aligned.values.reshape(own_shape)
    attrs = _merged({outcome: array.attrs for outcome, array in own.items()})
    if may_share and all(np.array_equal(rows[outcome][at], shared[at]) for outcome, at in places.items()):
        return xr.Variable(dims, shared[0], attrs)
    return xr.Variable((OUTCOME, *dims), values, attrs).transpose(*(dim for dim in SAMPLING_DIMS if dim in dims), ...)


def _places(axes: Sequence[_Axis], outcome: str) -> Any:
    """An index for the outcome's own entries, in an array with a first axis of length 1 and then these."""
    if all(axis.is_common for axis in axes):
        return ...
    return np.ix_(np.arange(1), *(axis.positions.get(outcome, np.arange(axis.size)) for axis in axes))


def _merged(attrs: Mapping[str, Attrs]) -> Attrs:
    """An attribute that differs between outcomes becomes a text that gives each one's value."""
    merged = {}
    for key in dict.fromkeys(key for own in attrs.values() for key in own):
        values = {outcome: own[key] for outcome, own in attrs.items() if key in own}
        first = next(iter(values.values()))
        is_same = operator.eq if isinstance(first, str) else np.array_equal
        if len(values) == len(attrs) and all(is_same(value, first) for value in values.values()):
            merged[key] = first
        elif key == "warnings":
            listed = [f"{outcome}: {message}" for outcome, text in values.items() for message in json.loads(text)]
            merged[key] = json.dumps(listed, ensure_ascii=False)
        else:
            merged[key] = "; ".join(f"{outcome}: {value}" for outcome, value in values.items())
    return merged


def _layout(own: xr.Dataset, stacked: xr.Dataset, axes: Mapping[Hashable, _Axis], outcome: str) -> dict[str, Any]:
    positions = {dim: axes[dim].positions[outcome] for dim in own.dims if not axes[dim].is_common}
    return {
        "attrs": own.attrs,
        "lacks": [name for name in stacked.variables if name not in own.variables],
        "runs": {dim: _runs(at) for dim, at in positions.items() if not np.array_equal(at, range(axes[dim].size))},
        "variables": {
            name: {"dims": array.dims, "dtype": array.dtype.str, "attrs": array.attrs}
            for name, array in own.variables.items()
            if not _is_kept(array, stacked.variables[name])
        },
    }


def _is_kept(own: xr.Variable, stacked: xr.Variable) -> bool:
    same_dims = own.dims == tuple(dim for dim in stacked.dims if dim != OUTCOME)
    return same_dims and own.dtype == stacked.dtype and repr(own.attrs) == repr(stacked.attrs)


def _runs(positions: Ints) -> list[tuple[int, int]]:
    """Positions as ranges, which keeps the record of a million rows short."""
    pieces = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
    return [(int(piece[0]), int(piece[-1]) + 1) for piece in pieces if piece.size]


def _positions(runs: list[list[int]]) -> Ints:
    return np.array([position for start, stop in runs for position in range(start, stop)], dtype=np.intp)


def _unstacked(stacked: xr.Dataset, outcome: str) -> xr.Dataset:
    if outcome not in (outcomes := stacked[OUTCOME].values.tolist()):
        raise InputError(f"these results have no outcome {outcome!r}. {suggestion(outcome, outcomes)}")
    if not (layout := _layouts(stacked.attrs["layout"]).get(outcome)):
        return xr.Dataset()
    own = stacked.sel({OUTCOME: outcome}).drop_vars(layout["lacks"], errors="ignore")
    own = own.isel({dim: _positions(runs) for dim, runs in layout["runs"].items()}, missing_dims="ignore")
    variables = dict(own.variables)
    for name, form in layout["variables"].items():
        if (array := variables.get(name)) is not None:
            array = array.isel({dim: 0 for dim in array.dims if dim not in form["dims"]}).transpose(*form["dims"])
            variables[name] = xr.Variable(array.dims, array.values.astype(form["dtype"]), form["attrs"])
    return xr.Dataset(
        {name: variables[name] for name in own.data_vars},
        {name: variables[name] for name in own.coords},
        layout["attrs"],
    )
