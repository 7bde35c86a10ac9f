"""The main results in words. Log ratios are also given as ratios."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import OUTCOME_SCALE, interval_text
from mixfw_qgcomp.options import QgcompOptions


def scale_of(result: xr.Dataset, name: str) -> str:
    """The scale of a variable, once one part has been selected."""
    attrs = result[name].attrs
    in_zero_part = "zero_scale" in attrs and result["part"].values.tolist() == "zero"
    return attrs["zero_scale" if in_zero_part else "scale"]


def pieces(result: xr.Dataset, name: str, *besides: str) -> Iterator[tuple[str, xr.Dataset]]:
    """The result at each label of the variable's dimensions, other than `besides`, with a few words for it."""
    wording = {"category": "category {}", "part": "{} part", "power": "level^{}", "direction": "{} signs"}
    dims = [str(dim) for dim in result[name].dims if dim not in besides]
    for place in np.ndindex(*(result.sizes[dim] for dim in dims)):
        piece = result.isel(dict(zip(dims, place, strict=True)))
        yield ", ".join(wording.get(dim, "{}").format(piece[dim].item()) for dim in dims), piece


def findings(options: QgcompOptions, result: xr.Dataset) -> Iterator[str]:
    raising = f"Raising every feature by one {options.step}"
    if options.degree > 1:
        yield f"The marginal curve has the coefficients {_each(result, 'psi')}."
    elif result["psi"].ndim:
        against = ", each against the first category" if "category" in result.dims else ""
        yield f"{raising} gives {_each(result, 'psi')}{against}."
    else:
        verb = "changes the outcome by psi =" if result["psi"].attrs["scale"] == OUTCOME_SCALE else "gives the"
        estimand = "" if "psi_ratio" not in result else f" {result['psi'].attrs['estimand']}"
        of_counts = " in the count part" if options.zeros and not options.marginal else ""
        log = f"; psi, its log, is {interval_text(result, 'psi')}" if estimand else ""
        yield f"{raising} {verb}{estimand} {_worded(result, 'psi')}{of_counts}{log}, p = {_p(result, 'psi')}."
    if "psi_zero_p" in result:
        equal = f", and that they are equal p = {_p(result, 'psi_equal')}" if "psi_equal_p" in result else ""
        yield f"The test that all are null has p = {_p(result, 'psi_zero')}{equal}."
    if options.modifier:
        yield (
            f"By {options.modifier}: {_each(result, 'stratum_psi')}. "
            f"The test of no modification has p = {_p(result, 'interaction_zero')}."
        )
    if options.split is not None:
        yield f"Partial effects, with each feature's sign chosen in the training rows: {_each(result, 'split_psi')}."


def _each(result: xr.Dataset, name: str) -> str:
    return "; ".join(f"{_worded(piece, name)} for {label}" for label, piece in pieces(result, name))


def _worded(result: xr.Dataset, name: str) -> str:
    if np.isnan(result[name]):
        return "no feature in some imputation" if "imputation" in result.dims else "no feature"
    if f"{name}_ratio" not in result:
        return interval_text(result, name)
    return f"{scale_of(result, name).removeprefix('log ')} {interval_text(result, f'{name}_ratio')}"


def _p(result: xr.Dataset, name: str) -> str:
    return f"{float(result[f'{name}_p']):.2g}"
