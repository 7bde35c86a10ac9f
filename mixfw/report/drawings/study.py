"""A study's figures. Every point stands within its 95% Monte Carlo interval."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from mixfw.base.wording import as_stated
from mixfw.numerics.arrays import Floats
from mixfw.plugin.figures import GREY, MOST_FEATURES_SHOWN, Plot, feature_panels, new_figure
from mixfw.report.drawings.comparison import series_style
from mixfw.report.study_summary import HEADINGS, SHARES
from mixfw.study.grid import Grid, is_numeric, label_of, scenarios_of

ERRORS_PER_BAR = 1.96
PANELS_ACROSS = 3
MOST_PANELS = 12
LEGEND_COLUMNS = 5
POINTS_APART = 3.5
ROW_POINTS = 12
POINTS_PER_INCH = 72
TALLEST_INCHES = 12
WIDEST_LINEAR_RATIO = 20
LABEL_CHARACTERS = 90
"""Across a figure."""
ACTING_SHADE = "#D9F0E6"
REFERENCES = {"fdr": 0.05, "coverage": 0.95, "power": 0.8, "bias": 0.0}
BARS = " Bars are 95% Monte Carlo intervals."
AGAINST_GRID = {
    "selection": (
        ("sensitivity", "fdr"),
        "The share of the acting features that each method selects, and the share of its selections that are false. "
        "The dotted line marks 5%.",
    ),
    "power": (("power",), "How often the 95% interval of the joint effect excludes 0. The dotted line marks 80%."),
    "accuracy": (
        ("bias", "coverage"),
        "The mean error of the joint effect, and how often its 95% interval holds the truth. "
        "The dotted lines mark no bias and 95%.",
    ),
}


def study_plots(grid: Grid, performance: xr.Dataset) -> Iterator[Plot]:
    """The measures against the grid's keys, and how often each feature is selected."""
    for name in AGAINST_GRID:
        yield from _grid_plots(name, grid, performance)
    caption = "How often each feature is selected. The shaded ones act on the outcome."
    for suffix, places, note in _in_parts({label_of(one): place for place, one in enumerate(scenarios_of(grid))}):
        part = _most_telling(performance.isel(scenario=list(places.values())))
        data = _data(part, ["selection_rate"])
        yield Plot(f"features{suffix}", _by_feature(part), caption + BARS + note, data=data)


def _grid_plots(name: str, grid: Grid, performance: xr.Dataset) -> Iterator[Plot]:
    """The key with the most values, if possible a numeric one, runs along the axis. The others make the panels."""
    counts = {key: len(values) for key, values in grid.items()}
    across = max(counts, key=lambda key: (is_numeric(grid[key]) and counts[key] > 1, counts[key]), default="")
    panels: dict[str, list[int]] = {}
    for place, scenario in enumerate(scenarios_of(grid)):
        others = {key: value for key, value in scenario.items() if key != across}
        panels.setdefault(label_of(others) if others else "", []).append(place)
    measures, caption = AGAINST_GRID[name]
    if defined := [measure for measure in measures if performance[measure].notnull().any()]:
        for suffix, part, note in _in_parts(panels):
            figure = _against_grid(grid, performance, defined, across, part)
            data = _data(performance.isel(scenario=np.concatenate(list(part.values()))), defined)
            yield Plot(name + suffix, figure, caption + BARS + note, data=data)


def _data(performance: xr.Dataset, measures: Sequence[str]) -> pd.DataFrame:
    names = [name for measure in measures for name in (measure, f"{measure}_mcse")]
    return performance[names].to_dataframe(performance[names[0]].dims).reset_index()


def _in_parts(panels: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """For each figure: the end of its name, its panels, and the end of its caption."""
    drawn = list(panels.items())[:MOST_PANELS]
    figures = math.ceil(len(drawn) / PANELS_ACROSS)
    note = " Further scenarios are in the tables." if len(panels) > MOST_PANELS else ""
    for number, part in enumerate(np.array_split(np.arange(len(drawn)), figures), 1):
        yield f"_{number}" if figures > 1 else "", dict(drawn[place] for place in part), note


def _against_grid(
    grid: Grid, performance: xr.Dataset, measures: Sequence[str], across: str, panels: Mapping[str, list[int]]
) -> Figure:
    figure = new_figure(1.0 + 2.0 * len(measures))
    rows = figure.subplots(len(measures), len(panels), sharex=True, sharey="row", squeeze=False)
    values = grid.get(across, [""])
    x = np.array(values if is_numeric(values) else range(len(values)), dtype=float)
    order = np.argsort(x)
    for measure, row in zip(measures, rows, strict=True):
        row[0].set_ylabel(HEADINGS[measure])
        for axes, places in zip(row, panels.values(), strict=True):
            if measure in REFERENCES:
                axes.axhline(REFERENCES[measure], color=GREY, linewidth=1, linestyle=":")
            own = performance.isel(scenario=np.array(places)[order])
            for model, shift, style in _models(own, measure, POINTS_APART):
                value, error = _interval(model, measure)
                moved = offset_copy(axes.transData, figure, x=shift, units="points")
                axes.errorbar(
                    x[order], value, error, transform=moved, linestyle="-" if is_numeric(values) else "", **style
                )
                axes.update_datalim([(x[0], end) for end in (*value - error[0], *value + error[1]) if np.isfinite(end)])
        if measure in SHARES and measure != "coverage":
            row[0].set_ylim(-0.03, 1.03 if measure != "fdr" else None)
    for top, bottom, title in zip(rows[0], rows[-1], panels, strict=True):
        top.set_title(_wrapped(title, len(panels)))
        _label_grid(bottom, x, [_wrapped(as_stated(value), len(panels) * len(values)) for value in values], across)
    return _with_legend(figure)


def _label_grid(axes: Axes, x: Floats, labels: Sequence[str], key: str) -> None:
    if x.min() > 0 and x.max() > WIDEST_LINEAR_RATIO * x.min():
        axes.set_xscale("log")
        axes.minorticks_off()
        margin = (x.max() / x.min()) ** (0.5 / len(x))
        axes.set_xlim(x.min() / margin, x.max() * margin)
    else:
        margin = (np.ptp(x) or 1) / len(x) * 0.7
        axes.set_xlim(x.min() - margin, x.max() + margin)
    axes.set_xticks(x, labels)
    axes.set_xlabel(key)


def _most_telling(performance: xr.Dataset) -> xr.Dataset:
    """The features that act, then those selected most often."""
    rates = performance[["truth_rate", "selection_rate"]].fillna(0).max(["scenario", "model"])
    order = np.argsort(-(rates["truth_rate"] + rates["selection_rate"]).values, kind="stable")
    return performance.isel(feature=np.sort(order[:MOST_FEATURES_SHOWN]))


def _by_feature(part: xr.Dataset) -> Figure:
    places = part["scenario"].values.tolist()
    figure, panels = feature_panels(part["feature"], len(places))
    rows, height = np.arange(part.sizes["feature"]), max(ROW_POINTS, POINTS_APART * (part.sizes["model"] + 2))
    figure.set_figheight(1.4 + min(len(rows) * height / POINTS_PER_INCH, TALLEST_INCHES))
    for place, (axes, title) in enumerate(zip(panels, places, strict=True)):
        own = part.isel(scenario=place)
        for row in rows[own["truth_rate"].values == 1]:
            axes.axhspan(row - 0.48, row + 0.48, color=ACTING_SHADE, linewidth=0)
        for model, shift, style in _models(own, "selection_rate", 1 / (part.sizes["model"] + 2)):
            value, error = _interval(model, "selection_rate")
            axes.errorbar(value, rows + shift, xerr=error, linestyle="", **style)
        axes.set(xlim=(-0.03, 1.03), xlabel="Selection rate", title=_wrapped(title, len(places)))
    return _with_legend(figure)


def _models(performance: xr.Dataset, measure: str, apart: float) -> Iterator[tuple[xr.Dataset, float, dict[str, Any]]]:
    """Each model that has the measure, with its shift from the others and the look that it has in every figure."""
    count = performance.sizes["model"]
    for place in range(count):
        model = performance.isel(model=place)
        style = series_style(place) | {"markersize": 3.5, "linewidth": 1, "label": model["model"].item()}
        if model[measure].notnull().any():
            yield model, (place - (count - 1) / 2) * apart, style


def _interval(model: xr.Dataset, measure: str) -> tuple[Floats, Floats]:
    """The values, and the lengths of their bars below and above."""
    value, reach = model[measure].values, ERRORS_PER_BAR * model[f"{measure}_mcse"].values
    return value, np.array([reach, reach] if measure == "bias" else np.minimum(reach, [value, 1 - value]))


def _wrapped(label: str, across: int) -> str:
    return textwrap.fill(label, max(LABEL_CHARACTERS // across, 8), max_lines=4, placeholder="...")


def _with_legend(figure: Figure) -> Figure:
    handles: dict[Any, Any] = {
        container.get_label(): container for axes in figure.axes for container in axes.containers
    }
    across = min(len(handles), LEGEND_COLUMNS) or 1
    figure.legend(handles.values(), list(map(str, handles)), loc="outside lower center", ncols=across)
    return figure
