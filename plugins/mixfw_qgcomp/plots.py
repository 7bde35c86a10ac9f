"""The method's figures."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import (
    COLOURS,
    GREY,
    SIGN_COLOURS,
    Plot,
    draw_band,
    draw_intervals,
    feature_panels,
    new_figure,
    strongest,
)


def all_plots(result: xr.Dataset) -> Iterator[Plot]:
    yield _weights(strongest(result))
    yield _curve(result)


def _weights(result: xr.Dataset) -> Plot:
    result = result.sortby("effect", ascending=False)
    figure, (bars, effects) = feature_panels(result["feature"], panels=2)
    totals = {1: float(result["psi_positive"]), -1: -float(result["psi_negative"])}
    for row, (weight, unstable) in enumerate(zip(result["weight"].values, result["unstable"].values, strict=True)):
        side = 1 if weight > 0 else -1
        shade = 0.25 + 0.75 * totals[side] / max(totals.values())
        hatch = "////" if unstable else None
        bars.barh(row, weight, color=(SIGN_COLOURS[side], shade), hatch=hatch, edgecolor="white", linewidth=0)
    bars.axvline(0, color=GREY, linewidth=0.8)
    bars.set_xlabel(f"Weight (the sides sum to {-totals[-1]:.2g} and {totals[1]:+.2g})")
    draw_intervals(effects, result, "effect", color="#333333")
    effects.set_xlabel("Effect of one step, with 95% interval")
    return Plot(
        "weights",
        figure,
        "Weights beside the effects that they come from. Each side's weights sum to 1 however small its "
        "total, so the weaker side is paler. Hatched weights are unstable through collinearity.",
    )


def _curve(result: xr.Dataset) -> Plot:
    figure = new_figure(2.8)
    axes = figure.subplots()
    levels = result["level"].values
    axes.fill_between(levels, result["band_lower"], result["band_upper"], color=COLOURS[0], alpha=0.1, lw=0)
    draw_band(axes, levels, result, "curve", marker="o", markersize=4)
    if np.issubdtype(levels.dtype, np.integer) and len(levels) <= 20:
        axes.set_xticks(levels)
    axes.set(xlabel="Score of every feature", ylabel="Mean outcome")
    return Plot(
        "curve",
        figure,
        "The mean outcome with every feature at one score, with pointwise (dark) and simultaneous (pale) 95% bands.",
    )
