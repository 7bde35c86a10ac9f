"""A figure's data, read off what it draws, so that no plugin has to state them a second time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import Collection, FillBetweenPolyCollection, LineCollection, PathCollection, QuadMesh
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import AxLine, Line2D
from matplotlib.patches import Patch, StepPatch
from matplotlib.text import Annotation, Text
from matplotlib.ticker import LogFormatter, ScalarFormatter

from mixfw.report.labels import Labels

NAMES = ("panel", "x_axis", "y_axis", "series", "mark", "x_name", "y_name")
NUMBERS = ("x", "x_end", "y", "y_end", "value")
COLOUR_BAR = "<colorbar>"

Marks = dict[str, Any]


def figure_data(figure: Figure, labels: Labels) -> pd.DataFrame:
    """A row for each point, bar, segment or cell, in the units of its axes."""
    panels = [axes for axes in figure.axes if axes.get_label() != COLOUR_BAR]
    marks = [marks for number, axes in enumerate(panels, 1) for marks in _panel(axes, number, labels)]
    # One frame for each artist would take longer than drawing it.
    sizes = [max(map(np.size, own.values())) for own in marks]
    present = [name for name in (*NAMES, *NUMBERS, "text") if any(name in own for own in marks)]
    columns = {
        name: np.concatenate([_filled(own, name, size) for own, size in zip(marks, sizes, strict=True)])
        for name in present
    }
    return pd.DataFrame(columns)


def _filled(marks: Marks, name: str, size: int) -> Any:
    gap, kind = (np.nan, float) if name in NUMBERS else ("", object)
    return np.broadcast_to(np.ma.filled(np.ma.asarray(marks.get(name, gap), kind), gap).ravel(), size)


def named_ticks(axis: Axis) -> dict[float, str]:
    """By their place. An axis of numbers has none."""
    formatter, places = axis.get_major_formatter(), list(axis.get_majorticklocs())
    if isinstance(formatter, ScalarFormatter | LogFormatter):
        return {}
    return dict(zip(places, formatter.format_ticks(places), strict=True))


def _panel(axes: Axes, number: int, labels: Labels) -> Iterator[Marks]:
    title = " ".join((axes.get_title() or axes.get_title("left")).split())
    about = {"panel": f"{number}: {labels.in_text(title)}" if title else str(number)}
    ticks = {}
    for side, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        about[f"{side}_axis"] = labels.in_text(" ".join(axis.get_label_text().split()))
        if named := named_ticks(axis):
            ticks[side] = pd.Series(map(labels.in_text, named.values()), np.array([*named], float)).sort_index()
    bars = [container for container in axes.containers if isinstance(container, BarContainer)]
    in_bars = {bar for container in bars for bar in container}
    others = (*axes.lines, *axes.collections, *axes.images, *axes.patches, *axes.texts)
    drawn: list[tuple[Artist | BarContainer, Marks]] = [(container, _bars(container)) for container in bars]
    drawn += [(artist, _marks(artist, axes)) for artist in others if artist not in in_bars]
    for place, (artist, marks) in enumerate(drawn, 1):
        if marks and all(map(np.size, marks.values())):
            label = str(artist.get_label() or "_")
            names = {f"{side}_name": _nearest(named, marks[side]) for side, named in ticks.items() if side in marks}
            yield about | names | marks | {"series": str(place) if label.startswith("_") else labels.in_text(label)}


def _nearest(names: "pd.Series[Any]", places: Any) -> Any:
    found = names.index.get_indexer(pd.Index(np.ravel(places), float), method="nearest", tolerance=0.5)
    return np.append(names.to_numpy(object), "")[found]


def _bars(bars: BarContainer) -> Marks:
    left, bottom, width, height = np.reshape([bar.get_bbox().bounds for bar in bars], (-1, 4)).T
    if bars.orientation == "horizontal":
        return {"mark": "bar", "x": left, "x_end": left + width, "y": bottom + height / 2}
    return {"mark": "bar", "x": left + width / 2, "y": bottom, "y_end": bottom + height}


def _marks(artist: Artist, axes: Axes) -> Marks:
    match artist:
        case AxLine():
            return {}
        case Line2D():
            return _in_data(_at("line", artist.get_xydata()), artist.get_transform(), axes)
        case PathCollection():
            shades = {} if artist.get_array() is None else {"value": artist.get_array()}
            return _in_data(_at("point", artist.get_offsets()) | shades, artist.get_offset_transform(), axes)
        case LineCollection() if all(len(segment) in (0, 2) for segment in artist.get_segments()):
            ends = np.reshape([segment for segment in artist.get_segments() if len(segment)], (-1, 4)).T
            return {"mark": "segment", **dict(zip(("x", "y", "x_end", "y_end"), ends, strict=True))}
        case FillBetweenPolyCollection():
            return _band(artist)
        case QuadMesh():
            corners = np.asarray(artist.get_coordinates())
            return _cells((corners[1:, 1:] + corners[:-1, :-1]) / 2, artist.get_array())
        case AxesImage():
            return _image(artist)
        case Collection():
            return _at("outline", _vertices(artist))
        case StepPatch():
            heights, edges, _ = artist.get_data()
            return {"mark": "step", "x": edges[:-1], "x_end": edges[1:], "y": heights}
        case Patch():
            vertices = artist.get_patch_transform().transform(artist.get_path().vertices)
            return _in_data(_at("outline", vertices), artist.get_data_transform(), axes)
        case Annotation():
            return _at("text", artist.xy) | {"text": artist.get_text()} if artist.xycoords == "data" else {}
        case Text():
            text = _at("text", artist.get_position()) | {"text": artist.get_text()}
            return _in_data(text, artist.get_transform(), axes)
    return {}


def _at(mark: str, points: Any) -> Marks:
    pairs: Any = np.ma.asarray(points, float)
    return {"mark": mark, "x": pairs[..., 0].ravel(), "y": pairs[..., 1].ravel()}


def _in_data(marks: Marks, transform: Any, axes: Axes) -> Marks:
    """Of a line across the panel, or of a rug, only one coordinate is data."""
    if transform is axes.transData:
        return marks
    kept = {id(axes.get_xaxis_transform()): "x", id(axes.get_yaxis_transform()): "y"}.get(id(transform))
    return {"mark": "position", kept: pd.unique(np.asarray(marks[kept]))} if kept else {}


def _vertices(collection: Collection) -> Any:
    return np.concatenate([np.empty((0, 2)), *(path.vertices for path in collection.get_paths())])


def _band(band: Any) -> Marks:
    along, across = ("x", "y") if band.t_direction == "x" else ("y", "x")
    edges = pd.DataFrame(_vertices(band), columns=["x", "y"]).groupby(along)[across]
    return {"mark": "band", along: edges.min().index, across: edges.min(), f"{across}_end": edges.max()}


def _image(image: AxesImage) -> Marks:
    values: Any = image.get_array()
    left, right, bottom, top = image.get_extent()
    first, last = (top, bottom) if image.origin == "upper" else (bottom, top)
    x, y = np.linspace(left, right, 2 * values.shape[1] + 1), np.linspace(first, last, 2 * values.shape[0] + 1)
    return _cells(np.stack(np.meshgrid(x[1::2], y[1::2]), axis=-1), values)


def _cells(centres: Any, values: Any) -> Marks:
    """A picture in three colours has no one value to a cell."""
    return _at("cell", centres) | ({"value": values} if 2 * np.size(values) == centres.size else {})
