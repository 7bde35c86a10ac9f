"""The tables of the three methods for a paper."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import FAMILIES, labels_of
from mixfw.plugin.tables import EstimateRow, EstimateTable, mixture_table, rows_over, value_at
from mixfw_wqs.options import BwqsOptions, LwqsOptions, WqsOptions


def wqs_table(options: WqsOptions, result: xr.Dataset) -> EstimateTable:
    """The slope of each index, after their total if there are two."""
    per, scale = f"Per {options.step_name}", FAMILIES[result.attrs["family"]].scale
    rows = rows_over(result, "beta", per, scale, direction="{} index")
    if options.direction == "both":
        rows = rows_over(result, "beta_total", f"{per}, both indices", scale) + rows
    estimated = [row for row in rows if not np.isnan(value_at(result, row.variable, row.at))]
    return mixture_table(estimated, " ".join(_about_slopes(options, result)))


def _about_slopes(options: WqsOptions, result: xr.Dataset) -> Iterator[str]:
    label = labels_of(result)
    if options.modifier:
        yield f"The slope is that where {label(options.modifier)} is 0 or at its first level."
    if options.stratify:
        yield f"The strata are the levels of {label(options.stratify)}."
    if options.zeros:
        yield "Estimates are for the count part of a zero-inflated model."
    if options.permutations:
        yield "The same rows gave the weights, so the slope is inflated. Its p-value is one-sided, by permutation."


def bwqs_table(options: BwqsOptions, result: xr.Dataset) -> EstimateTable:
    """The slope of the index."""
    rows = rows_over(result, "beta", f"Per {options.step_name} of the index", result["joint"].attrs["scale"])
    if options.direction == "either":
        return mixture_table(rows)
    return mixture_table(
        rows, f"The prior holds the slope {options.direction}, so its interval cannot cover no effect."
    )


def lag_table(options: LwqsOptions, result: xr.Dataset) -> EstimateTable:
    """The lag effect at each time."""
    time = labels_of(result)(options.time)
    rows = [EstimateRow(f"{own:g}", "lag_effect", {"time": own}) for own in result.indexes["time"].tolist()]
    note = (
        f"Estimates are the rise in the {options.direction} index, in {options.step_name}s, per standard deviation of "
        "the outcome. Intervals and p-values are pointwise. Counts are of rows, one for each subject and time."
    )
    return EstimateTable("lag", f"The index, at each {time},", rows, note, time)
