"""What all the simulators share: the figures of a drawn table, and the naming of its columns."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import cycle, product
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
import xarray as xr
from pydantic import Field
from scipy.special import gammaln, xlogy

from mixfw.numerics.arrays import Floats
from mixfw.numerics.moments import spearman
from mixfw.plugin import InputError, Plot, Request, Simulation, Simulator, labels_of, listing, panel_grid, variable
from mixfw.plugin.columns import Columns, Values, is_text
from mixfw.plugin.figures import COLOURS, draw_correlations, new_figure
from mixfw.plugin.simulator import groups_of

FEWEST_ROWS, DEFAULT_ROWS = 3, 500

Rows = Annotated[int, Field(ge=FEWEST_ROWS, le=10**8)]
Share = Annotated[float, Field(ge=0, le=1)]

MOST_HISTOGRAMS = 12
MOST_CORRELATED = 30
MOST_GROUPS = 4
ACROSS = 4
BINS = 30


class Plotted(Simulator):
    def describe(self, simulation: Simulation) -> xr.Dataset:
        return real_summaries(simulation)

    def plots(self, table: Columns, result: xr.Dataset) -> Iterator[Plot]:
        labels, about = labels_of(result), result["group"].attrs
        outcomes = list(map(labels, json.loads(about.get("outcomes", "[]"))))
        drawn = DrawnTable(table, labels(about.get("by", "")), outcomes)
        yield from histograms(drawn, result)
        yield from correlation_maps(drawn, result)

    def refuse_other_families(self, request: Request, families: Iterable[str]) -> None:
        for outcome in request.outcomes:
            if outcome.family not in families:
                raise InputError(
                    f"{self.use} draws the families {listing(families)}, not {outcome.family}. "
                    "State one of those under `data.family`."
                )


def add_column(table: dict[str, Values], name: str, values: Values, asked_by: str) -> None:
    if name in table:
        raise InputError(f"the table already has a column {name}, which {asked_by} would replace. Choose another name.")
    table[name] = values


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


class DrawnTable(NamedTuple):
    table: Columns
    by: str | None
    """The column of the groups."""
    outcomes: Collection[str]


def real_summaries(simulation: Simulation) -> xr.Dataset:
    """What the figures show of the table that was imitated, so that a report can do without its rows."""
    if not (real := simulation.real):
        return xr.Dataset()
    drawn = DrawnTable(simulation.table, simulation.by, simulation.truths)
    shown, groups = _with_histograms(drawn), _by_group(real, simulation.by)
    density = np.full((len(groups), len(shown), BINS), np.nan)
    for (row, columns), (place, name) in product(enumerate(groups.values()), enumerate(shown)):
        if name in columns and not is_text(columns[name]):
            heights = _heights(columns[name], _edges(simulation.table[name]))
            density[row, place, : len(heights)] = heights
    paired = [name for name in _numeric(drawn) if name in real and name not in drawn.outcomes][:MOST_CORRELATED]
    pairs, axes = ("real_column", "real_column2"), {"histogram": shown, "real_column": paired, "real_column2": paired}
    return xr.Dataset(
        {
            "real_density": variable(("real_group", "histogram", "bin"), density, "histogram of the real column"),
            "real_spearman": variable(pairs, spearman([real[name] for name in paired]), "real rank correlation"),
        },
        {"real_group": list(groups)}
        | {dim: variable(dim, np.array(names, str), "column", role="columns") for dim, names in axes.items()},
    )


def _with_histograms(simulation: DrawnTable) -> list[str]:
    numeric = _numeric(simulation)
    outcomes = [name for name in numeric if name in simulation.outcomes][:ACROSS]
    return [name for name in numeric if name not in outcomes][: MOST_HISTOGRAMS - len(outcomes)] + outcomes


def histograms(simulation: DrawnTable, result: xr.Dataset) -> Iterator[Plot]:
    if not (names := _with_histograms(simulation)):
        return
    numeric, drawn = _numeric(simulation), _by_group(simulation.table, simulation.by)
    real = result["real_group"].values.tolist() if "real_density" in result else []
    figure, panels = panel_grid(len(names), ACROSS, 1.75)
    for axes, name in zip(panels, names, strict=True):
        edges = _edges(simulation.table[name])
        tallest = 0.0
        for (label, columns), colour in zip(drawn.items(), cycle(COLOURS), strict=False):
            heights = _heights(columns[name], edges)
            axes.stairs(heights, edges, fill=True, color=colour, alpha=0.3, label=label)
            tallest = max(tallest, heights.max())
            if label in real:
                heights = result["real_density"].sel(real_group=label, histogram=name).values[: len(edges) - 1]
                axes.stairs(heights, edges, color=colour, linewidth=0.8, linestyle=(0, (2, 1)))
                tallest = float(np.nanmax(heights, initial=tallest))
            if "mean" in result and label in result["group"]:
                at = np.linspace(edges[0], edges[-1], 200)[1:]
                axes.plot(at, _density(at, result.sel(group=label, column=name)), color=colour, linewidth=1.1)
        axes.set(title=name, yticks=[], ylim=(0, 1.15 * tallest or 1))
        axes.locator_params(axis="x", nbins=4)
        axes.spines["left"].set_visible(False)
    if simulation.by:
        patches = [patch for patch in figure.axes[0].patches if patch.get_fill()]
        labels = [f"{simulation.by} {label}" for label in drawn]
        figure.legend(patches, labels, loc="outside lower center", ncols=MOST_GROUPS)
    parts = [
        "The drawn columns (shaded)",
        *(["the densities that they were drawn from (curves)"] if "mean" in result else []),
        *(["the real table (dashed)"] if real else []),
    ]
    caption = "; ".join(parts) + ". The outer 0.5% at each end are not shown."
    yield Plot("columns", figure, caption + _shown(len(names), len(numeric), len(drawn), result.sizes["group"]))


def correlation_maps(simulation: DrawnTable, result: xr.Dataset) -> Iterator[Plot]:
    numeric = [name for name in _numeric(simulation) if name not in simulation.outcomes]
    if "spearman" in result:
        numeric = [name for name in numeric if result["mean"].sel(column=name).notnull().any()]
    elif "real_spearman" in result:
        numeric = result["real_column"].values.tolist()
    if len(names := numeric[:MOST_CORRELATED]) < 2:
        return
    drawn, maps = _by_group(simulation.table, simulation.by), {}
    for label, columns in drawn.items():
        where = f", {simulation.by} {label}" if simulation.by else ""
        if "spearman" in result and label in result["group"]:
            maps[f"Target{where}"] = result["spearman"].sel(group=label, column=names, column2=names).values
        elif "real_spearman" in result:
            maps["Real"] = result["real_spearman"].values
        maps[f"Drawn{where}"] = spearman([columns[name] for name in names])
    figure = new_figure(0.3 + min(4.0, 2.2 + 0.15 * len(names)) * len(drawn))
    figure.set_layout_engine("compressed")
    panels = figure.subplots(len(drawn), len(maps) // len(drawn), squeeze=False)
    for axes, (title, matrix) in zip(panels.flat, maps.items(), strict=True):
        draw_correlations(axes, matrix, names)
        axes.set_title(title)
    figure.colorbar(panels[0, 0].images[0], ax=panels[:, -1], shrink=0.8 / len(drawn), ticks=[-1, 0, 1])
    shown = _shown(len(names), len(numeric), len(drawn), result.sizes["group"])
    yield Plot("correlations", figure, f"Rank correlations among the columns.{shown}")


def _numeric(simulation: DrawnTable) -> list[str]:
    table = simulation.table
    return [name for name in table if name != simulation.by and not is_text(table[name]) and _finite(table[name]).size]


def _by_group(table: Columns, by: str | None) -> dict[str, Columns]:
    groups = list(groups_of(table, by).items())[:MOST_GROUPS] if table else []
    return {label: {name: values[rows] for name, values in table.items()} for label, rows in groups}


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


def _density(at: Floats, law: xr.Dataset) -> Floats:
    """NaN for a column that has no stated law."""
    mean, sd, shape, rate = (float(law[name]) for name in ("mean", "sd", "shape", "rate"))
    if np.isnan(shape):
        return np.exp(-0.5 * ((at - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    return np.exp(xlogy(shape, rate) + xlogy(shape - 1, at) - rate * at - gammaln(shape))


def _shown(columns: int, all_columns: int, groups: int, all_groups: int) -> str:
    counts = ((columns, all_columns, "columns"), (groups, all_groups, "groups"))
    parts = [f"{shown} of {total:,} {noun}" for shown, total, noun in counts if shown < total]
    return f" Shown are {' and '.join(parts)}." if parts else ""
