"""The method's figures."""

import numpy as np
import xarray as xr

from mixfw.plugin import SIGN_COLOURS, Plot, feature_panels, interval_text, strongest


def weights(result: xr.Dataset) -> Plot:
    equal_share = 1 / result.sizes["feature"]
    result = strongest(result)
    figure, panels = feature_panels(result["feature"], panels=result.sizes["direction"])
    rows = np.arange(result.sizes["feature"])
    for axes, direction in zip(panels, result["direction"].values, strict=True):
        index = result.sel(direction=direction)
        axes.barh(rows, index["weight"], color=SIGN_COLOURS[1 if direction == "positive" else -1], alpha=0.75)
        axes.hlines(rows, *np.percentile(index["split_weight"], [25, 75], axis=0), color="#222222", linewidth=1)
        axes.axvline(equal_share, color="#222222", linestyle="--", linewidth=0.8)
        axes.set(title=f"{direction.capitalize()} index: slope {interval_text(index, 'beta')}", xlabel="Weight")
    caption = "Mean weights, with the middle half of their values over the splits. The dashed line is an equal share."
    return Plot(
        "weights",
        figure,
        caption if result["supported"] else f"{caption} With no clear effect, they mean nothing.",
    )
