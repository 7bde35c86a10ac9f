"""The figure of a mediation."""

from collections.abc import Iterator

import xarray as xr

from mixfw.plugin import OUTCOME_SCALE, Plot
from mixfw.plugin.figures import COLOURS, MOST_FEATURES_SHOWN, draw_intervals, feature_panels, strongest
from mixfw_mediation.results import PARTS


def all_plots(result: xr.Dataset) -> Iterator[Plot]:
    """The three effects side by side, for all the features together and for each."""
    top, scale = strongest(result), result["total"].attrs["scale"]
    figure, panels = feature_panels(["All together", *top["feature"].values], len(PARTS))
    for axes, (name, (label, _)) in zip(panels, PARTS.items(), strict=True):
        draw_intervals(axes, result, name, color=COLOURS[1])
        draw_intervals(axes, top, f"feature_{name}", shift=1)
        axes.set_xlabel(label if scale == OUTCOME_SCALE else f"{label}\n({scale})")
    for axes in panels[1:]:
        axes.sharex(panels[0])
    panels[0].autoscale(axis="x")
    shown = f" Shown are the {MOST_FEATURES_SHOWN} strongest features." * (
        result.sizes["feature"] > MOST_FEATURES_SHOWN
    )
    caption = "The effect of one quantile more, and its parts beside and through the mediator, with 95% intervals."
    yield Plot("effects", figure, caption + shown)
