"""Whether a method's estimates differ between the subgroups of a variant that has `by`."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby

import numpy as np
import xarray as xr

from mixfw.engine.description import Groups
from mixfw.engine.outcomes import stack
from mixfw.engine.pooling import PER_FIT, UNPOOLED
from mixfw.numerics.wald import all_equal_p
from mixfw.plan import Plan
from mixfw.plugin.declarations import estimates_in, is_row_level
from mixfw.plugin.results import variable


def heterogeneity(plan: Plan, runs: Mapping[str, Sequence[Groups]]) -> xr.DataTree:
    """A group `VARIANT/METHOD` that has `x_heterogeneity_p` for each estimate `x` with a standard error.

    `runs` holds, by the path of each variant or subgroup, the groups of each of its outcomes.
    """
    found = {}
    for variant, paths in groupby(plan.variants, lambda path: path.partition("/")[0]):
        results: dict[str, dict[str, list[xr.Dataset]]] = {}
        for path in paths:
            for outcome, groups in zip(plan.variants[path].outcomes, runs[path], strict=True):
                for name in (fit.entry.name for fit in outcome.fits):
                    results.setdefault(name, {}).setdefault(outcome.label, []).append(groups[name].to_dataset())
            is_listed = plan.variants[path].record.listed
        for name, by_outcome in results.items():
            tests = {label: xr.DataTree(tests_of(subgroups)) for label, subgroups in by_outcome.items()}
            if not all(own.is_empty for own in tests.values()):
                found[f"{variant}/{name}"] = stack(tests) if is_listed else next(iter(tests.values()))
    return xr.DataTree.from_dict(found)


def tests_of(subgroups: Sequence[xr.Dataset]) -> xr.Dataset:
    """The tests for one method, from its result in each subgroup. A subgroup without an estimate is left out."""
    fitted = [result for result in subgroups if "error" not in result.attrs]
    declared = [estimates_in(result) for result in fitted]
    tests = {}
    for name in declared[0] if len(fitted) > 1 else ():
        if not all("se" in own.get(name, ()) for own in declared) or not _is_comparable(name, fitted):
            continue
        parts = [_with_error(result, name, own[name]) for result, own in zip(fitted, declared, strict=True)]
        p = all_equal_p(*map(np.array, zip(*parts, strict=True)))
        meaning = f"p-value of the test that {name} is the same in all the subgroups"
        dims = tuple(map(str, fitted[0].variables[name].dims))
        tests[f"{name}_heterogeneity_p"] = variable(dims, p, meaning, label="p for heterogeneity", role="p", tests=name)
    axes = {dim for test in tests.values() for dim in test.dims}
    return xr.Dataset(tests, {dim: fitted[0].variables[dim] for dim in axes})


def _is_comparable(name: Hashable, results: Sequence[xr.Dataset]) -> bool:
    """Whether each of its entries stands for the same quantity in every subgroup."""
    first = results[0]
    own = first.variables[name]
    if is_row_level(first, name) or {PER_FIT, UNPOOLED} & own.attrs.keys():
        return False
    if any(dim not in first.coords or PER_FIT in first.variables[dim].attrs for dim in own.dims):
        return False
    return all(
        other.variables[name].dims == own.dims
        and all(np.array_equal(other.variables[dim], first.variables[dim]) for dim in own.dims)
        for other in results[1:]
    )


def _with_error(result: xr.Dataset, name: str, parts: Mapping[str, str]) -> list[np.ndarray]:
    """An estimate's values, standard errors and degrees of freedom."""
    se = result.variables[parts["se"]]
    df = result.variables[parts["df"]].values if "df" in parts else se.attrs.get("df", np.inf)
    return list(np.broadcast_arrays(result.variables[name].values, se.values, df))
