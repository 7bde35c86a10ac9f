"""The main results in a few sentences."""

from collections.abc import Iterator
from itertools import product

import xarray as xr

from mixfw.plugin import FAMILIES, interval_text, listing
from mixfw.plugin.helpers import chains_text


def of_wqs(result: xr.Dataset, step: str, modifier: str | None, stratify: str | None) -> Iterator[str]:
    target = FAMILIES[result.attrs["family"]].linked_outcome + (" of the count part" if "zero_coef" in result else "")
    for labels, part in parts(result, ("category", "stratum")):
        where = f" where {stratify} is {labels['stratum']}" if stratify else ""
        where = f" where {modifier} is 0 or at its first level" if modifier else where
        of = f" of {labels['category']}" if "category" in labels else ""
        test = " (one-sided, by permutation; the slope itself is inflated)" if "statistic" in result else ""
        yield (
            f"Raising every feature by one {step} changes {target}{of} by {interval_text(part, 'beta_total')}{where}, "
            f"p = {float(part['beta_total_p']):.2g}{test}."
        )
        indices = {labels["direction"]: index for labels, index in parts(part, ("direction",))}
        if len(indices) == 2:
            up, down = (interval_text(index, "beta") for index in indices.values())
            yield f"The positive index has the slope {up}, and the negative index {down}."
        elif "category" in labels:
            yield f"Its index was sought in the {listing(indices)} direction only."
    if result.sizes["direction"] == 1 and "category" not in result.dims:
        yield f"The index was sought in the {result['direction'].item()} direction only."
    if "interaction" in result:
        for labels, part in parts(result, ("direction", "category", "modifier_term"), "interaction"):
            of = f" of {labels['category']}" if "category" in labels else ""
            change = interval_text(part, "interaction")
            yield f"The {labels['direction']} index's slope{of} changes by {change} with {labels['modifier_term']}."


def of_bwqs(result: xr.DataTree, step: str) -> Iterator[str]:
    found = result.to_dataset()
    target = FAMILIES[found.attrs["family"]].linked_outcome
    yield f"Raising every feature by one {step} changes {target} by {interval_text(found, 'beta')}."
    yield f"{chains_text(result)}."


def of_lwqs(result: xr.Dataset, time: str) -> Iterator[str]:
    for side, clear in (("higher", result["lag_effect_lower"] > 0), ("lower", result["lag_effect_upper"] < 0)):
        if clear.any():
            times = listing(f"{value:g}" for value in result["time"].values[clear])
            yield f"The index goes with a {side} outcome at {time} {times} (pointwise 95% intervals)."
    strongest = result.isel(time=abs(result["lag_effect"]).argmax("time"))
    yield (
        f"The lag effect is largest at {time} {strongest['time'].item():g}: the index changes by "
        f"{interval_text(strongest, 'lag_effect')} per standard deviation of the outcome."
    )


def parts(result: xr.Dataset, dims: tuple[str, ...], name: str = "beta") -> Iterator[tuple[dict[str, str], xr.Dataset]]:
    """The result at each combination of labels of those `dims` that it has, where `name` has a value."""
    present = [dim for dim in dims if dim in result[name].dims]
    for combination in product(*(result[dim].values.tolist() for dim in present)):
        labels = dict(zip(present, combination, strict=True))
        if (part := result.sel(labels))[name].notnull().any():
            yield labels, part
