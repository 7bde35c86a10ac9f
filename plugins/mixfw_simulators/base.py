"""What all the simulators share: the figures of a drawn table, and the naming of its columns."""

import json
from collections.abc import Collection, Iterator
from itertools import product
from math import ceil
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field
from scipy.special import gammaln, xlogy

from mixfw.numerics.arrays import Floats
from mixfw.numerics.moments import spearman
from mixfw.plugin import InputError, Plot, Simulation, Simulator, labels_of, panel_grid, variable
from mixfw.plugin.columns import Columns, Values, is_text
from mixfw.plugin.figures import COLOURS, draw_correlations, draw_histogram, draw_line, new_figure
from mixfw.plugin.simulator import groups_of

FEWEST_ROWS, DEFAULT_ROWS = 3, 500
MOST_HISTOGRAMS = 12
MOST_CORRELATED = 30
MOST_GROUPS = 4
ACROSS = 4
BINS = 30

RowCount = Annotated[int, Field(ge=FEWEST_ROWS, le=10**8)]


class DrawnTable:
    """A drawn table as its figures show it. `by` is the column of the groups, or empty if there are none."""

    def __init__(self, table: Columns, by: str, outcomes: Collection[str]) -> None:
        self.table, self.by, self.groups = table, by, _first_groups(table, by)
        self.numeric = [name for name in table if name != by and not is_text(table[name]) and _finite(table[name]).size]
        self.explanatory = [name for name in self.numeric if name not in outcomes]
        last = [name for name in self.numeric if name in outcomes][:ACROSS]
        self.with_histograms = [name for name in self.numeric if name not in last][: MOST_HISTOGRAMS - len(last)] + last


class PlottedSimulator(Simulator):
    """Draws each column's histogram and the columns' correlations, beside the target or the real table."""

    def describe(self, simulation: Simulation) -> xr.Dataset:
        """What the figures show of the imitated table, so that a report can do without its rows."""
        if not (real := simulation.real):
            return xr.Dataset()
        drawn = DrawnTable(simulation.table, simulation.by or "", simulation.truths)
        shown, groups = drawn.with_histograms, _first_groups(real, drawn.by)
        density = np.full((len(groups), len(shown), BINS), np.nan)
        for (row, columns), (place, name) in product(enumerate(groups.values()), enumerate(shown)):
            if name in columns:
                heights = _heights(columns[name], _edges(drawn.table[name]))
                density[row, place, : len(heights)] = heights
        paired = [name for name in drawn.explanatory if name in real][:MOST_CORRELATED]
        ranks, pairs = spearman([real[name] for name in paired]), ("real_column", "real_column2")
        variables = {
            "real_density": variable(("real_group", "histogram", "bin"), density, "histogram of the real column"),
            "real_spearman": variable(pairs, ranks, "rank correlation in the real table"),
        }
        for dim, names in {"histogram": shown, **dict.fromkeys(pairs, paired)}.items():
            variables[dim] = variable(dim, np.array(names, str), "column", role="columns")
        return xr.Dataset(variables, {"real_group": list(groups)})

    def plots(self, table: Columns, result: xr.Dataset) -> Iterator[Plot]:
        """The histograms and the correlations.

        Results stored before release 0.3 state no `by` and declare no axes of columns, so both are filled in here.
        """
        label, about = labels_of(result), {"by": getattr(self, "by", "") or "", **result["group"].attrs}
        drawn = DrawnTable(table, label(about["by"]), list(map(label, json.loads(about.get("outcomes", "[]")))))
        numeric = [name for name, values in table.items() if not is_text(values)]
        result = result.assign_coords(column=numeric, column2=numeric)
        if drawn.numeric:
            yield _histograms(drawn, result)
        yield from _correlation_maps(drawn, result)


def add_column(table: dict[str, Values], name: str, values: Values, asked_by: str) -> None:
    """Add a column to the table, or refuse a name that is taken. `asked_by` is the option that wants the name."""
    if name in table:
        raise InputError(f"the table already has a column {name}, which {asked_by} would replace. Choose another name.")
    table[name] = values


def numbered(prefix: str, count: int) -> list[str]:
    """The names prefix1, prefix2, and so on."""
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def _histograms(drawn: DrawnTable, result: xr.Dataset) -> Plot:
    real_groups = result["real_group"].values.tolist() if "real_density" in result else []
    figure, panels = panel_grid(len(drawn.with_histograms), ACROSS, 1.75)
    for axes, name in zip(panels, drawn.with_histograms, strict=True):
        edges, tallest = _edges(drawn.table[name]), 0.0
        for (group, columns), colour in zip(drawn.groups.items(), COLOURS, strict=False):
            series, heights = f"{drawn.by} {group}".strip(), _heights(columns[name], edges)
            draw_histogram(axes, heights, edges, fill=True, color=colour, alpha=0.3, label=series)
            tallest = max(tallest, heights.max())
            stored = {"real_group": group, "histogram": name}
            if group in real_groups and (real := result["real_density"].sel(stored).dropna("bin").values).size:
                draw_histogram(axes, real, edges, color=colour, lw=0.8, ls=(0, (2, 1)), label=f"{series}, real")
                tallest = max(tallest, real.max())
            if "mean" in result:
                at = np.linspace(edges[0], edges[-1], 200)[1:]
                density = _density(at, result.sel(group=group, column=name))
                draw_line(axes, at, density, color=colour, linewidth=1.1, label=f"{series}, target")
        axes.set(title=name, yticks=[], ylim=(0, 1.15 * tallest or 1))
        axes.locator_params(axis="x", nbins=4)
        axes.spines["left"].set_visible(False)
    if drawn.by:
        shaded = [patch for patch in panels[0].patches if patch.get_fill()]
        figure.legend(handles=shaded, loc="outside lower center", ncols=MOST_GROUPS)
    curves = "; the densities that they were drawn from (curves)" if "mean" in result else ""
    dashes = "; the real table (dashed)" if real_groups else ""
    caption = f"The drawn columns (shaded){curves}{dashes}. The outer 0.5% at each end are not shown."
    return Plot("columns", figure, caption + _left_out(len(panels), len(drawn.numeric), drawn, result))


def _correlation_maps(drawn: DrawnTable, result: xr.Dataset) -> Iterator[Plot]:
    candidates = drawn.explanatory
    if "spearman" in result:
        candidates = [name for name in candidates if result["mean"].sel(column=name).notnull().any()]
    elif "real_spearman" in result:
        candidates = result["real_column"].values.tolist()
    if len(names := candidates[:MOST_CORRELATED]) < 2:
        return
    maps, down = {}, len(drawn.groups)
    for group, columns in drawn.groups.items():
        where = f", {drawn.by} {group}" if drawn.by else ""
        if "spearman" in result:
            maps[f"Target{where}"] = result["spearman"].sel(group=group, column=names, column2=names).values
        elif "real_spearman" in result:
            maps["Real"] = result["real_spearman"].values
        maps[f"Drawn{where}"] = spearman([columns[name] for name in names])
    figure = new_figure(0.3 + min(4.0, 2.2 + 0.15 * len(names)) * down)
    figure.set_layout_engine("compressed")
    panels = figure.subplots(down, len(maps) // down, squeeze=False)
    for axes, (title, matrix) in zip(panels.flat, maps.items(), strict=True):
        draw_correlations(axes, matrix, names)
        axes.set_title(title)
    figure.colorbar(panels[0, 0].collections[0], ax=panels[:, -1], shrink=0.8 / down, ticks=[-1, 0, 1])
    left_out = _left_out(len(names), len(candidates), drawn, result)
    yield Plot("correlations", figure, f"Rank correlations among the columns.{left_out}")


def _first_groups(table: Columns, by: str) -> dict[str, Columns]:
    groups = list(groups_of(table, by).items())[:MOST_GROUPS]
    return {group: {name: values[rows] for name, values in table.items()} for group, rows in groups}


def _finite(values: Values) -> Floats:
    return values[np.isfinite(values)].astype(float)


def _edges(values: Values) -> Floats:
    present = _finite(values)
    low, high = np.percentile(present, [0.5, 99.5], method="nearest")
    if low == high or (present % 1 == 0).all():
        width = ceil((high - low + 1) / BINS)  # every bin holds as many whole numbers
        return low - 0.5 + width * np.arange(ceil((high - low + 1) / width) + 1)
    return np.linspace(low, high, BINS + 1)


def _heights(values: Values, edges: Floats) -> Floats:
    present = _finite(values)
    return np.histogram(present, edges)[0] / (max(len(present), 1) * np.diff(edges))


def _density(at: Floats, parameters: xr.Dataset) -> Floats:
    """The normal or gamma density. NaN for a column that was drawn from neither."""
    mean, sd, shape, rate = (float(parameters[name]) for name in ("mean", "sd", "shape", "rate"))
    if np.isnan(shape):
        return np.exp(-0.5 * ((at - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    return np.exp(xlogy(shape, rate) + xlogy(shape - 1, at) - rate * at - gammaln(shape))


def _left_out(columns: int, all_columns: int, drawn: DrawnTable, result: xr.Dataset) -> str:
    """A sentence for a caption, if the figure has room for only some of the columns or the groups."""
    counts = ((columns, all_columns, "columns"), (len(drawn.groups), result.sizes["group"], "groups"))
    parts = [f"{shown} of {total:,} {noun}" for shown, total, noun in counts if shown < total]
    return f" Shown are {' and '.join(parts)}." if parts else ""
