"""The figures of the three methods."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Plot, feature_panels, interval_text, labels_of, panel_grid
from mixfw.plugin.figures import COLOURS, GREY, INK, SIGN_COLOURS, draw_band, new_figure, strongest
from mixfw_wqs.options import SIGNS
from mixfw_wqs.text import parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 3
MOST_POINTS = 3000


def of_wqs(result: xr.Dataset) -> Iterator[Plot]:
    yield from _weights(result)
    if "fitted" in result:
        yield _outcome_by_index(result)
        yield _residuals(result)
    if "roc" in result:
        yield _roc(result)
    if "statistic" in result:
        yield _permutations(result)


def of_bwqs(result: xr.DataTree) -> Iterator[Plot]:
    summary = result.to_dataset()
    shown = strongest(summary)
    figure, (axes,) = feature_panels(shown["feature"])
    _draw_weights(axes, shown, int(shown["sign"][0]), summary.sizes["feature"])
    axes.hlines(range(shown.sizes["feature"]), shown["weight_lower"], shown["weight_upper"], color=INK, linewidth=1)
    axes.set_title(f"Slope {interval_text(summary, 'beta')}")
    yield Plot("weights", figure, _about_weights("Posterior mean weights, with 95% intervals.", summary))

    figure = new_figure(2.6)
    trace, density = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    beta = result.children["posterior"].to_dataset()["beta"].values
    trace.plot(beta.T, linewidth=0.3, alpha=0.7)
    trace.set(xlabel="Draw", ylabel="Slope of the index")
    density.hist(list(beta), bins=40, orientation="horizontal", histtype="step")
    density.set(xticks=[], xlabel="Density")
    yield Plot("trace", figure, "The slope's draws in each chain. The chains should overlap.")


def of_lwqs(result: xr.Dataset, time: str) -> Iterator[Plot]:
    result, time = result.isel(direction=0), labels_of(result)(time)
    figure = new_figure(3.0)
    lag, slope = figure.subplots(1, 2)
    draw_band(lag, result["time"], result, "lag_effect")
    lag.set(xlabel=time, ylabel="Index per sd of the outcome", title="Lag effect")
    slope.vlines(result["time"], result["beta_lower"], result["beta_upper"], color=COLOURS[0], linewidth=1.3)
    slope.scatter(result["time"], result["beta"], s=14, color=COLOURS[0])
    slope.set(xlabel=time, ylabel="Slope of the index", title="Each time alone")
    for axes in (lag, slope):
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    yield Plot("lag_effect", figure, "How the index goes with the outcome over time, with pointwise 95% intervals.")

    figure = new_figure(3.0)
    axes = figure.subplots()
    shown = strongest(result, len(COLOURS))
    lines = axes.plot(shown["time"], shown["weight"].transpose("time", "feature"), marker="o", markersize=3)
    axes.axhline(1 / result.sizes["feature"], color=INK, linestyle="--", linewidth=0.8)
    axes.set(xlabel=time, ylabel="Weight", ylim=(0, None))
    figure.legend(lines, shown["feature"].values.tolist(), loc="outside right center")
    caption = "Mean weights of the strongest features over time. They mean nothing at a time with no clear slope."
    yield Plot("weights", figure, _about_weights(caption, result))


def _weights(result: xr.Dataset) -> Iterator[Plot]:
    """Bars and boxes, with a panel for each index."""
    shown = strongest(result)
    indices = list(parts(shown, ("category", "stratum", "direction")))
    per_page = 2 if len(indices) % 2 == 0 else MOST_PANELS
    for first in range(0, len(indices), per_page):
        page, suffix = indices[first : first + per_page], f"_{first // per_page + 1}" if first else ""
        figure, panels = feature_panels(shown["feature"], len(page))
        for axes, (labels, index) in zip(panels, page, strict=True):
            _draw_weights(axes, index, SIGNS[labels["direction"]], result.sizes["feature"])
            axes.set_title(f"{_title(labels)}\nslope {interval_text(index, 'beta')}")
        yield Plot(f"weights{suffix}", figure, _about_weights("The weights, averaged over the splits.", result))
        if result.sizes["split"] > 1:
            figure, panels = feature_panels(shown["feature"], len(page))
            for axes, (labels, index) in zip(panels, page, strict=True):
                _draw_boxes(axes, index["split_weight"].values, SIGNS[labels["direction"]], result.sizes["feature"])
                axes.set_title(_title(labels))
            caption = (
                "The weights in each split. Their spread shows how stable they are, and is no confidence interval."
            )
            yield Plot(f"split_weights{suffix}", figure, _about_weights(caption, result))


def _draw_weights(axes: "Axes", index: xr.Dataset, sign: int, n_features: int) -> None:
    axes.barh(range(index.sizes["feature"]), index["weight"], color=SIGN_COLOURS[sign], alpha=0.75)
    _mark_equal_share(axes, n_features)


def _draw_boxes(axes: "Axes", weights: Floats, sign: int, n_features: int) -> None:
    axes.boxplot(
        weights,
        positions=range(weights.shape[1]),
        orientation="horizontal",
        manage_ticks=False,
        widths=0.6,
        patch_artist=True,
        boxprops={"facecolor": (SIGN_COLOURS[sign], 0.6), "linewidth": 0.6},
        medianprops={"color": INK},
        flierprops={"markersize": 2, "markeredgecolor": GREY},
    )
    _mark_equal_share(axes, n_features)


def _mark_equal_share(axes: "Axes", n_features: int) -> None:
    axes.axvline(1 / n_features, color=INK, linestyle="--", linewidth=0.8)
    axes.set_xlabel("Weight")


def _about_weights(caption: str, result: xr.Dataset) -> str:
    caveat = "" if result["supported"] else " With no clear effect, they mean nothing."
    return f"{caption} The dashed line is an equal share.{caveat}"


def _outcome_by_index(result: xr.Dataset) -> Plot:
    indices = list(parts(result, ("category", "stratum", "direction")))
    figure, panels = _grid(len(indices))
    for axes, (labels, index) in zip(panels, indices, strict=True):
        if "stratum" in labels:
            index = index.isel(row=index["row_stratum"].values == labels["stratum"])
        _draw_rows(axes, index["exposure_index"].values, index["adjusted_outcome"].values)
        axes.set(title=_title(labels), xlabel="Index", ylabel="Adjusted outcome")
    caption = (
        "The outcome, less what the covariates and any other index explain, against the index. The line joins the "
        "means of ten groups. All rows are shown, those that trained the weights too."
    )
    return Plot("index", figure, caption, row_level=True)


def _residuals(result: xr.Dataset) -> Plot:
    categories = list(parts(result, ("category",)))
    figure, panels = _grid(len(categories))
    for axes, (labels, part) in zip(panels, categories, strict=True):
        _draw_rows(axes, part["fitted"].values, part["residual"].values)
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.set(title=_title(labels), xlabel="Fitted mean", ylabel="Residual")
    caption = "Residuals of a fit to all rows. The line joins the means of ten groups, and should be flat."
    return Plot("residuals", figure, caption, row_level=True)


def _draw_rows(axes: "Axes", x: Floats, y: Floats) -> None:
    every = -(-len(x) // MOST_POINTS)
    axes.scatter(x[::every], y[::every], s=5, color=GREY, alpha=0.6, linewidths=0)
    groups = np.array_split(np.argsort(x), min(10, len(x)))
    axes.plot([x[rows].mean() for rows in groups], [y[rows].mean() for rows in groups], marker="o", markersize=3)


def _roc(result: xr.Dataset) -> Plot:
    figure = new_figure(3.4, width=3.8)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    axes.plot(result["false_positive_rate"], result["roc"])
    axes.set(xlabel="False positive rate", ylabel="True positive rate", title=f"Area {float(result['auc']):.2f}")
    rows = "all rows, which trained the weights too" if "statistic" in result else "its rows, averaged over the splits"
    return Plot("roc", figure, f"The ROC curve of the validation model, covariates included, on {rows}.")


def _permutations(result: xr.Dataset) -> Plot:
    strata = list(parts(result, ("stratum",)))
    figure, panels = _grid(len(strata))
    for axes, (labels, part) in zip(panels, strata, strict=True):
        axes.hist(part["permuted_statistic"].dropna("permutation"), bins=40, color=GREY)
        axes.axvline(float(part["statistic"]), color=COLOURS[1])
        title = ", ".join([*labels.values(), f"p = {float(part['beta_total_p']):.2g}"])
        axes.set(title=title, xlabel=part["statistic"].attrs["long_name"].capitalize(), ylabel="Permutations")
    return Plot("permutations", figure, "The statistic in the permuted data, and as a line in the data themselves.")


def _grid(count: int) -> tuple["Figure", list["Axes"]]:
    return panel_grid(count, 2 if count % 2 == 0 else MOST_PANELS, 2.5)


def _title(labels: dict[str, str]) -> str:
    title = ", ".join(f"{label} index" if dim == "direction" else f"{dim} {label}" for dim, label in labels.items())
    return title[:1].upper() + title[1:]
