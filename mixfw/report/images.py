"""Draws figures in one style, each as a PNG, a PDF and a table of its data."""

import gc
import io
import logging
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from mixfw.plugin.figures import COLOURS, Plot
from mixfw.report.finishing import figure_data, finish

DOTS_PER_INCH = 180
STAMP_INCHES = 0.22
STAMP_COLOUR = "#8A3300"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
    "text.usetex": False,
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
    "pdf.fonttype": 42,
}
MISSING_GLYPHS = "The figures' font lacks some characters of the names. Give those columns `labels` in another script."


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


def draw_images(drawings: Iterable[Drawing]) -> tuple[list[Image], list[str]]:
    """Also returns warnings: a fault in a drawing must not cost the fitted results."""
    images: list[Image] = []
    faults: list[str] = []
    with matplotlib.rc_context(STYLE), _without_old_garbage(), warnings.catch_warnings():
        warnings.showwarning = _noting_glyphs(faults, warnings.showwarning)
        for drawing in drawings:
            try:
                for plot in drawing.draw():
                    gc.collect()  # the last figure's pixels are held by a cycle
                    images.append(_image(plot, drawing))
            except Exception as error:
                faults.append(f"{drawing.stem}: a figure failed ({type(error).__name__}: {error}).")
    return images, list(dict.fromkeys(faults))


def _noting_glyphs(faults: list[str], show: Callable[..., None]) -> Callable[..., None]:
    """One warning in the report, for matplotlib's one to each character."""
    return lambda message, *rest: faults.append(MISSING_GLYPHS) if "Glyph" in str(message) else show(message, *rest)


@contextmanager
def _without_old_garbage() -> Iterator[None]:
    """Drawing makes so many objects that the collector would search the whole process several times."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _image(plot: Plot, drawing: Drawing) -> Image:
    figure = plot.figure
    FigureCanvasAgg(figure)
    data = figure_data(figure) if plot.data is None else plot.data
    finish(figure)
    width, height = figure.get_size_inches()
    saving: dict[str, Any] = {"dpi": DOTS_PER_INCH}
    if drawing.stamp:
        data = None if data is None else data.assign(caveats=drawing.stamp)
        figure.text(0.005, -STAMP_INCHES / 2 / height, drawing.stamp, color=STAMP_COLOUR, size="small", va="center")
        saving["bbox_inches"] = Bbox.from_extents(0, -STAMP_INCHES, width, height)
    png = _saved(figure, format="png", pil_kwargs={"compress_level": 3}, **saving)
    with _pdf_fonts(figure):
        pdf = _saved(figure, format="pdf", metadata={"CreationDate": None}, **saving)
    place = drawing.stem if drawing.place is None else drawing.place
    return Image(place, plot.name, f"{drawing.stem}_{plot.name}", plot.caption, plot.row_level, width, png, pdf, data)


def _saved(figure: Figure, **options: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, **options)
    return file.getvalue()


@contextmanager
def _pdf_fonts(figure: Figure) -> Iterator[None]:
    """Helvetica, which every PDF reader has, if it covers the text. Embedding a font takes longer than drawing."""
    text = "".join(each.get_text() for each in figure.findobj(Text))
    is_covered = text.encode("cp1252", "ignore").decode("cp1252") == text
    log = logging.getLogger("matplotlib.font_manager")
    level = log.level
    log.setLevel(logging.ERROR)  # it remarks that Helvetica calls its normal weight medium
    try:
        with matplotlib.rc_context({"pdf.use14corefonts": is_covered}):
            yield
    finally:
        log.setLevel(level)
