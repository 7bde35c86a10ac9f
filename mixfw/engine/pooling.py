"""One result from those of several imputations, whatever the method."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats
from mixfw.numerics.rubin import between_variance, normal_score, pooled_wald_p, rubin
from mixfw.numerics.wald import Estimate, two_sided_p, z_with_p
from mixfw.plugin.results import CHAIN, DRAW, UNCERTAINTIES, variable

Z_95 = 1.959964
UNPOOLED = "unpooled"
PER_FIT = "per_fit"
"""Marks a coordinate whose labels mean something else in each fit."""


def pool(groups: Sequence[xr.DataTree], residual_df: float) -> xr.DataTree:
    """`residual_df` stands in for the complete-data degrees of freedom where an estimate has none of its own."""
    group, datasets = _pooled_group(groups, residual_df), [each.to_dataset() for each in groups]
    scores, signs = _stacked(datasets, "score"), _stacked(datasets, "sign")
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


def _scored_estimate(datasets: Sequence[xr.Dataset], signed_scores: Floats, residual_df: float) -> Estimate:
    """The one that the score names, or else the score itself, as an estimate with an error of 1."""
    attrs = datasets[0]["score"].attrs
    if (name := attrs.get("estimate")) and datasets[0][name].dims == ("feature",):
        return _rubin(datasets, name, residual_df)
    return rubin(signed_scores, np.ones_like(signed_scores), attrs.get("df", np.inf))


def shortfalls(pooled: xr.Dataset, each: Sequence[xr.Dataset]) -> Iterator[str]:
    """Of the estimates with limits: those that could not be pooled."""
    estimates = [str(name) for name in pooled.data_vars if f"{name}_lower" in pooled.variables]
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
    dims = [dim for dim in datasets[0].indexes if "term" in str(dim) and all(dim in each.indexes for each in datasets)]
    common = {
        dim: reduce(partial(pd.Index.intersection, sort=False), (each.indexes[dim] for each in datasets))
        for dim in dims
    }
    return [each.isel({dim: each.indexes[dim].isin(terms) for dim, terms in common.items()}) for each in datasets]


def _pooled_dataset(datasets: Sequence[xr.Dataset], residual_df: float) -> xr.Dataset:
    first = datasets[0]
    shared = {dim for dim in first.dims if all(dim in each.dims and each[dim].equals(first[dim]) for each in datasets)}
    shared -= {dim for dim in first.dims if PER_FIT in first[dim].attrs}
    pooled: dict[str, xr.Variable] = {}
    for name, own in first.variables.items():
        each = [dataset.variables[name] for dataset in datasets if name in dataset.variables]
        is_common = len(each) == len(datasets) and shared.issuperset(dim for other in each for dim in other.dims)
        if is_common and CHAIN in own.dims:
            chains = np.concatenate([other.values for other in each], axis=own.dims.index(CHAIN))
            pooled[str(name)] = xr.Variable(own.dims, np.arange(len(chains)) if name == CHAIN else chains, own.attrs)
        elif is_common and not _are_other_labels(name, each):
            pooled[str(name)] = xr.Variable(own.dims, _combined(str(name), each), own.attrs)
        elif CHAIN not in own.dims:
            pooled[str(name)] = _unpooled(own)
    for name, own in list(pooled.items()):
        if CHAIN not in own.dims and UNPOOLED not in own.attrs:
            for part, values in _uncertainty(datasets, name, residual_df).items():
                pooled[part] = pooled[part].copy(data=values)
                pooled[part].attrs.pop("df", None)
    pooled = _with_ratios({name: own for name, own in pooled.items() if not _is_lone_limit(name, pooled)})
    coords = {name: own for name, own in pooled.items() if name in first.coords}
    return xr.Dataset({name: own for name, own in pooled.items() if name not in coords}, coords, first.attrs)


def _unpooled(own: xr.Variable) -> xr.Variable:
    whose = "the first imputation's"
    meaning = {"long_name": f"{own.attrs['long_name']} ({whose})"} if "long_name" in own.attrs else {}
    return xr.Variable(own.dims, own.values, {**own.attrs, **meaning, UNPOOLED: whose})


def _are_other_labels(name: Hashable, each: Sequence[xr.Variable]) -> bool:
    """Text and whole numbers, such as the set that tuning chose, have no mean."""
    is_label = each[0].dtype.kind in "iuOU" and name not in ("sign", "n_obs")
    return is_label and not all(np.array_equal(other.values, each[0].values) for other in each)


def _is_lone_limit(name: str, variables: Mapping[str, xr.Variable]) -> bool:
    """Without their estimate, limits cannot be widened, and their mean would be too narrow."""
    return name.endswith(("_lower", "_upper")) and name.rpartition("_")[0] not in variables


def _with_ratios(pooled: dict[str, xr.Variable]) -> dict[str, xr.Variable]:
    """A variable with the attribute `exp_of` follows the estimate that it names, and so do its limits."""
    return pooled | {
        name + suffix: pooled[name + suffix].copy(data=np.exp(pooled[own.attrs["exp_of"] + suffix].values))
        for name, own in pooled.items()
        for suffix in ("", "_lower", "_upper")
        if "exp_of" in own.attrs and name + suffix in pooled
    }


def _combined(name: str, variables: Sequence[xr.Variable]) -> np.ndarray:
    values = [own.values for own in variables]
    first = values[0]
    if first.dtype.kind not in "biuf" or all(np.array_equal(each, first) for each in values):
        return first
    if first.dtype.kind == "b":  # a verdict on the whole fit, such as `converged`, must hold in every imputation
        return np.mean(values, axis=0) > 0.5 if first.ndim else np.array(np.all(values))
    if name == "rhat" or name.endswith("_mcse"):
        return np.max(values, axis=0)
    if name.startswith("ess_"):
        return np.min(values, axis=0)
    if constraints := variables[0].attrs.get("constraints"):
        return pooled_wald_p(np.array(values), constraints)
    # The median of p-values is nearer to a valid test than their mean (Eekhout and others, 2017).
    if "p" in name.split("_"):
        is_untested = np.isnan(values).all(axis=0)
        return np.where(is_untested, np.nan, np.nanmedian(np.where(is_untested, 0, values), axis=0))
    return np.asarray(np.mean(values, axis=0))


def _uncertainty(datasets: Sequence[xr.Dataset], name: str, residual_df: float) -> Mapping[str, Floats]:
    has = {suffix for suffix in UNCERTAINTIES if all(name + suffix in dataset.variables for dataset in datasets)}
    parts = {}
    if "_se" in has:
        estimate = _rubin(datasets, name, residual_df)
        parts = {suffix: getattr(estimate, suffix[1:]) for suffix in has - {"_sd"}}
    elif has - {"_p"}:
        values = _stacked(datasets, name)
        mean, between = values.mean(axis=0), between_variance(values)
        if "_sd" in has:
            parts["_sd"] = np.sqrt(np.mean(_stacked(datasets, f"{name}_sd") ** 2, axis=0) + between)
        # Each side is widened on its own, and no further than a mixture of the imputations' laws could reach.
        for suffix, side, furthest in (("_lower", -1, np.min), ("_upper", 1, np.max)):
            if suffix in has:
                limits = _stacked(datasets, name + suffix)
                reach = np.sqrt(np.mean((limits - values) ** 2, axis=0) + Z_95**2 * between)
                parts[suffix] = mean + side * np.minimum(reach, side * (furthest(limits, axis=0) - mean))
    return {name + suffix: np.asarray(values) for suffix, values in parts.items()}


def _rubin(datasets: Sequence[xr.Dataset], name: str, residual_df: float) -> Estimate:
    values, errors = _stacked(datasets, name), _stacked(datasets, f"{name}_se")
    df = min(each.variables[f"{name}_se"].attrs.get("df", np.inf) for each in datasets)
    return rubin(values, errors, df if np.isfinite(df) else residual_df)
