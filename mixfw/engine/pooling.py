"""One result from those of several imputations, whatever the method."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import FitError
from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats
from mixfw.numerics.rubin import between_variance, pooled_wald_p, rubin
from mixfw.numerics.wald import Estimate, normal_score, two_sided_p, z_with_p
from mixfw.plugin.declarations import declared, estimates_in, role_of, undeclared_parts
from mixfw.plugin.results import CHAIN, DRAW, variable

Z_95 = 1.959964
UNPOOLED = "unpooled"
PER_FIT = "per_fit"
"""Marks a coordinate whose labels, or an estimate whose values, mean something else in each fit."""


def pool(groups: Sequence[xr.DataTree], residual_df: float) -> xr.DataTree:
    """`residual_df` stands in for the complete-data degrees of freedom where an estimate has none of its own."""
    group, datasets = _pooled_group(groups, residual_df), [each.to_dataset() for each in groups]
    scores, signs = _stacked(datasets, "score"), _stacked(datasets, "sign")
    if flags := [each.variables["penalized"] for each in datasets if "penalized" in each]:
        group["penalized"] = flags[0].copy(data=np.any(flags, axis=0))
    result = group.to_dataset().assign(
        imputation_score=variable(("imputation", "feature"), scores, "the score in each imputation"),
        imputation=variable("imputation", np.arange(len(groups)) + 1, "the imputations in sorted order"),
    )
    score, direction = result["score"], np.nansum(scores * signs, axis=0)
    if score.attrs["kind"] == "abs_z":
        if constraints := score.attrs.get("constraints"):
            z = z_with_p(pooled_wald_p(two_sided_p(scores, score.attrs.get("df", np.inf)), constraints))
        else:
            estimate = _scored_estimate(datasets, np.where(signs < 0, -scores, scores), residual_df)
            z, direction = normal_score(estimate), np.nan_to_num(estimate.value)
        # Each feature now has degrees of freedom of its own, so only the normal scale is common to all.
        result["score"] = score.copy(data=z)
        result["score"].attrs.pop("df", None)
        direction = np.where(np.mean(signs != 0, axis=0) >= 0.5, direction, 0)
    result["sign"] = result["sign"].copy(data=np.sign(direction).astype(np.int8))
    group.dataset = result
    return group


def pool_variables(datasets: Sequence[xr.Dataset], residual_df: float) -> xr.Dataset:
    """As `pool`, for variables without a score."""
    return _pooled_dataset(_with_common_terms(datasets), residual_df)


def _scored_estimate(datasets: Sequence[xr.Dataset], signed_scores: Floats, residual_df: float) -> Estimate:
    """The one that the score names, or else the score itself, as an estimate with an error of 1."""
    attrs = datasets[0]["score"].attrs
    if (name := attrs.get("estimate")) and datasets[0][name].dims == ("feature",):
        return _rubin(datasets, name, estimates_in(datasets[0])[name]["se"], residual_df)
    return rubin(signed_scores, np.ones_like(signed_scores), attrs.get("df", np.inf))


def shortfalls(pooled: xr.Dataset, each: Sequence[xr.Dataset]) -> Iterator[str]:
    """Of the estimates with limits: those that could not be pooled."""
    estimates = [name for name, parts in estimates_in(pooled).items() if "lower" in parts]
    if first := [name for name in estimates if UNPOOLED in pooled.variables[name].attrs]:
        yield f"The imputations differ in the axes of {listing(first)}, so tables and figures show the first's alone."

    def values(result: xr.Dataset, name: str) -> int:
        return int(np.isfinite(result.variables[name].values).sum()) if name in result.variables else 0

    pooled_names = (name for name in estimates if name not in first)
    if lost := [name for name in pooled_names if values(pooled, name) < max(values(one, name) for one in each)]:
        yield f"Some values of {listing(lost)} exist in only some of the imputations, and so have no pooled estimate."


def _stacked(datasets: Sequence[xr.Dataset], name: str) -> Floats:
    return np.array([dataset.variables[name].values for dataset in datasets])


def _pooled_group(groups: Sequence[xr.DataTree], residual_df: float) -> xr.DataTree:
    datasets = _with_common_terms([group.to_dataset() for group in groups])
    if all(DRAW in dataset.dims for dataset in datasets):
        shortest = min(dataset.sizes[DRAW] for dataset in datasets)
        datasets = [dataset.isel({DRAW: slice(shortest)}) for dataset in datasets]
    children = {
        name: _pooled_group([group.children[name] for group in groups], residual_df)
        for name in groups[0].children
        if all(name in group.children for group in groups)
    }
    return xr.DataTree(_pooled_dataset(datasets, residual_df), children)


def _with_common_terms(datasets: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """A rare level may be absent from some imputations."""
    dims = [dim for dim in datasets[0].dims if role_of(datasets[0], dim) == "terms"]
    dims = [dim for dim in dims if all(dim in each.indexes for each in datasets)]
    common = {
        dim: reduce(partial(pd.Index.intersection, sort=False), (each.indexes[dim] for each in datasets))
        for dim in dims
    }
    return [each.isel({dim: each.indexes[dim].isin(terms) for dim, terms in common.items()}) for each in datasets]


def _pooled_dataset(datasets: Sequence[xr.Dataset], residual_df: float) -> xr.Dataset:
    first = datasets[0]
    if names := undeclared_parts(first):
        raise FitError(
            f"imputations cannot be pooled, since its result does not say what {listing(names)} is. "
            "Its author should make it with `estimate`, or give `variable` a `role` or a `pool`."
        )
    shared = {dim for dim in first.dims if all(dim in each.dims and each[dim].equals(first[dim]) for each in datasets)}
    shared -= {dim for dim in first.dims if PER_FIT in first[dim].attrs}
    pooled: dict[Hashable, xr.Variable] = {}
    for name, own in first.variables.items():
        each = [dataset.variables[name] for dataset in datasets if name in dataset.variables]
        is_common = len(each) == len(datasets) and shared.issuperset(dim for other in each for dim in other.dims)
        if (about := declared(first, name)).get("pool") == "drop":
            continue
        if is_common and CHAIN in own.dims:
            chains = np.concatenate([other.values for other in each], axis=own.dims.index(CHAIN))
            pooled[name] = xr.Variable(own.dims, np.arange(len(chains)) if name == CHAIN else chains, own.attrs)
        elif is_common and (values := _combined([other.values for other in each], about)) is not None:
            pooled[name] = xr.Variable(own.dims, values, own.attrs)
        elif CHAIN not in own.dims:
            pooled[name] = _unpooled(own)
    _pool_estimates(pooled, datasets, residual_df)
    coords = {name: own for name, own in pooled.items() if name in first.coords}
    return xr.Dataset({name: own for name, own in pooled.items() if name not in coords}, coords, first.attrs)


def _unpooled(own: xr.Variable) -> xr.Variable:
    whose = "the first imputation's"
    meaning = {"long_name": f"{own.attrs['long_name']} ({whose})"} if "long_name" in own.attrs else {}
    return xr.Variable(own.dims, own.values, {**own.attrs, **meaning, UNPOOLED: whose})


def _combined(values: Sequence[np.ndarray], about: Mapping[str, Any]) -> np.ndarray | None:
    """One variable's values, pooled as it declares. None for those that have no pooled value."""
    first, rule = values[0], about.get("pool")
    if all(np.array_equal(each, first) for each in values):
        return first
    kind = np.result_type(*values).kind
    if rule == "first" or kind not in "biuf" or (kind in "iu" and rule is None):
        return None  # text and whole numbers, such as the set that tuning chose, have no mean
    if kind == "b" and rule is None:
        return np.mean(values, axis=0) > 0.5 if first.ndim else np.array(np.all(values))
    if "constraints" in about:
        return pooled_wald_p(np.array(values), about["constraints"])
    # The median of p-values is nearer to a valid test than their mean (Eekhout and others, 2017).
    if rule == "median" or (rule is None and about.get("role") == "p"):
        is_untested = np.isnan(values).all(axis=0)
        return np.where(is_untested, np.nan, np.nanmedian(np.where(is_untested, 0, values), axis=0))
    return np.asarray(getattr(np, rule or "mean")(values, axis=0))


def _pool_estimates(pooled: dict[Hashable, xr.Variable], datasets: Sequence[xr.Dataset], residual_df: float) -> None:
    """Replace the estimates' parts, so far pooled one by one, by those that allow for the imputations' spread."""
    estimates = {
        name: {role: part for role, part in parts.items() if part in pooled and all(part in one for one in datasets)}
        for name, parts in estimates_in(datasets[0]).items()
        if name in pooled
    }
    for name, parts in estimates.items():
        if CHAIN not in pooled[name].dims and UNPOOLED not in pooled[name].attrs:
            for role, values in _uncertainty(datasets, name, parts, residual_df).items():
                pooled[parts[role]] = pooled[parts[role]].copy(data=np.asarray(values))
                pooled[parts[role]].attrs.pop("df", None)
    for name, parts in estimates.items():
        if source := pooled[name].attrs.get("exp_of"):
            for ratio, logarithm in {name: source, **{parts[role]: estimates[source][role] for role in parts}}.items():
                pooled[ratio] = pooled[ratio].copy(data=np.exp(pooled[logarithm].values))


def _uncertainty(
    datasets: Sequence[xr.Dataset], name: str, parts: Mapping[str, str], residual_df: float
) -> Mapping[str, Floats]:
    """The pooled parts of one estimate, by their roles."""
    if "se" in parts:
        estimate = _rubin(datasets, name, parts["se"], residual_df)
        pooled = {role: getattr(estimate, role) for role in parts.keys() - {"sd"}}
        if "p" in parts:  # a p-value without a standard error, as a permutation test gives, keeps its median
            pooled["p"] = np.where(np.isnan(estimate.se), np.median(_stacked(datasets, parts["p"]), axis=0), estimate.p)
        return pooled
    values, found = _stacked(datasets, name), {}
    mean, between = values.mean(axis=0), between_variance(values)
    if "sd" in parts:
        found["sd"] = np.sqrt(np.mean(_stacked(datasets, parts["sd"]) ** 2, axis=0) + between)
    # Each side is widened on its own, and no further than a mixture of the imputations' distributions could reach.
    for role, side, furthest in (("lower", -1, np.min), ("upper", 1, np.max)):
        if role in parts:
            limits = _stacked(datasets, parts[role])
            reach = np.sqrt(np.mean((limits - values) ** 2, axis=0) + Z_95**2 * between)
            found[role] = mean + side * np.minimum(reach, side * (furthest(limits, axis=0) - mean))
    return found


def _rubin(datasets: Sequence[xr.Dataset], name: str, errors: str, residual_df: float) -> Estimate:
    df = min(each.variables[errors].attrs.get("df", np.inf) for each in datasets)
    if (own := estimates_in(datasets[0])[name].get("df")) and all(own in each for each in datasets):
        df = _stacked(datasets, own).mean(axis=0)
    return rubin(_stacked(datasets, name), _stacked(datasets, errors), np.where(np.isfinite(df), df, residual_df))
