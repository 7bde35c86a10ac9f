"""The baselines' figures."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import OUTCOME_SCALE, Plot, feature_panels, figures
from mixfw.plugin.figures import COLOURS, GREY, INK, draw_intervals, draw_line, strongest


def forests(result: xr.Dataset) -> Iterator[Plot]:
    """The effects of `single`, per unit and per standard deviation. A multinomial outcome has a figure per category."""
    shown, scale = strongest(result).dropna("feature", subset=["score"]), result["effect"].attrs["scale"]
    what = "Change in the outcome" if scale == OUTCOME_SCALE else scale.capitalize()
    count, total = shown.sizes["feature"], result.sizes["feature"]
    caption = (
        "Each feature's effect in a regression without the other features, with 95% intervals, strongest first. "
        "Per standard deviation, features in different units can be compared."
        + (f" {count} of the {total} features are shown." if count < total else "")
    )
    for category in result["category"].values if "category" in result.dims else [None]:
        piece = shown if category is None else shown.sel(category=category)
        standardised = piece[["effect", "effect_lower", "effect_upper"]] * piece["spread"]
        figure, (per_unit, per_spread) = feature_panels(piece["feature"], panels=2)
        draw_intervals(per_unit, piece, "effect")
        draw_intervals(per_spread, standardised, "effect", color=COLOURS[2])
        per_unit.set_xlabel(f"{what} per unit")
        per_spread.set_xlabel(f"{what} per standard deviation")
        if category is not None:
            per_unit.set_title(f"Category {category} against the first", loc="left")
        yield Plot("forest" if category is None else f"forest_{category}", figure, caption)


def path_plot(result: xr.Dataset) -> Plot:
    """The elastic net's coefficients along the penalties, above any cross-validated deviance."""
    result = result.dropna("step", subset=["path_penalty"])
    validated, position = "path_deviance" in result, np.log10(result["path_penalty"].values)
    figure = figures.new_figure(3.2 + 1.6 * validated)
    panels = figure.subplots(1 + validated, sharex=True, squeeze=False, height_ratios=[2, 1][: 1 + validated])[:, 0]
    if "path_effect" in result:
        caption = "The features' coefficients as the penalty falls. The strongest of those kept are named."
        paths, names = (result["path_effect"] * result["spread"]).T, result["feature"].values
        panels[0].plot(position, paths.T, color=GREY, linewidth=0.6)
        for name, path in zip(names, paths.values, strict=True):
            figures.record(panels[0], "line", name, x=position, y=path)
        named = strongest(result, min(len(COLOURS), int((result["score"] > 0).sum())))["feature"].values
        for name, colour in zip(named, COLOURS, strict=False):
            panels[0].plot(position, paths.sel(feature=name), color=colour, label=name)
        panels[0].set_ylabel("Effect per standard deviation")
        if named.size:
            figure.legend(loc="outside right upper")
    else:
        caption = "The number of features kept as the penalty falls."
        draw_line(panels[0], position, result["path_size"], color=COLOURS[0])
        panels[0].set_ylabel("Features kept")
    if validated:
        caption += " Below is the cross-validated deviance, within one standard error."
        mean, error = result["path_deviance"], result["path_deviance_mcse"]
        limits = result.assign(path_deviance_lower=mean - error, path_deviance_upper=mean + error)
        figures.draw_band(panels[1], position, limits, "path_deviance", color=INK)
        panels[1].set_ylabel("Held-out deviance")
    for axes in panels:
        figures.draw_reference(axes, x=np.log10(float(result["penalty"])), color=INK, linestyle="--")
    panels[-1].set_xlabel("log10 of the penalty")
    panels[-1].invert_xaxis()
    return Plot("path", figure, f"{caption} The dashed line marks the penalty used.")
