"""The figures that readers expect of any omics analysis. Each takes a result over the tested features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from mixfw.numerics.wald import SMALLEST_P
from mixfw.plugin import Plot, feature_panels, panel_grid
from mixfw.plugin.figures import (
    COLOURS,
    GREY,
    MARKERS,
    draw_histogram,
    draw_intervals,
    draw_points,
    draw_reference,
    strongest,
)
from mixfw_backwash.shared_results import MOST_VARIABLE, outcome_coding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_EFFECTS = 25
MOST_LEVELS = 6
PANELS_IN_A_ROW = 3
MANY_POINTS = 2000
NAMED_POINTS = 8
NAME_HEIGHT = 0.055
"""As a share of the panel's height."""
P_BINS = 20


def contrasts_of(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """The first few levels' results, by a title such as `high against none`. A single contrast has no title."""
    if "category" not in result.dims:
        return {"": result}
    reference, levels = outcome_coding(result)[1][0], result["category"].values[:MOST_LEVELS]
    return {f"{level} against {reference}": result.isel(category=at) for at, level in enumerate(levels)}


def draw_features(axes: "Axes", result: xr.Dataset, x: xr.DataArray, y: xr.DataArray) -> None:
    """A point for each feature, coloured by whether it was selected."""
    selected = result["selected"].values
    style: dict[str, Any] = {"s": 4 if len(selected) > MANY_POINTS else 12, "alpha": 0.7, "linewidths": 0}
    for label, colour, shown in (("not selected", GREY, ~selected), ("selected", COLOURS[1], selected)):
        draw_points(axes, x.values[shown], y.values[shown], color=colour, label=label, rasterized=True, **style)


def strongest_effects(result: xr.Dataset, kind: str) -> Plot:
    """The effects on the highest-scoring features, with their intervals. `kind` describes them in the caption."""
    contrasts = contrasts_of(strongest(result, MOST_EFFECTS))
    first = next(iter(contrasts.values()))
    order = np.argsort(-first["effect"].values, kind="stable")
    figure, panels = feature_panels(first["feature"][order], len(contrasts))
    for axes, (title, own) in zip(panels, contrasts.items(), strict=True):
        if axes is not panels[0]:
            axes.sharex(panels[0])
        draw_intervals(axes, own.isel(feature=order), "effect")
        axes.set(title=title, xlabel="Effect (95% interval)")
    return Plot("effects", figure, f"The {kind} effects on the {len(order)} highest-scoring features.")


def standard_plots(result: xr.Dataset, estimate: str, unadjusted_p: str | None = None) -> Iterator[Plot]:
    """The volcano plot, the MA plot, the p-values and the samples. `estimate` names one that has p-values."""
    contrasts = contrasts_of(result)
    yield _volcano(contrasts, estimate)
    yield _means_and_differences(contrasts, estimate)
    yield _p_values(contrasts, f"{estimate}_p", unadjusted_p)
    yield _samples(result)


def _volcano(contrasts: dict[str, xr.Dataset], estimate: str) -> Plot:
    figure, panels = panel_grid(len(contrasts), PANELS_IN_A_ROW, 3.4, sharex=True, sharey=True)
    heights = [-xr.ufuncs.log10(own[f"{estimate}_p"].clip(SMALLEST_P)) for own in contrasts.values()]
    spacing = NAME_HEIGHT * max(float(height.max()) for height in heights)
    for axes, (title, own), height in zip(panels, contrasts.items(), heights, strict=True):
        draw_features(axes, own, own[estimate], height)
        _name_highest(axes, own, own[estimate], height, spacing)
        axes.set(title=title, xlabel=own[estimate].attrs["label"], ylabel="-log10 p")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2)
    any_level = " A feature is selected for a difference at any level." if len(contrasts) > 1 else ""
    return Plot("volcano", figure, "Volcano plot: each feature's evidence against its estimated change." + any_level)


def _name_highest(axes: "Axes", result: xr.Dataset, x: xr.DataArray, y: xr.DataArray, spacing: float) -> None:
    """Name a few selected features, but none within `spacing` of the last name on its side."""
    last = {True: np.inf, False: np.inf}
    for at in np.argsort(-y.values)[:NAMED_POINTS]:
        is_right, point = bool(x.values[at] > 0), (x.values[at], y.values[at])
        if result["selected"].values[at] and point[1] < last[is_right] - spacing:
            last[is_right] = point[1]
            inward: dict[str, Any] = {"xytext": (-4 if is_right else 4, 0), "ha": "right" if is_right else "left"}
            name = str(result["feature"].values[at])
            axes.annotate(name, point, textcoords="offset points", va="center", size=7, in_layout=False, **inward)


def _means_and_differences(contrasts: dict[str, xr.Dataset], estimate: str) -> Plot:
    figure, panels = panel_grid(len(contrasts), PANELS_IN_A_ROW, 3, sharey=True)
    for axes, (title, own) in zip(panels, contrasts.items(), strict=True):
        draw_features(axes, own, own["mean_level"], own[estimate])
        draw_reference(axes, y=0, color="black")
        axes.set(title=title, xlabel="Mean of the feature", ylabel=own[estimate].attrs["label"])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2)
    caption = "MA plot: each feature's change against its mean. A cloud that leaves zero shows poor normalisation."
    return Plot("ma", figure, caption)


def _p_values(contrasts: dict[str, xr.Dataset], name: str, unadjusted: str | None) -> Plot:
    figure, panels = panel_grid(len(contrasts), PANELS_IN_A_ROW, 2.6, sharey=True)
    for axes, (title, own) in zip(panels, contrasts.items(), strict=True):
        counts, edges = np.histogram(own[name], P_BINS, (0, 1))
        draw_histogram(axes, counts, edges, fill=True, color=COLOURS[0], label="as tested")
        if unadjusted:
            before = np.histogram(own[unadjusted], edges)[0]
            draw_histogram(axes, before, edges, color=COLOURS[1], linewidth=1.3, label="without hidden factors")
            axes.legend()
        draw_reference(axes, y=counts.mean(), linestyle="--", color="black")
        axes.set(title=title, xlabel="p-value", ylabel="Features", xlim=(0, 1))
    caption = "The p-values. Those of features without an effect lie flat, and effects add a peak near zero."
    return Plot("p_values", figure, caption)


def _samples(result: xr.Dataset) -> Plot:
    views = [when for when in ("before", "after") if f"samples_{when}" in result]
    (name, levels), outcome = outcome_coding(result), result["outcome_value"].values
    figure, panels = panel_grid(len(views), len(views), 3.2)
    for axes, when in zip(panels, views, strict=True):
        (x, y), shares = result[f"samples_{when}"].values.T, result[f"samples_{when}_share"].values
        if not levels:
            points = draw_points(axes, x, y, outcome, s=18)
        for code, level in enumerate(levels):
            style = {"color": COLOURS[code % len(COLOURS)], "marker": MARKERS[code % len(MARKERS)]}
            draw_points(axes, x[outcome == code], y[outcome == code], s=18, label=level, **style)
        axes.set(xlabel=f"Component 1 ({shares[0]:.0%})", ylabel=f"Component 2 ({shares[1]:.0%})")
        axes.set_title(f"{when.capitalize()} adjustment" if views[1:] else "")
    if levels:
        figure.legend(*panels[0].get_legend_handles_labels(), title=name, loc="outside right center")
    else:
        figure.colorbar(points, label=name)
    count = min(MOST_VARIABLE, result.sizes["feature"])
    caption = f"The samples on the principal components of the {count} most variable features."
    if views[1:]:
        caption += " Adjustment keeps the outcome's part, so groups that part only after it prove nothing."
    return Plot("samples", figure, caption, row_level=True)
