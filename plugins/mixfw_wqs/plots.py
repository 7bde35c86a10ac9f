"""The figures of the three methods."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Plot, feature_panels, figures, interval_text, labels_of, panel_grid
from mixfw.plugin.figures import COLOURS, GREY, INK, SIGN_COLOURS, draw_line, draw_points, draw_reference, record
from mixfw_wqs.options import SIGNS
from mixfw_wqs.results import slices

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 3
MOST_POINTS = 2000
BINS = 40
SHADES = "The dark bars are those of the features that the selection rule found."
PANEL_DIMS = ("category", "stratum", "direction")


def wqs_plots(result: xr.Dataset) -> Iterator[Plot]:
    """The weights and, where the result has them, the fit to all rows, the ROC curve and the permutations."""
    yield from _weights(result)
    if "fitted" in result:
        yield _outcome_by_index(result)
        yield _residuals(result)
    if "roc" in result:
        yield _roc(result)
    if "statistic" in result:
        yield _permutations(result)


def bwqs_plots(result: xr.DataTree) -> Iterator[Plot]:
    """The weights with their intervals, and the slope's draws in each chain."""
    shown = figures.strongest(result.to_dataset())
    figure, (axes,) = feature_panels(shown["feature"])
    rows, lower, upper = np.arange(shown.sizes["feature"]), shown["weight_lower"], shown["weight_upper"]
    _draw_weights(axes, shown, int(shown["sign"][0]))
    _draw_cut(axes, result.to_dataset())
    axes.hlines(rows, lower, upper, color=INK, linewidth=1)
    record(axes, "segment", x=lower, x_end=upper, y=rows, y_end=rows)
    axes.set_title(f"Slope {interval_text(shown, 'beta')}")
    yield Plot("weights", figure, _about_weights(f"Posterior mean weights, with 95% intervals. {SHADES}", shown))

    figure = figures.new_figure(2.6)
    trace, density = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    beta = result.children["posterior"].to_dataset()["beta"].values
    for chain in beta:
        line = draw_line(trace, np.arange(len(chain)), chain, linewidth=0.3, alpha=0.7)
        counts, edges = np.histogram(chain, BINS, (beta.min(), beta.max()))
        density.stairs(counts, edges, orientation="horizontal", color=line.get_color())
        record(density, "step", x=counts, y=edges[:-1], y_end=edges[1:])
    trace.set(xlabel="Draw", ylabel="Slope of the index")
    density.set(xticks=[], xlabel="Density")
    yield Plot("trace", figure, "The slope's draws in each chain. The chains should overlap.", is_diagnostic=True)


def lwqs_plots(result: xr.Dataset, time_column: str) -> Iterator[Plot]:
    """The lag effect beside each time's slope, and the weights over time."""
    result, times, time = result.isel(direction=0), result["time"], labels_of(result)(time_column)
    figure, (lag, slope) = panel_grid(2, 2, 2.6)
    figures.draw_band(lag, times, result, "lag_effect")
    lag.set(xlabel=time, ylabel="Index per sd of the outcome", title="Lag effect")
    slope.vlines(times, result["beta_lower"], result["beta_upper"], color=COLOURS[0], linewidth=1.3)
    record(slope, "segment", x=times, x_end=times, y=result["beta_lower"], y_end=result["beta_upper"])
    draw_points(slope, times, result["beta"], s=14, color=COLOURS[0])
    slope.set(xlabel=time, ylabel="Slope of the index", title="Each time alone")
    for axes in (lag, slope):
        draw_reference(axes, y=0, zorder=0)
    yield Plot("lag_effect", figure, "How the index goes with the outcome over time, with pointwise 95% intervals.")

    figure, (axes,) = panel_grid(1, 1, 2.6)
    weights = figures.strongest(result, len(COLOURS))["weight"].transpose("feature", "time")
    lines = [draw_line(axes, times, own, marker="o", markersize=3, label=own["feature"].item()) for own in weights]
    axes.set(xlabel=time, ylabel="Weight", ylim=(0, None))
    figure.legend(lines, weights["feature"].values.tolist(), loc="outside right center")
    caption = "Mean weights of the strongest features over time. They mean nothing at a time with no clear slope."
    yield Plot("weights", figure, caption)


def _weights(result: xr.Dataset) -> Iterator[Plot]:
    """Bars of the averaged weights and boxes of the splits' weights, with a panel for each index."""
    shown = figures.strongest(result)
    indices = list(slices(shown, PANEL_DIMS))
    per_page = _panels_across(len(indices))
    caption = "The weights in each split. Their spread shows how stable they are, and is no confidence interval."
    for first in range(0, len(indices), per_page):
        page, suffix = indices[first : first + per_page], f"_{first // per_page + 1}" if first else ""
        figure, panels = feature_panels(shown["feature"], len(page))
        for axes, (labels, index) in zip(panels, page, strict=True):
            _draw_weights(axes, index, SIGNS[labels["direction"]])
            _draw_cut(axes, result)
            axes.set_title(f"{_title(labels)}\nslope {interval_text(index, 'beta')}")
        yield Plot(
            f"weights{suffix}", figure, _about_weights(f"The weights, averaged over the splits. {SHADES}", result)
        )
        if result.sizes["split"] > 1:
            figure, panels = feature_panels(shown["feature"], len(page))
            for axes, (labels, index) in zip(panels, page, strict=True):
                _draw_boxes(axes, index["split_weight"].values, SIGN_COLOURS[SIGNS[labels["direction"]]])
                _draw_cut(axes, result)
                axes.set(title=_title(labels), xlabel="Weight")
            yield Plot(f"split_weights{suffix}", figure, _about_weights(caption, result))


def _draw_weights(axes: "Axes", index: xr.Dataset, sign: int) -> None:
    is_found = index["signal" if "signal" in index else "selected"] > 0
    is_dark = (is_found & (index["sign"] != -sign)).values
    colours = [(SIGN_COLOURS[sign], 0.85 if dark else 0.3) for dark in is_dark]
    figures.draw_bars(axes, range(index.sizes["feature"]), index["weight"], color=colours)
    axes.set_xlabel("Weight")


def _is_cut_at_equal_weight(result: xr.Dataset) -> bool:
    return result["selected"].attrs.get("rule") == "equal_weight"


def _draw_cut(axes: "Axes", result: xr.Dataset) -> None:
    """The line at an equal share, which readers take for a cut, and so only where it is one."""
    if _is_cut_at_equal_weight(result):
        draw_reference(axes, x=1 / result.sizes["feature"], color=INK, linestyle="--")


def _draw_boxes(axes: "Axes", weights: Floats, colour: str) -> None:
    from matplotlib.cbook import boxplot_stats

    boxes = pd.DataFrame(boxplot_stats(weights))
    figures.draw_boxes(axes, boxes[["whislo", "q1", "med", "q3", "whishi"]].to_numpy(), colour)
    outliers = boxes["fliers"].explode().dropna().astype(float)
    draw_points(axes, outliers, outliers.index, s=4, color=GREY, linewidths=0, label="outliers")


def _about_weights(caption: str, result: xr.Dataset) -> str:
    caveat = "" if result["supported"] else " With no clear effect, the weights mean nothing."
    line = " The dashed line is an equal share." if _is_cut_at_equal_weight(result) else ""
    return f"{caption}{line}{caveat}"


def _outcome_by_index(result: xr.Dataset) -> Plot:
    indices = list(slices(result, PANEL_DIMS))
    figure, panels = _grid(len(indices))
    for axes, (labels, index) in zip(panels, indices, strict=True):
        if "stratum" in labels:
            index = index.isel(row=index["row_stratum"].values == labels["stratum"])
        _draw_rows(axes, index["exposure_index"].values, index["adjusted_outcome"].values)
        axes.set(title=_title(labels), xlabel="Index", ylabel="Adjusted outcome")
    caption = (
        "The outcome, less what the covariates and any other index explain, against the index. The line joins the "
        "means of ten groups. It includes the rows that trained the weights."
    )
    return Plot("index", figure, caption + _thinning(result), row_level=True)


def _residuals(result: xr.Dataset) -> Plot:
    categories = list(slices(result, ("category",)))
    figure, panels = _grid(len(categories))
    for axes, (labels, part) in zip(panels, categories, strict=True):
        _draw_rows(axes, part["fitted"].values, part["residual"].values)
        draw_reference(axes, y=0, color=INK)
        axes.set(title=_title(labels), xlabel="Fitted mean", ylabel="Residual")
    caption = "Residuals of a fit to all rows. The line joins the means of ten groups, and should be flat."
    return Plot("residuals", figure, caption + _thinning(result), row_level=True)


def _draw_rows(axes: "Axes", x: Floats, y: Floats) -> None:
    every, groups = -(-len(x) // MOST_POINTS), np.array_split(np.argsort(x), min(10, len(x)))
    draw_line(axes, [x[rows].mean() for rows in groups], [y[rows].mean() for rows in groups], marker="o", markersize=3)
    draw_points(axes, x[::every], y[::every], s=5, color=GREY, alpha=0.6, linewidths=0)


def _thinning(result: xr.Dataset) -> str:
    is_thinned = result.sizes["row"] > MOST_POINTS
    return f" A panel shows at most {MOST_POINTS:,} rows, and its line is of all its rows." if is_thinned else ""


def _roc(result: xr.Dataset) -> Plot:
    figure = figures.new_figure(3.4, width=3.8)
    axes = figure.subplots()
    draw_line(axes, [0, 1], [0, 1], color=GREY, linewidth=0.8)
    draw_line(axes, result["false_positive_rate"], result["roc"])
    axes.set(xlabel="False positive rate", ylabel="True positive rate", title=f"Area {float(result['auc']):.2f}")
    rows = "all rows, which trained the weights too" if "statistic" in result else "its rows, averaged over the splits"
    return Plot("roc", figure, f"The ROC curve of the validation model, covariates included, on {rows}.")


def _permutations(result: xr.Dataset) -> Plot:
    strata = list(slices(result, ("stratum",)))
    figure, panels = _grid(len(strata))
    for axes, (labels, part) in zip(panels, strata, strict=True):
        counts, edges = np.histogram(part["permuted_statistic"].dropna("permutation"), BINS)
        figures.draw_histogram(axes, counts, edges, color=GREY, fill=True)
        draw_reference(axes, x=float(part["statistic"]), color=COLOURS[1], linewidth=1.5)
        title = ", ".join([*labels.values(), f"p = {float(part['beta_total_p']):.2g}"])
        axes.set(title=title, xlabel=part["statistic"].attrs["long_name"].capitalize(), ylabel="Permutations")
    return Plot("permutations", figure, "The statistic in the permuted data, and as a line in the data themselves.")


def _panels_across(count: int) -> int:
    """Pairs where the count allows, so that a positive and a negative index stand side by side."""
    return 2 if count % 2 == 0 else MOST_PANELS


def _grid(count: int) -> tuple["Figure", list["Axes"]]:
    return panel_grid(count, _panels_across(count), 2.5)


def _title(labels: dict[str, str]) -> str:
    title = ", ".join(f"{label} index" if dim == "direction" else f"{dim} {label}" for dim, label in labels.items())
    return title[:1].upper() + title[1:]
