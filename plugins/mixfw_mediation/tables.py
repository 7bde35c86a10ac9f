"""The table of a mediation, for a paper."""

import xarray as xr

from mixfw.plugin import labels_of
from mixfw.plugin.family import ratio_name
from mixfw.plugin.tables import EstimateRow, EstimateTable
from mixfw_mediation.results import PARTS
from mixfw_mediation.text import ASSUMPTIONS


def split_table(result: xr.Dataset, mediator: str, step: str) -> EstimateTable:
    """The three effects of all the features together, and then of each."""
    rows = [EstimateRow(label, name, heading="All features together") for name, (label, _) in PARTS.items()]
    for feature in result["feature"].values.tolist():
        rows += [
            EstimateRow(label, f"feature_{name}", {"feature": feature}, feature) for name, (label, _) in PARTS.items()
        ]
    share, lower, upper = (float(result[f"share_mediated{side}"]) for side in ("", "_lower", "_upper"))
    note = f"Estimates are per {step}. A single feature's are given the others."
    if ratio_name(result["total"].attrs["scale"]):
        note += " Ratios are marginal, and so may lie nearer to 1 than those of a regression."
    if 0 <= share <= 1 and lower < upper:
        note += f" Of all features' effect, {share:.0%} ({lower:z.0%} to {upper:z.0%}) is mediated."
    return EstimateTable(
        "split", f"The features, through {labels_of(result)(mediator)},", rows, f"{note} {ASSUMPTIONS}", "Effect"
    )
