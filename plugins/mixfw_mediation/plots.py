"""The figure of a mediation."""

from collections.abc import Iterator

import xarray as xr

from mixfw.plugin import Plot
from mixfw.plugin.family import ratio_name
from mixfw.plugin.figures import ForestRow, forest, strongest
from mixfw_mediation.results import PARTS

MOST_FEATURES = 14


def all_plots(result: xr.Dataset, step: str) -> Iterator[Plot]:
    """The three effects of all the features together, and of each."""
    top, ratio = strongest(result, MOST_FEATURES), ratio_name(result["total"].attrs["scale"])

    def rows_of(heading: str, own: xr.Dataset, prefix: str) -> Iterator[ForestRow]:
        yield ForestRow(heading, is_heading=True)
        for name, (label, _) in PARTS.items():
            shown = prefix + name + ("_ratio" if ratio else "")
            value, lower, upper = (float(own[shown + end]) for end in ("", "_lower", "_upper"))
            yield ForestRow(label, (value, lower, upper))

    rows = list(rows_of("All together", result, ""))
    for place, feature in enumerate(top["feature"].values.tolist()):
        rows += rows_of(feature, top.isel(feature=place), "feature_")
    figure = forest(rows, f"{(ratio or 'change in the outcome').capitalize()} per {step} (95% CI)", bool(ratio))
    caption = f"The effect of one {step} more, and its parts beside and through the mediator, with 95% intervals."
    shown = f" Shown are the {MOST_FEATURES} strongest features." if result.sizes["feature"] > MOST_FEATURES else ""
    yield Plot("effects", figure, caption + shown)
