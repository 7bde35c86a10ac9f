"""Readies any plugin's figure for its files: labels in place of names, and a layout that is worked out once."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FixedLocator, LogFormatter, LogLocator, NullLocator

from mixfw.plugin.figures import WIDTH_INCHES
from mixfw.report.artists import named_ticks
from mixfw.report.labels import Labels

SHORT_TICK, LONGEST_TICK = 12, 42
CHARACTER_INCHES = 0.065
FEW_DECADES, MOST_LOG_TICKS = 300, 8
MOST_VECTOR_MARKS = 2000
"""More points or cells than this go into the PDF as a picture. The text and the axes stay editable."""


def finish(figure: Figure, labels: Labels) -> None:
    if labels:
        for text in figure.findobj(Text):
            text.set_text(labels.in_text(text.get_text()))
    fixed = set()
    for axes in figure.axes:
        for mark in axes.collections:
            places = mark.get_coordinates() if isinstance(mark, QuadMesh) else mark.get_offsets()
            mark.set_rasterized(mark.get_rasterized() or np.size(places) / 2 > MOST_VECTOR_MARKS)
        for line in axes.lines:
            is_scatter = line.get_marker() not in ("None", "")
            line.set_rasterized(line.get_rasterized() or (is_scatter and np.size(line.get_xdata()) > MOST_VECTOR_MARKS))
        for frame in (axes.patch, *axes.spines.values()):
            frame.set_in_layout(False)  # they add nothing to the panel's own box, and are slow to measure
        for axis in (axes.xaxis, axes.yaxis) if axes.name == "rectilinear" else ():
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)  # or its ticks are measured to place it, at every pass
            if axis.major not in fixed:  # panels may share their ticks
                fixed.add(axis.major)
                _fix_ticks(axis, labels)
    figure.set_size_inches(figure.get_size_inches() + _room_for_names(figure))
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def _room_for_names(figure: Figure) -> tuple[float, float]:
    """Inches across and down. A figure is sized for short names, and long ones would squeeze its panels away."""

    def excess(ticks: Iterable[Text]) -> float:
        longest = max((len(line) for tick in ticks for line in tick.get_text().split("\n")), default=0)
        return CHARACTER_INCHES * max(0, longest - SHORT_TICK)

    panels = [axes for axes in figure.axes[:1] if axes.axison]
    across = excess(tick for axes in panels for tick in axes.get_yticklabels())
    down = excess(tick for axes in panels for tick in axes.get_xticklabels() if tick.get_rotation())
    return min(across, max(0, WIDTH_INCHES - figure.get_figwidth())), down


def _fix_ticks(axis: Axis, labels: Labels) -> None:
    """Matplotlib would else choose and word them anew, a dozen times over."""
    formatter, (low, high) = axis.get_major_formatter(), sorted(axis.get_view_interval())
    ticks = {place: _shortened(labels.in_text(name)) for place, name in named_ticks(axis).items()}
    if isinstance(formatter, LogFormatter):  # its own texts need mathtext
        steps = LogLocator(subs=(1, 2, 5) if high < FEW_DECADES * low else (1,), numticks=MOST_LOG_TICKS)
        ticks = {place: f"{place:g}" for place in steps.tick_values(low, high) if low <= place <= high}
        axis.set_minor_locator(NullLocator())
    elif not ticks:
        places, slack = list(axis.get_majorticklocs()), 1e-9 * (high - low)
        texts = zip(places, formatter.format_ticks(places), strict=True)
        ticks = {place: text for place, text in texts if low - slack <= place <= high + slack}
    wording = FixedFormatter(list(ticks.values()))
    wording.set_offset_string(formatter.get_offset())
    axis.set_major_locator(FixedLocator(list(ticks)))
    axis.set_major_formatter(wording)


def _shortened(name: str) -> str:
    """Names that differ only at their end stay apart."""
    half = LONGEST_TICK // 2
    lines = name.split("\n")
    return "\n".join(line if len(line) <= LONGEST_TICK else f"{line[: half - 1]}…{line[-half:]}" for line in lines)
