"""The method's figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from mixfw.plugin import LINK_SCALES, OUTCOME_SCALE, Plot, correlation_map, feature_panels, figures
from mixfw.plugin.family import ratio_name
from mixfw.plugin.figures import COLOURS, INK, SIGN_COLOURS
from mixfw.plugin.results import estimate_text
from mixfw_qgcomp.results import LOG_ODDS_RATIO, LOG_RISK_RATIO, scale_of, slices_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 10
MOST_TICKS = 20
CURVE_AXES = {
    OUTCOME_SCALE: "Mean outcome",
    LOG_ODDS_RATIO: "Log odds",
    LOG_RISK_RATIO: "Log risk",
    LINK_SCALES["poisson"]: "Log mean count",
}
FORESTS = {
    "psi": ("categories", "psi for each category against the first"),
    "stratum_psi": ("strata", "psi with the modifier fixed at each level or quartile"),
    "group_psi": ("groups", "The effect of raising one group's scores by one, given the other features"),
    "split_psi": ("split", "The summed effects of the features that had each sign in the training rows"),
}


def all_plots(result: xr.Dataset, step: str) -> Iterator[Plot]:
    """The weights, the curve, the survival curves, the forest plots and the correlations, as far as each applies."""
    shown = figures.strongest(result)
    for label, piece in slices_of(shown, "weight", "feature"):
        yield _weights(piece, label, result.sizes["feature"], step)
    if "contrast" in result:
        yield _curve(result)
    if "survival" in result:
        yield _survival(result)
    for name in FORESTS:
        if name in result and (name != "psi" or "category" in result.dims):
            yield _forest(result, name)
    if result.sizes["feature"] > 1:
        yield _correlations(result.isel(feature=result["feature"].isin(shown["feature"].values).values))


def _draw_estimates(axes: "Axes", result: xr.Dataset, name: str, what: str, **style: Any) -> None:
    """One to a row, with its numbers beside it. Ratios stand on a log axis."""
    scale, is_ratio = scale_of(result, name), f"{name}_ratio" in result
    shown = f"{name}_ratio" if is_ratio else name
    limits = {shown + end: result[shown + end].values.ravel() for end in ("", "_lower", "_upper")}
    flat = xr.Dataset({key: ("row", values) for key, values in limits.items()})
    figures.draw_intervals(axes, flat, shown, is_ratio=is_ratio, **style)
    figures.draw_numbers(
        axes,
        [estimate_text(value, lower, upper, is_ratio) for value, lower, upper in zip(*limits.values(), strict=True)],
    )
    quantity = ratio_name(scale) if is_ratio else "change in the outcome" if scale == OUTCOME_SCALE else scale
    axes.set_xlabel(f"{str(quantity).capitalize()}{what} (95% CI)")


def _weights(result: xr.Dataset, label: str, features: int, step: str) -> Plot:
    result = result.sortby("effect", ascending=False)
    figure, (bars, effects) = feature_panels(result["feature"], panels=2)
    totals = {1: float(result["psi_positive"]), -1: abs(float(result["psi_negative"]))}
    for row, (weight, unstable) in enumerate(zip(result["weight"].values, result["unstable"].values, strict=True)):
        side = 1 if weight > 0 else -1
        shade = 0.25 + 0.75 * totals[side] / max(totals.values())
        hatching = {"hatch": "////", "edgecolor": "white"} if unstable else {}
        figures.draw_bars(bars, row, weight, color=(SIGN_COLOURS[side], shade), linewidth=0, **hatching)
    figures.draw_reference(bars, x=0)
    bars.set_xlabel(f"Weight\n(effects sum to {0 - totals[-1]:.2g} and {totals[1]:+.2g})")
    bars.set_title(label[:1].upper() + label[1:], loc="left")
    _draw_estimates(effects, result, "effect", f"\nper {step}", color=INK)
    caption = (
        "Weights beside the effects that they come from. In a fit, each side's weights sum to 1 however small its "
        "total, so the weaker side is paler. Hatched weights are unstable through collinearity."
    )
    if result.sizes["feature"] < features:
        caption += f" The {result.sizes['feature']} strongest of the {features:,} features are shown."
    if "imputation" in result.dims:
        caption += " These are means over the imputations, in which a small effect may change sides."
    return Plot("_".join(["weights", *label.split()]), figure, caption)


def _curve(result: xr.Dataset) -> Plot:
    name = "curve" if "curve" in result else "contrast"
    figure, levels = figures.new_figure(2.8), result["level"].values
    parts, scale = list(slices_of(result, name, "level")), result["contrast"].attrs["scale"]
    contrast = "change in the outcome" if scale == OUTCOME_SCALE else scale
    for axes, (label, piece) in zip(figure.subplots(1, len(parts), squeeze=False)[0], parts, strict=True):
        if "band_lower" in result:  # pooling over imputations drops it
            figures.record(axes, "band", "simultaneous", x=levels, y=piece["band_lower"], y_end=piece["band_upper"])
            axes.fill_between(levels, piece["band_lower"], piece["band_upper"], color=COLOURS[0], alpha=0.1, lw=0)
        figures.draw_band(axes, levels, piece, name, marker="" if "level_mean" in piece else "o", markersize=4)
        if "level_mean" in piece:
            figures.draw_points(axes, levels, piece["level_mean"], s=18, color=INK, zorder=3)
        if np.issubdtype(levels.dtype, np.integer) and len(levels) <= MOST_TICKS:
            axes.set_xticks(levels)
        scale = scale_of(piece, "contrast")
        ylabel = CURVE_AXES.get(scale, "Linear predictor") if name == "curve" else contrast.capitalize()
        axes.set(xlabel="Score of every feature", ylabel=ylabel)
        axes.set_title(label.capitalize(), loc="left")
    what = "outcome" if name == "curve" else f"{contrast}, against the lowest level,"
    bands = "pointwise (dark) and simultaneous (pale) 95% bands" if "band_lower" in result else "a pointwise 95% band"
    caption = f"The {what} with every feature at one score, with {bands}."
    dots = " The dots are the mean predictions that the curve smooths." if "level_mean" in result else ""
    return Plot("curve", figure, caption + dots + _unpooled(result[name]))


def _survival(result: xr.Dataset) -> Plot:
    from matplotlib import colormaps

    figure = figures.new_figure(3.2)
    axes = figure.subplots()
    shown = np.linspace(0, result.sizes["level"] - 1, min(result.sizes["level"], MOST_CURVES)).round().astype(int)
    for index, colour in zip(shown, colormaps["viridis"](np.linspace(0, 0.85, len(shown))), strict=True):
        curve = result["survival"].isel(level=index)
        times, label = np.append(0, result["time"]), f"{float(curve['level']):.3g}"
        figures.draw_line(axes, times, np.append(1, curve), drawstyle="steps-post", color=colour, label=label)
    axes.set(xlabel="Time", ylabel="Share without the event")
    figure.legend(title="Score of every\nfeature", loc="outside right center")
    caption = "Survival with every feature at one score, averaged over the rows' covariates."
    return Plot("survival", figure, caption + _unpooled(result["survival"]))


def _unpooled(values: xr.DataArray) -> str:
    return " The imputations differ in their axes, so this shows the first alone." if "unpooled" in values.attrs else ""


def _forest(result: xr.Dataset, name: str) -> Plot:
    """One row for each estimate, and a panel for each part or power, whose scales differ."""
    rows = [str(dim) for dim in result[name].dims if dim not in ("part", "power")]
    panels = list(slices_of(result, name, *rows))
    figure, all_axes = feature_panels([label for label, _ in slices_of(panels[0][1], name)], len(panels))
    for axes, (label, piece) in zip(all_axes, panels, strict=True):
        _draw_estimates(axes, piece, name, "")
        axes.set_title(label.capitalize(), loc="left")
    file_name, caption = FORESTS[name]
    return Plot(file_name, figure, f"{caption}, with 95% intervals.")


def _correlations(result: xr.Dataset) -> Plot:
    result = result.sortby("block")
    names = result["feature"].values.tolist()
    correlation = result["score_correlation"].sel(feature2=names).values
    figure = correlation_map(correlation, names, "Correlation of the scores")
    return Plot("correlations", figure, "Correlations of the scores. The members of a block stand together.")
