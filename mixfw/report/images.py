"""Draws figures in one style, each as a PNG, a PDF and a table of its data."""

import gc
import io
import os
import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import PIL.Image
import png
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FixedLocator, LogFormatter, LogLocator, NullLocator, ScalarFormatter
from matplotlib.transforms import Bbox

from mixfw.plugin.figures import COLOURS, RECORDED, WIDTH_INCHES, Plot
from mixfw.report.fonts import families

DOTS_PER_INCH = 300
DOTS_PER_METRE = round(DOTS_PER_INCH / 0.0254)
STAMP_INCHES = 0.22
STAMP_COLOUR = "#8A3300"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
    "text.usetex": False,
    "text.hinting": "no_hinting",  # it is for screens, and slow
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.unicode_minus": False,
    "legend.frameon": False,
    "figure.dpi": DOTS_PER_INCH,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": None,
    "savefig.transparent": False,
    "pdf.fonttype": 42,
}
MISSING_GLYPHS = "The figures' font lacks some characters of the names. Give those columns `labels` in another script."

SHORT_TICK, LONGEST_TICK = 12, 42
CHARACTER_INCHES = 0.065
FEW_DECADES, MOST_LOG_TICKS = 300, 8
MOST_VECTOR_MARKS = 3000
"""More points or cells than this go into the PDF as a picture. The text and the axes stay editable."""

TEXT_COLUMNS = ("panel", "x_axis", "y_axis", "series", "mark", "x_name", "y_name")
NUMBER_COLUMNS = ("x", "x_end", "y", "y_end", "value")
"""With `TEXT_COLUMNS`, those of a figure's CSV file."""


@dataclass(frozen=True)
class Drawing:
    """Some figures that are yet to be drawn."""

    stem: str
    """Begins the names of its files."""
    draw: Callable[[], Iterable[Plot]]
    place: Hashable = None
    """What a template asks for its figures by. Default: `stem`."""
    stamp: str = ""
    """What must stay with the figure when it is taken out of the report, such as `ignores weights`."""


@dataclass(frozen=True, eq=False)
class Image:
    """A finished figure, with the content of its files."""

    place: Hashable
    name: str
    stem: str
    caption: str
    row_level: bool
    inches: float
    png: bytes
    pdf: bytes
    data: pd.DataFrame | None
    is_diagnostic: bool


def draw_images(drawings: Iterable[Drawing]) -> tuple[list[Image], list[str]]:
    """Also returns warnings: a fault in a drawing must not cost the fitted results."""
    images: list[Image] = []
    faults: list[str] = []
    show_warning = warnings.showwarning

    def note_glyphs(message: Warning | str, *rest: Any) -> None:
        """One warning in the report, for matplotlib's one to each character."""
        if "Glyph" in str(message):
            faults.append(MISSING_GLYPHS)
        else:
            show_warning(message, *rest)

    with matplotlib.rc_context(STYLE | {"font.family": families()}), warnings.catch_warnings(), ExitStack() as at_exit:
        warnings.showwarning = note_glyphs  # type: ignore[assignment]
        gc.freeze()  # drawing makes so many objects that the collector would search the whole process several times
        at_exit.callback(gc.unfreeze)
        if gc.isenabled():
            gc.disable()  # once for each figure is enough
            at_exit.callback(gc.enable)
        for drawing in drawings:
            try:
                for plot in drawing.draw():
                    gc.collect()  # the last figure's pixels are held by a cycle
                    images.append(_image(plot, drawing))
            except Exception as error:
                faults.append(f"{drawing.stem}: a figure failed ({type(error).__name__}: {error}).")
    return images, list(dict.fromkeys(faults))


def _image(plot: Plot, drawing: Drawing) -> Image:
    figure = plot.figure
    canvas = FigureCanvasAgg(figure)
    data = figure_data(figure) if plot.data is None else plot.data
    finish(figure)
    width, height = figure.get_size_inches()
    saving: dict[str, Any] = {"dpi": DOTS_PER_INCH}
    if drawing.stamp:
        data = None if data is None else data.assign(caveats=drawing.stamp)
        figure.text(0.005, -STAMP_INCHES / 2 / height, drawing.stamp, color=STAMP_COLOUR, size="small", va="center")
        saving["bbox_inches"] = Bbox.from_extents(0, -STAMP_INCHES, width, height)
    files = _png(canvas, **saving), _pdf(figure, **saving)
    place = drawing.stem if drawing.place is None else drawing.place
    stem = f"{drawing.stem}_{plot.name}"
    return Image(place, plot.name, stem, plot.caption, plot.row_level, width, *files, data, plot.is_diagnostic)


def _png(canvas: FigureCanvasAgg, **options: Any) -> bytes:
    """Without transparency, which many journals refuse.

    Pillow's own writer takes three times as long, since it tries filters on each row that do not shrink a figure.
    """
    canvas.print_figure(os.devnull, format="rgba", **options)  # it leaves the pixels on the canvas
    picture, file = PIL.Image.fromarray(np.asarray(canvas.renderer.buffer_rgba())), io.BytesIO()
    rows = np.frombuffer(picture.tobytes("raw", "RGB"), np.uint8).reshape(picture.height, -1)
    resolution = {"x_pixels_per_unit": DOTS_PER_METRE, "y_pixels_per_unit": DOTS_PER_METRE, "unit_is_meter": True}
    png.Writer(*picture.size, greyscale=False, compression=1, **resolution).write_packed(file, rows)
    return file.getvalue()


def _pdf(figure: Figure, **options: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="pdf", metadata={"CreationDate": None}, **options)
    return file.getvalue()


def figure_data(figure: Figure) -> pd.DataFrame | None:
    """A row for each mark that was recorded as it was drawn, in the units of its axes. None if there are none."""
    panels, parts = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"], []
    for number, axes in enumerate(panels, 1):
        title = " ".join((axes.get_title() or axes.get_title("left")).split())
        sides = {"x": axes.xaxis, "y": axes.yaxis}
        about = {f"{side}_axis": " ".join(axis.get_label_text().split()) for side, axis in sides.items()}
        about["panel"] = f"{number}: {title}" if title else str(number)
        ticks = {side: named for side, axis in sides.items() if (named := _named_ticks(axis))}
        for place, marks in enumerate(RECORDED.get(axes, ()), 1):
            names = {f"{side}_name": _nearest(ticks[side], marks[side]) for side in ticks.keys() & marks.keys()}
            columns = {**about, **marks, **names, "series": marks["series"] or str(place)}
            parts.append(dict(zip(columns, np.broadcast_arrays(*map(np.ravel, columns.values())), strict=True)))

    def joined(name: str) -> Any:
        gap, kind = (np.nan, float) if name in NUMBER_COLUMNS else ("", object)
        return np.concatenate([own.get(name, np.full(len(own["mark"]), gap)).astype(kind) for own in parts])

    present = [name for name in (*TEXT_COLUMNS, *NUMBER_COLUMNS, "text") if any(name in own for own in parts)]
    return pd.DataFrame({name: joined(name) for name in present}) if parts else None


def _named_ticks(axis: Axis) -> dict[float, str]:
    """By their place. An axis of numbers has none."""
    formatter, places = axis.get_major_formatter(), list(axis.get_majorticklocs())
    if isinstance(formatter, ScalarFormatter | LogFormatter):
        return {}
    return dict(sorted(zip(places, formatter.format_ticks(places), strict=True)))


def _nearest(ticks: dict[float, str], places: Any) -> Any:
    found = pd.Index(list(ticks), float).get_indexer(pd.Index(np.ravel(places), float), "nearest", tolerance=0.5)
    return np.array([*ticks.values(), ""], object)[found]


def finish(figure: Figure) -> None:
    """Fix the ticks and the layout, make room for long names, and turn dense layers into pictures."""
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
        if axes.name != "rectilinear":
            continue
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)  # or its ticks are measured to place it, at every pass
            if axis.major not in fixed:  # panels may share their ticks
                fixed.add(axis.major)
                _fix_ticks(axis)
            if not (axis.get_label_text() or any(part.get_visible() for part in axis.majorTicks[0].get_children())):
                axis.set_visible(False)  # or ticks that show nothing are made and measured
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


def _fix_ticks(axis: Axis) -> None:
    """Matplotlib would else choose and word them anew, a dozen times over."""
    formatter, (low, high) = axis.get_major_formatter(), sorted(axis.get_view_interval())
    ticks = {place: _shortened(name) for place, name in _named_ticks(axis).items()}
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
