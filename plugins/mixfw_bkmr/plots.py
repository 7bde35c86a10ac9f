"""The method's figures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from mixfw.plugin import COLOURS, GREY, Plot, draw_band, draw_intervals, feature_panels, new_figure, strongest

MOST_CURVES = 8
MOST_TRACE_POINTS = 500


def all_plots(tree: xr.DataTree) -> Iterator[Plot]:
    result = tree.to_dataset()
    yield _pips(strongest(result))
    yield _overall(result)
    yield _curves(strongest(result, MOST_CURVES))
    yield _traces(tree.children["posterior"].to_dataset())


def _pips(result: xr.Dataset) -> Plot:
    figure, (bars, effects) = feature_panels(result["feature"], panels=2)
    bars.barh(range(result.sizes["feature"]), result["pip"], color=np.where(result["selected"], COLOURS[0], GREY))
    if np.isfinite(result["threshold"]):
        bars.axvline(float(result["threshold"]), color="#222222", linestyle="--", linewidth=0.8)
    bars.set(xlim=(0, 1), xlabel="Posterior inclusion probability")
    others = result["others"].values
    for index, (level, shift) in enumerate(zip(others, np.linspace(-0.25, 0.25, len(others)), strict=True)):
        style = {
            "color": COLOURS[index % len(COLOURS)],
            "marker": "osD^v"[index % 5],
            "label": f"{level:g}th",
        }
        draw_intervals(effects, result.sel(others=level), "single", shift, **style)
    effects.set_xlabel("Effect of the feature alone")
    figure.legend(title="Others at", loc="outside right upper")
    return Plot(
        "pips",
        figure,
        "Left: how probably each feature matters; the dashed line is the rule's cut. Right: the change as one "
        "feature moves from its 25th to its 75th percentile, with 95% intervals. Where that depends on the "
        "others' percentile, the features interact.",
    )


def _overall(result: xr.Dataset) -> Plot:
    figure = new_figure(2.6)
    axes = figure.subplots()
    axes.axhline(0, color=GREY, linewidth=0.8)
    draw_band(axes, result["level"], result, "overall", marker="o", markersize=4)
    axes.set(xlabel="Percentile of every feature", ylabel="Change in the outcome")
    return Plot("overall", figure, "All features together against all at their medians, with a 95% band.")


def _curves(result: xr.Dataset) -> Plot:
    count = result.sizes["feature"]
    across = min(count, 4 if count not in (5, 6) else 3)
    down = -(-count // across)
    figure = new_figure(0.4 + 1.9 * down)
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, feature in zip(panels, result["feature"].values, strict=False):
        own = result.sel(feature=feature)
        axes.axhline(0, color=GREY, linewidth=0.8)
        draw_band(axes, own["grid_value"], own, "curve")
        axes.plot(
            own["feature_value"],
            np.zeros(own.sizes["level"]),
            "|",
            color="#333333",
            transform=axes.get_xaxis_transform(),
        )
        axes.set_title(f"{feature} (PIP {float(own['pip']):.2f})")
    for axes in panels[count:]:
        axes.remove()
    figure.supylabel("Change in the outcome", fontsize="medium")
    return Plot(
        "curves",
        figure,
        "The most probable features one at a time, after any transform, with the others at their medians and "
        "95% bands. Ticks mark the middle half of the data.",
    )


def _traces(posterior: xr.Dataset) -> Plot:
    thinned = posterior.thin(draw=-(-posterior.sizes["draw"] // MOST_TRACE_POINTS))
    traces: dict[str, Any] = {
        "Features in": thinned["included"].sum("feature"),
        "log lambda_h": np.log(thinned["lambda_h"]),
        "sigma2": thinned["sigma2"],
    }
    figure = new_figure(2.0)
    for axes, (title, trace) in zip(figure.subplots(1, len(traces)), traces.items(), strict=True):
        axes.plot(thinned["draw"], trace.values.T, linewidth=0.4, alpha=0.7)
        axes.set(title=title, xlabel="Draw")
    return Plot(
        "traces",
        figure,
        "Traces, one colour to a chain. Chains that have converged overlap and do not drift.",
    )
