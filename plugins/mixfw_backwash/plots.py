"""The methods' figures."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from mixfw.plugin import Plot, feature_panels, labels_of, panel_grid
from mixfw.plugin.figures import COLOURS, GREY, draw_intervals, draw_line, draw_points, new_figure, record, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_EFFECTS = 25
MOST_COMPONENTS = 30
MOST_FACTORS = 8
FACTORS_IN_A_ROW = 4
MANY_POINTS = 2000
CURVE_POINTS = 401
CURVE_REACH = 3
"""Standard deviations of the effects that are not zero."""
JITTER = 0.15


def all_plots(result: xr.Dataset, se_power: float) -> Iterator[Plot]:
    """The effects, their shrinkage and prior, and the residuals' components. A fit with factors gets two more."""
    tested = result.isel(feature=result["tested"].values)
    yield _effects(strongest(tested, MOST_EFFECTS))
    yield _shrinkage(tested)
    yield _prior(result, f"effect / se^{se_power:g}" if se_power else "effect")
    yield _shares(result)
    if result.sizes["factor"]:
        yield _adjustment(tested)
        yield _confounders(result)


def _effects(result: xr.Dataset) -> Plot:
    result = result.sortby("effect", ascending=False)
    figure, (axes,) = feature_panels(result["feature"])
    draw_intervals(axes, result, "effect")
    axes.set_xlabel("Effect on the feature, with 95% interval")
    return Plot("effects", figure, f"The posterior effects on the {result.sizes['feature']} highest-scoring features.")


def _draw_features(axes: "Axes", result: xr.Dataset, x: str, y: str) -> None:
    """A point for each feature, beside the line of equality."""
    selected = result["selected"].values
    style: dict[str, Any] = {"s": 3 if len(selected) > MANY_POINTS else 12, "alpha": 0.7, "linewidths": 0}
    for label, colour, shown in (("not selected", GREY, ~selected), ("selected", COLOURS[1], selected)):
        draw_points(axes, result[x][shown], result[y][shown], color=colour, label=label, rasterized=True, **style)
    axes.axline((0, 0), slope=1, color="black", linewidth=0.6, zorder=0)


def _shrinkage(result: xr.Dataset) -> Plot:
    figure = new_figure(3.4)
    raw, adjusted = figure.subplots(1, 2, sharey=True)
    _draw_features(raw, result, "ols", "effect")
    _draw_features(adjusted, result, "adjusted", "effect")
    raw.set(xlabel="Least-squares estimate", ylabel="Posterior effect")
    adjusted.set(xlabel="Estimate less the confounding")
    adjusted.legend(loc="upper left")
    caption = "Each feature's effect against its estimate, before and after the confounding is taken out."
    return Plot("shrinkage", figure, caption)


def _adjustment(result: xr.Dataset) -> Plot:
    figure = new_figure(3.4)
    axes = figure.subplots()
    _draw_features(axes, result, "lfdr_no_factors", "lfdr")
    axes.set(xlabel="lfdr without hidden factors", ylabel="lfdr", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(loc="outside right center")
    caption = "Local false discovery rates with and without the factors. Points below the line gained evidence by them."
    return Plot("adjustment", figure, caption)


def _prior(result: xr.Dataset, quantity: str) -> Plot:
    result = result[["grid", "prior_weight"]].sortby("grid")
    sds, weights = np.sqrt(result["grid"].values), result["prior_weight"].values
    figure = new_figure(3.2)
    bars, curve = figure.subplots(1, 2, width_ratios=(3, 2))
    places = np.arange(len(sds))
    record(bars, "bar", x=places, y=0, y_end=weights)
    bars.bar(places, weights, color=np.where(sds == 0, GREY, COLOURS[0]))
    every = 1 + len(sds) // MOST_COMPONENTS
    bars.set_xticks(places[::every], [f"{sd:.3g}" for sd in sds[::every]], rotation=90)
    bars.set(xlabel=f"Standard deviation of the {quantity}", ylabel="Prior weight")

    null, sds, weights = weights[0], sds[1:], weights[1:]
    reach = CURVE_REACH * np.sqrt(np.average(sds**2, weights=weights if weights.any() else None))
    at = np.linspace(-reach, reach, CURVE_POINTS)
    draw_line(curve, at, np.exp(-((at[:, None] / sds) ** 2) / 2) @ (weights / sds) / np.sqrt(2 * np.pi))
    curve.set(xlabel=quantity.capitalize(), ylabel="Prior density away from zero", ylim=(0, None))
    return Plot("prior", figure, f"The estimated prior. The density leaves out the {null:.1%} that are exactly zero.")


def _shares(result: xr.Dataset) -> Plot:
    count = int(result["n_factors"])
    shown = result.isel(principal_component=slice(max(MOST_COMPONENTS, 2 * count)))
    places = shown["principal_component"].values
    figure = new_figure(3)
    axes = figure.subplots()
    record(axes, "bar", x=places, y=0, y_end=100 * shown["variance_share"])
    axes.bar(places, 100 * shown["variance_share"], color=np.where(places <= count, COLOURS[0], GREY))
    if "permuted_share" in shown:
        draw_line(axes, places, 100 * shown["permuted_share"], color=COLOURS[1], marker=".", label="after permutation")
        axes.legend()
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Principal component of the residuals", ylabel="Share of the variance (%)")
    return Plot("factors", figure, f"The residuals' principal components, with the {count} taken as factors in blue.")


def _confounders(result: xr.Dataset) -> Plot:
    outcome = result["outcome_value"]
    name, levels = labels_of(result)(outcome.attrs["column"]), json.loads(outcome.attrs["levels"])
    factors = result["factor"].values[:MOST_FACTORS]
    at = outcome.values + (np.linspace(-JITTER, JITTER, outcome.size) if levels else 0)
    figure, panels = panel_grid(len(factors), FACTORS_IN_A_ROW, 2.2)
    for axes, factor in zip(panels, factors, strict=True):
        draw_points(axes, at, result["confounders"].sel(factor=factor), s=10, alpha=0.7, linewidths=0, rasterized=True)
        axes.set(xlabel=name, title=f"Factor {factor}")
        if levels:
            axes.set_xticks((0, 1), levels)
    which = "The" if len(factors) == result.sizes["factor"] else f"The first {len(factors)}"
    caption = f"{which} hidden factors against the outcome, a point for each row. A trend is confounding."
    return Plot("confounders", figure, caption, row_level=True)
