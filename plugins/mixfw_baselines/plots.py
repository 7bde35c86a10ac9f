"""The baselines' figures."""

from collections.abc import Iterator

import xarray as xr

from mixfw.plugin import COLOURS, OUTCOME_SCALE, Plot, draw_intervals, feature_panels, strongest

LIMITS = ("effect", "effect_lower", "effect_upper")


def forests(result: xr.Dataset) -> Iterator[Plot]:
    shown = strongest(result).dropna("feature", subset=["score"])
    scale = result["effect"].attrs["scale"]
    what = "Change in the outcome" if scale == OUTCOME_SCALE else scale.capitalize()
    count, total = shown.sizes["feature"], result.sizes["feature"]
    caption = (
        "Each feature's effect in a regression without the other features, with 95% intervals, strongest first. "
        "Per standard deviation, features in different units can be compared."
        + (f" {count} of the {total} features are shown." if count < total else "")
    )
    for category in result["category"].values if "category" in result.dims else [None]:
        piece = shown if category is None else shown.sel(category=category)
        figure, (per_unit, per_spread) = feature_panels(piece["feature"], panels=2)
        draw_intervals(per_unit, piece, "effect")
        draw_intervals(per_spread, piece[list(LIMITS)] * piece["spread"], "effect", color=COLOURS[2])
        per_unit.set_xlabel(f"{what} per unit")
        per_spread.set_xlabel(f"{what} per standard deviation")
        if category is not None:
            per_unit.set_title(f"Category {category} against the first", loc="left")
        yield Plot("forest" if category is None else f"forest_{category}", figure, caption)
