"""The table of the discoveries' effects, for a paper."""

from collections.abc import Iterator

import xarray as xr

from mixfw.plugin.tables import EstimateRow, EstimateTable
from mixfw_mlcov.results import OF_LEVEL
from mixfw_mlcov.text import levels_of

SCALE = "log parameter"
NOTE = (
    "Estimates come from one joint fit. An exponent is that of a power model centred at the median. Intervals and "
    "p-values allow for neither the selection nor the shrinkage."
)
OF_SETS = "The members of a set are alternatives, each fitted without the rest of its set."


def effects_table(result: xr.Dataset) -> EstimateTable:
    """A row for each discovered amount, and for each level of a discovered factor but its first."""
    signal = result["signal"].to_series()
    found = signal[signal > 0].sort_values(kind="stable").index
    rows = [row for name in found for row in _rows(result.sel(feature=name))]
    has_sets = len(found) > result["selected"].sum()
    return EstimateTable(
        "effects", "The selected covariates", rows, f"{NOTE} {OF_SETS}" if has_sets else NOTE, "Covariate"
    )


def _rows(own: xr.Dataset) -> Iterator[EstimateRow]:
    name, form = own["feature"].item(), own["effect_form"].item()
    label = name if own["selected"] else f"{name} (one of a set)"
    if form != OF_LEVEL:
        yield EstimateRow(f"{label}, {form}", "effect", {"feature": name}, scale=SCALE)
        return
    reference, *levels = levels_of(own)[name]
    for level in levels:
        if (term := f"{name}[{level}]") in own["term"]:
            yield EstimateRow(f"{label}, {level} against {reference}", "term_effect", {"term": term}, scale=SCALE)
