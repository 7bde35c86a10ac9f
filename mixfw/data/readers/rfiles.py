"""R's data frames and matrices, from saveRDS or save."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.base.files import decode
from mixfw.base.wording import listing
from mixfw.data.readers.choice import chosen
from mixfw.data.readers.frame import ValueLabels, date_texts, labelled_table
from mixfw.data.table import Table

Attributes = Mapping[str, Any]

MISSING_INTEGER64 = np.iinfo(np.int64).min


@dataclass(frozen=True)
class _Labelled:
    codes: pd.Series
    labels: ValueLabels


@dataclass(frozen=True)
class _Frame:
    columns: list[tuple[str, Any]]
    height: int
    row_names: Any


def read_r(content: bytes, source: str, name: str | None, holding: str | None) -> Table:
    """Of several tables in a workspace or a list, `name` picks one, or else the column `holding` does."""
    found = _load(content, source)
    objects = found if isinstance(found, Mapping) else {source: found}
    frames = {str(key): frame for key, value in objects.items() if (frame := _as_frame(value))}
    if not frames:
        raise InputError(f"{source} holds no data frame and no matrix of numbers. Save as.data.frame() of the data.")
    if name is not None and not isinstance(found, Mapping):
        raise InputError(f"{source} holds one table, which has no name. Remove `sheet`.")
    names = {key: [label for label, _ in frame.columns] for key, frame in frames.items()}
    key = chosen(names, name, holding, source, "table")
    if len(frames) == 1:
        return _table(frames[key], source)
    return replace(_table(frames[key], f"{source} (table {key})"), sheet=key)


def _load(content: bytes, source: str) -> Any:
    import rdata

    constructors = {
        "data.frame": _data_frame,
        "factor": _factor,
        "Date": lambda days, _: date_texts(_numbers(days).ravel() * 86_400),
        "POSIXct": lambda seconds, _: date_texts(_numbers(seconds).ravel()),
        "integer64": _integer64,
        "haven_labelled": _labelled,
        "labelled": _labelled,
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # of each class, such as a tibble's, that it passes over
            parsed = rdata.parser.parse_data(content)
            return rdata.conversion.convert(parsed, constructors, default_encoding=parsed.extra.encoding or "utf_8")
    except Exception as error:  # rdata has no error of its own: a damaged file raises anything
        raise InputError(
            f"{source} cannot be read as an R file ({str(error) or type(error).__name__:.100}). "
            "Save the data frame alone, with saveRDS()."
        ) from None


def _data_frame(columns: Any, attributes: Attributes) -> _Frame:
    named, row_names = [(str(name), columns[name]) for name in attributes["names"]], attributes["row.names"]
    if np.ma.is_masked(row_names):  # a mere count is stored as NA and the number of rows
        return _Frame(named, abs(row_names[1]), None)
    return _Frame(named, len(row_names), row_names)


def _factor(codes: Any, attributes: Attributes) -> pd.Series:
    levels = [decode(level) if isinstance(level, bytes) else level for level in attributes["levels"]]
    labels = _series(codes).map(dict(enumerate(levels, start=1)))
    return pd.Series(pd.Categorical(labels, pd.Index(levels).dropna().unique()))


def _integer64(bits: Any, _: Attributes) -> pd.Series:
    whole = np.asarray(bits, dtype=float).view(np.int64)
    return pd.Series(whole, dtype="Int64").mask(whole == MISSING_INTEGER64)


def _labelled(values: Any, attributes: Attributes) -> Any:
    if not {"labels", "na_values", "na_range"} & attributes.keys():
        return NotImplemented  # Hmisc has a class of the same name, for a column that only has a title
    codes = _series(values)
    codes = codes.mask(codes.isin(attributes.get("na_values", [])))
    if "na_range" in attributes:
        codes = codes.mask(codes.between(*attributes["na_range"]))
    named = attributes.get("labels")
    return _Labelled(codes, {code: str(label) for label, code in _series_by_name(named).items()})


def _series_by_name(vector: Any) -> pd.Series:
    """rdata keeps the names of a vector of numbers, but not those of text."""
    return vector.to_series() if isinstance(vector, xr.DataArray) else pd.Series()


def _as_frame(value: Any) -> _Frame | None:
    if isinstance(value, _Frame):
        return value
    if not isinstance(value, np.ndarray | xr.DataArray) or value.ndim != 2:
        return None
    row_names, names = _dimnames(value)
    names = [f"V{column + 1}" for column in range(value.shape[1])] if names is None else names
    return _Frame(list(zip(map(str, names), _numbers(value).T, strict=True)), len(value), row_names)


def _dimnames(matrix: Any) -> list[Any]:
    if not isinstance(matrix, xr.DataArray):
        return [None, None]
    return [matrix[dim].values if dim in matrix.coords else None for dim in matrix.dims]


def _table(found: _Frame, source: str) -> Table:
    columns = list(_flattened(found))
    labels = {name: column.labels for name, column in columns if isinstance(column, _Labelled)}
    values = [column.codes if isinstance(column, _Labelled) else _series(column) for _, column in columns]
    usable = {at: column for at, column in enumerate(values) if len(column) == found.height}
    frame = pd.DataFrame(usable).set_axis([columns[at][0] for at in usable], axis=1)
    if usable and found.row_names is not None:
        frame.index = pd.Index(found.row_names)
    table = labelled_table(frame, labels, source)
    if skipped := [name for at, (name, _) in enumerate(columns) if at not in usable]:
        note = f"{source}: skipped, as they do not hold one value per row: {listing(skipped)}."
        return table.with_notes(note)
    return table


def _flattened(frame: _Frame) -> Iterator[tuple[str, Any]]:
    """A column may itself be a matrix, as scale() returns, or a data frame."""
    for name, column in frame.columns:
        if (inner := _as_frame(column)) is None:
            yield name, column
        else:
            parts = list(_flattened(inner))
            yield from ((name if len(parts) == 1 else f"{name}.{label}", part) for label, part in parts)


def _series(vector: Any) -> pd.Series:
    if isinstance(vector, pd.Series):
        return vector
    if not isinstance(vector, np.ndarray | xr.DataArray):
        return pd.Series([str(item) for item in (vector.values() if isinstance(vector, Mapping) else vector)])
    if vector.dtype.kind == "b":
        return pd.Series(_numbers(vector).ravel()).map({0: "FALSE", 1: "TRUE"})
    return pd.Series(np.ravel(_numbers(vector) if vector.dtype.kind in "if" else np.asarray(vector)))


def _numbers(array: Any) -> Any:
    numbers = np.ma.filled(np.ma.asarray(array).astype(float), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)  # R's NA is a signalling NaN, which NumPy would warn of
