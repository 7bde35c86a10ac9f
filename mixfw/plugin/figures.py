"""One look for every figure, and the drawings that methods need.

Each `draw_` function records what it draws, and that becomes the CSV file beside the figure. Their `style` is
matplotlib's, and its `label` names the series.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import xarray as xr

from mixfw.plugin.declarations import by_evidence
from mixfw.plugin.results import estimate_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.container import BarContainer
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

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
NUMBERS_GAP_POINTS = 4
WIDE_TICKS = {8: (1, 1.5, 2, 3, 5, 7), 300: (1, 2, 5)}
"""The numbers within each decade of a log axis, by the ratio of its ends up to which they fit."""
NARROW_TICKS = {30: (1, 2, 5), 300: (1, 3)}

RECORDED: "WeakKeyDictionary[Axes, list[dict[str, Any]]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Plot:
    """A figure for the report. `name` becomes part of its file's name."""

    name: str
    figure: "Figure"
    caption: str
    row_level: bool = False
    """Whether it shows the values of single rows, which the report then says."""
    data: "pd.DataFrame | None" = None
    """For the CSV beside it. Default: what the `draw_` functions and `record` recorded."""
    is_diagnostic: bool = False
    """Whether it is about the fitting, as a trace is. The report then shows it under Diagnostics."""


class ForestRow(NamedTuple):
    """A line of a forest plot. Any `note` stands in place of its numbers."""

    label: str
    limits: tuple[float, float, float] = (np.nan, np.nan, np.nan)
    """The value, and its lower and upper limit."""
    note: str = ""
    is_heading: bool = False


def new_figure(height: float, width: float = WIDTH_INCHES) -> "Figure":
    """An empty figure of this size in inches, which lays itself out."""
    from matplotlib.figure import Figure  # slow to import, and workers never draw

    return Figure(figsize=(width, height), layout="constrained")


def strongest(result: xr.Dataset, most: int = MOST_FEATURES_SHOWN) -> xr.Dataset:
    """The features with the highest scores, highest first."""
    return result.isel(feature=by_evidence(result)[:most])


def feature_panels(features: Sequence[Any] | xr.DataArray, panels: int = 1) -> tuple["Figure", list["Axes"]]:
    """Panels side by side, with feature i of the list at y = i, from the top down."""
    labels = np.asarray(features).tolist()
    figure = new_figure(0.9 + 0.22 * max(len(labels), 6))
    axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    for panel in axes:
        panel.locator_params(axis="x", nbins=5)
        panel.tick_params(left=False)
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.6)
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


def record(axes: "Axes", mark: str, series: str | None = None, **columns: Any) -> None:
    """Add what was drawn by other means to the figure's CSV file, with one row for each entry of the columns.

    `mark` is a word such as `point`. The columns are any of `x`, `y`, `x_end`, `y_end`, `value` and `text`.
    """
    RECORDED.setdefault(axes, []).append({"mark": mark, "series": series, **columns})


def draw_line(axes: "Axes", x: Any, y: Any, **style: Any) -> "Line2D":
    """A line through the points."""
    record(axes, "line", style.get("label"), x=x, y=y)
    return axes.plot(x, y, **style)[0]


def draw_points(axes: "Axes", x: Any, y: Any, value: Any = None, **style: Any) -> "PathCollection":
    """A scatter of points, coloured by `value` if it is given."""
    record(axes, "point", style.get("label"), x=x, y=y, **({} if value is None else {"value": value}))
    return axes.scatter(x, y, **style, **({} if value is None else {"c": value}))


def draw_bars(axes: "Axes", rows: Any, lengths: Any, left: Any = 0, **style: Any) -> "BarContainer":
    """Horizontal bars, one to a row of `feature_panels`."""
    record(axes, "bar", style.get("label"), x=left, x_end=np.add(left, lengths), y=rows)
    return axes.barh(rows, lengths, left=left, **style)


def draw_boxes(axes: "Axes", marks: Any, colour: str) -> None:
    """A box to each row of `feature_panels`. `marks` has five columns: low end, the three quartiles, high end."""
    low, first, median, third, high = np.transpose(marks)
    rows = np.arange(len(median))
    record(axes, "segment", "whiskers", x=low, x_end=high, y=rows, y_end=rows)
    axes.hlines(rows, low, high, color=colour, linewidth=1)
    record(axes, "bar", "quartiles", x=first, x_end=third, y=rows)
    axes.hlines(rows, first, third, color=colour, linewidth=7)
    draw_points(axes, median, rows, s=16, color="white", edgecolor=INK, linewidth=0.7, zorder=3, label="median")


def draw_histogram(axes: "Axes", heights: Any, edges: Any, **style: Any) -> None:
    """Steps of these heights between the edges, as `numpy.histogram` gives both."""
    record(axes, "step", style.get("label"), x=edges[:-1], x_end=edges[1:], y=heights)
    axes.stairs(heights, edges, **style)


def draw_reference(axes: "Axes", x: float | None = None, y: float | None = None, **style: Any) -> None:
    """A thin line across the panel: upright at `x`, or level at `y`."""
    record(axes, "position", style.get("label"), **({"y": y} if x is None else {"x": x}))
    style = {"color": GREY, "linewidth": 0.8, **style}
    if x is None:
        axes.axhline(y or 0, **style)
    else:
        axes.axvline(x, **style)


def draw_intervals(
    axes: "Axes", result: xr.Dataset, name: str, shift: float = 0.0, is_ratio: bool = False, **style: Any
) -> None:
    """The `estimate` of this name with its limits, one to a row of `feature_panels`, moved down by `shift` rows.

    Ratios get a log axis, and their reference at 1.
    """
    rows, lower, upper = np.arange(result[name].size) + shift, result[f"{name}_lower"], result[f"{name}_upper"]
    colour = style.setdefault("color", COLOURS[0])
    draw_reference(axes, x=int(is_ratio), zorder=0)
    record(axes, "segment", style.get("label"), x=lower, x_end=upper, y=rows, y_end=rows)
    axes.hlines(rows, lower, upper, color=colour, linewidth=1.3)
    draw_points(axes, result[name], rows, s=14, zorder=3, **style)
    if is_ratio:
        ratio_axis(axes, "x")


def ratio_axis(axes: "Axes", which: Literal["x", "y"], is_narrow: bool = False) -> None:
    """Make an axis logarithmic, with plain numbers such as 0.5, 1 and 2. Call it once the panel is drawn.

    One that `is_narrow`, as in a row of three panels, gets fewer numbers.
    """
    from matplotlib import ticker

    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high / low < 3:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        choices = NARROW_TICKS if is_narrow else WIDE_TICKS
        within_decade = next((ticks for most, ticks in choices.items() if high / low < most), (1,))
        axis.set_major_locator(ticker.LogLocator(subs=within_decade))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def draw_numbers(axes: "Axes", texts: Sequence[str]) -> None:
    """A column of text to the right of a panel of `feature_panels`, with one entry for each row."""
    record(axes, "text", y=np.arange(len(texts)), text=list(texts))
    beside, _, _ = axes.get_yaxis_text2_transform(NUMBERS_GAP_POINTS)
    for row, text in enumerate(texts):
        axes.text(1, row, text, transform=beside, va="center_baseline")


def forest(rows: Sequence[ForestRow], axis_label: str, is_ratio: bool) -> "Figure":
    """Estimates with their intervals, and their numbers to the right. Ratios get a log axis."""
    figure, (axes,) = feature_panels([row.label for row in rows])
    values, lower, upper = np.array([row.limits for row in rows]).T
    drawn = xr.Dataset({"x": ("row", values), "x_lower": ("row", lower), "x_upper": ("row", upper)})
    draw_intervals(axes, drawn, "x", is_ratio=is_ratio)
    draw_numbers(axes, [row.note or _numbers(row, is_ratio) for row in rows])
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if row.is_heading else "normal")
    axes.set_xlabel(axis_label)
    return figure


def _numbers(row: ForestRow, is_ratio: bool) -> str:
    return "" if row.is_heading else estimate_text(*row.limits, is_ratio)


def draw_band(axes: "Axes", x: Any, result: xr.Dataset, name: str, **style: Any) -> None:
    """The `estimate` of this name as a curve over `x`, within its limits."""
    colour, lower, upper = style.setdefault("color", COLOURS[0]), result[f"{name}_lower"], result[f"{name}_upper"]
    record(axes, "band", style.get("label"), x=x, y=lower, y_end=upper)
    axes.fill_between(x, lower, upper, color=colour, alpha=0.18, lw=0)
    draw_line(axes, x, result[name], **style)


def correlation_map(correlation: Any, names: Sequence[Any], meaning: str) -> "Figure":
    """`draw_correlations` as a figure of its own, with a colour bar."""
    cell = 0.32 if len(names) <= MOST_CELLS_ANNOTATED else 0.2
    height = min(1.4 + cell * max(len(names), 4), 7)
    figure = new_figure(height, width=height + 1)
    figure.set_layout_engine("compressed")
    axes = figure.subplots()
    draw_correlations(axes, correlation, names)
    figure.colorbar(axes.collections[0], label=meaning, ticks=[-1, 0, 1])
    return figure


def draw_correlations(axes: "Axes", correlation: Any, names: Sequence[Any]) -> None:
    """A square matrix from -1 to 1. A NaN is grey."""
    down, across = np.indices(np.shape(correlation))
    record(axes, "cell", x=across, y=down, value=correlation)
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, correlation, cmap="RdBu_r", vmin=-1, vmax=1)  # an image is slow to resample
    axes.set(ylim=edges[[-1, 0]], aspect="equal")
    axes.tick_params(left=False, bottom=False, pad=0)
    size, slant = ("medium", 45) if len(names) <= MOST_FEATURES_SHOWN / 2 else ("x-small", 90)
    anchor: dict[str, Any] = {"rotation_mode": "anchor", "ha": "right", "va": "top" if slant < 90 else "center"}
    axes.set_xticks(range(len(names)), names, rotation=slant, size=size, **anchor)
    axes.set_yticks(range(len(names)), names, size=size)
    axes.set_facecolor(GREY)
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(correlation) if len(names) <= MOST_CELLS_ANNOTATED else ():
        if row != column and not np.isnan(value):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=7, color=colour, in_layout=False)
