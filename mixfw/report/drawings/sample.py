"""The rows analysed: how they were reached, and their features."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg

from mixfw.base.wording import listing
from mixfw.data.provenance import Analysis
from mixfw.engine.description import ALL, MOST_IN_FIGURES, PERCENTILES, UNDER_LIMIT
from mixfw.plugin.expressions.wording import in_words
from mixfw.plugin.figures import (
    COLOURS,
    GREY,
    INK,
    Plot,
    correlation_map,
    draw_boxes,
    draw_histogram,
    feature_panels,
    new_figure,
)
from mixfw.report.facts import flow_table
from mixfw.report.summary import OutcomeSummary
from mixfw.report.table_one import TableOne

MOST_GAPS_NAMED = 6
WIDE_RANGE = 30
"""Positive values whose largest is this many times their smallest get a logarithmic axis."""
BOX_CHARACTERS = 42
FLOW_INCHES, MARGIN = 7, 0.03
STEP_INCHES, LINE_INCHES = 0.6, 0.15


def flow_diagram(analysis: Analysis) -> Iterator[Plot]:
    """The participant flow, if any row was left out."""
    if analysis.rows_used == analysis.rows_read:
        return
    table, complete = flow_table(analysis), len(analysis.filters) + 1
    gaps = listing((f"{analysis.shown(name)}: {count:,}" for name, count in analysis.missing.items()), MOST_GAPS_NAMED)
    boxes = [("", f"{analysis.rows_read:,} rows read")]
    for place, (name, condition, excluded, unknown, left) in enumerate(table.values[1:].tolist(), 1):
        why = (
            f"with missing values ({gaps})"
            if place == complete
            else f"not meeting: {in_words(condition, analysis.shown)}"
        )
        lost = f"{excluded:,} excluded, {why}" + (f" (unknown for {unknown:,})" if unknown else "")
        boxes.append(
            (lost if excluded else "", f"{left:,} analysed" if place == complete else f"{left:,} left: {name}")
        )
    wrapped = [[textwrap.fill(text, BOX_CHARACTERS, max_lines=6) for text in pair] for pair in boxes]
    heights = [STEP_INCHES + LINE_INCHES * sum(text.count("\n") for text in pair) for pair in wrapped]
    depths = np.cumsum(heights) - heights[0] / 2
    figure = new_figure(sum(heights), width=FLOW_INCHES)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(sum(heights), 0))
    figure.set_layout_engine(None)
    axes.set_axis_off()
    frame = {"boxstyle": "square,pad=0.5", "edgecolor": INK, "linewidth": 0.7}
    axes.plot([0.25, 0.25], depths[[0, -1]], color=INK, linewidth=0.8)
    for (lost, left), depth, height in zip(wrapped, depths, heights, strict=True):
        axes.text(0.25, depth, left, ha="center", va="center", bbox=frame | {"facecolor": "#E3F0F8"})
        if lost:
            axes.plot([0.25, 0.52], [depth - height / 2] * 2, color=INK, linewidth=0.8)
            axes.text(0.52, depth - height / 2, lost, va="center", bbox=frame | {"facecolor": "white"})
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    right = max(text.get_window_extent(renderer).x1 for text in axes.texts) / figure.bbox.width + MARGIN
    figure.set_figwidth(FLOW_INCHES * max(1, right))  # wide letters can carry a box past the edge
    axes.set_xlim(0, max(1, right))
    yield Plot("flow", figure, "Participant flow. A row may lack several values.", data=table)


def distributions(outcome: OutcomeSummary, features: Mapping[str, Any], described: TableOne) -> Iterator[Plot]:
    """The features' percentiles, or the markers' mean calls. `features` is as the root's `samples` holds it."""
    if not features["shown"]:
        return
    if features["mean_calls"]:
        yield _mean_calls(*features["mean_calls"])
        return
    values = described.values.query("role == 'Features' and group == @ALL and not weighted", local_dict={"ALL": ALL})
    shown = values[values["column"].isin(features["shown"])].set_index("column")
    data = shown[shown["level"] == ""].reindex(columns=["label", *PERCENTILES])
    if data.empty:
        return
    under = shown["percent"][shown["level"] == UNDER_LIMIT].reindex(data.index) if "percent" in shown else None
    has_limits = under is not None and bool(under.notna().any())
    figure, (axes, *others) = feature_panels(data["label"].tolist(), 1 + has_limits)
    draw_boxes(axes, data[["p5", "q1", "median", "q3", "p95"]].to_numpy(float), COLOURS[0])
    if is_wide := data["p95"].max() > WIDE_RANGE * data["p5"].min() > 0:
        axes.set_xscale("log")
    axes.set_xlabel("Value, in each feature's own unit" + (" (logarithmic axis)" if is_wide else ""))
    if under is not None and has_limits:
        data["percent_under_limit"] = under
        bars = others[0].barh(range(len(data)), under.fillna(0), height=0.6, color=GREY)
        others[0].bar_label(bars, ["" if np.isnan(share) else f"{share:.1f}" for share in under], padding=3)
        others[0].set(xlim=(0, 100), xlabel="Under the limit of detection (%)")
    caption = "The features before any transform: median, quartiles, and 5th and 95th percentiles, unweighted."
    yield Plot("features", figure, caption + _of_all(len(data), outcome), data=data.reset_index())


def _mean_calls(counts: list[int], edges: list[float]) -> Plot:
    figure = new_figure(2.4)
    axes = figure.subplots()
    draw_histogram(axes, counts, edges, fill=True, color=COLOURS[0])
    axes.set(xlabel="Mean call: for counts of an allele, twice its frequency", ylabel="Markers")
    return Plot("features", figure, f"The mean calls of all {sum(counts):,} markers.")


def correlations(outcome: OutcomeSummary, features: Mapping[str, Any]) -> Iterator[Plot]:
    """The map of the features' correlations."""
    names, matrix, every = features["correlated"], np.array(features["correlation"], float), features["one_row_in"]
    if len(names) < 2:
        return
    labels = list(map(outcome.labels, names))
    caption = (
        "Spearman correlations of the features as analysed, unweighted."
        + (f" They are from one row in {every}." if every > 1 else "")
        + _of_all(len(names), outcome)
    )
    data = pd.DataFrame(matrix, pd.Index(labels, name=""), labels).reset_index(allow_duplicates=True)
    yield Plot("correlations", correlation_map(matrix, labels, "Spearman correlation"), caption, data=data)


def _of_all(shown: int, outcome: OutcomeSummary) -> str:
    total = len(outcome.analysis.features)
    which = "" if total <= MOST_IN_FIGURES else "the strongest " if outcome.rows else "the first "
    return f" Shown are {which}{shown} of {total:,} features." if shown < total else ""
