"""One look for every figure, and the drawings that several methods need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#9AA3AB"
INK = "#222222"
SIGN_COLOURS = {1: COLOURS[1], -1: COLOURS[0], 0: GREY}
MOST_FEATURES_SHOWN = 40
MOST_CELLS_ANNOTATED = 12
MARKERS = "osD^vP"
"""To tell series apart in print, beside their colours."""
WIDTH_INCHES = 8.0


@dataclass(frozen=True)
class Plot:
    """A figure for the report. `name` becomes part of its file's name."""

    name: str
    figure: "Figure"
    caption: str
    row_level: bool = False
    """Whether it shows the values of single rows, which the report then says."""
    data: "pd.DataFrame | None" = None
    """For the CSV beside it. Default: the points, bars and cells that the figure draws."""


def new_figure(height: float, width: float = WIDTH_INCHES) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and workers never draw

    return Figure(figsize=(width, height), layout="constrained")


def strongest(result: xr.Dataset, most: int = MOST_FEATURES_SHOWN) -> xr.Dataset:
    """The features with the highest scores, highest first."""
    return result.isel(feature=np.argsort(-result["score"].values, kind="stable")[:most])


def feature_panels(features: Sequence[Any] | xr.DataArray, panels: int = 1) -> tuple["Figure", list["Axes"]]:
    """Panels side by side, with feature i of the list at y = i, from the top down."""
    labels = np.asarray(features).tolist()
    figure = new_figure(0.9 + 0.22 * max(len(labels), 6))
    axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.6)
    for panel in axes:
        panel.locator_params(axis="x", nbins=5)
    return figure, axes


def panel_grid(count: int, across: int, height: float, **sharing: Any) -> tuple["Figure", list["Axes"]]:
    """Panels in rows of `across`, each row `height` inches. `sharing` is as for `subplots`."""
    across = min(across, count)
    down = -(-count // across)
    figure = new_figure(0.4 + height * down)
    panels = list(figure.subplots(down, across, squeeze=False, **sharing).flat)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def draw_intervals(axes: "Axes", result: xr.Dataset, name: str, shift: float = 0.0, **style: Any) -> None:
    """Estimates with their limits, one to a row of `feature_panels`."""
    rows = np.arange(result[name].size) + shift
    colour = style.setdefault("color", COLOURS[0])
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.hlines(rows, result[f"{name}_lower"], result[f"{name}_upper"], color=colour, linewidth=1.3)
    axes.scatter(result[name], rows, s=14, zorder=3, **style)


def draw_band(axes: "Axes", x: Any, result: xr.Dataset, name: str, **style: Any) -> None:
    """A curve within its limits."""
    colour = style.setdefault("color", COLOURS[0])
    axes.fill_between(x, result[f"{name}_lower"], result[f"{name}_upper"], color=colour, alpha=0.18, lw=0)
    axes.plot(x, result[name], **style)


def correlation_map(correlation: Any, names: Sequence[Any], meaning: str) -> "Figure":
    """`draw_correlations` as a figure of its own, with a colour bar."""
    height = min(2.2 + 0.25 * len(names), 7)
    figure = new_figure(height, width=height + 1)
    figure.set_layout_engine("compressed")
    axes = figure.subplots()
    draw_correlations(axes, correlation, names)
    figure.colorbar(axes.images[0], label=meaning, ticks=[-1, 0, 1])
    return figure


def draw_correlations(axes: "Axes", correlation: Any, names: Sequence[Any]) -> None:
    """A square matrix from -1 to 1. A NaN is grey."""
    axes.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1)
    size = "medium" if len(names) <= MOST_FEATURES_SHOWN / 2 else "x-small"
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", size=size)
    axes.set_yticks(range(len(names)), names, size=size)
    axes.set_facecolor(GREY)
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(correlation) if len(names) <= MOST_CELLS_ANNOTATED else ():
        if row != column and not np.isnan(value):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=7, color=colour, in_layout=False)
