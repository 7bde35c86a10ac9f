"""pandas data frames, with the value labels that SPSS, Stata and R's haven attach to codes; and Parquet files."""

import hashlib
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_any_real_numeric_dtype

from mixfw.base.errors import InputError
from mixfw.base.files import decode
from mixfw.base.names import tidy
from mixfw.data.table import Stored, Table, code_text
from mixfw.numerics.arrays import Floats

LONGEST_EXACT = 2**53
SINGLE_DIGITS = (6, 7)

ValueLabels = Mapping[Any, str]


def read_frame(frame: pd.DataFrame) -> Table:
    """A user's frame, whose rows go by their labels in its index."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the data must be a pandas DataFrame, not a {type(frame).__name__}.")
    stored = _columns(frame)
    table = _table(frame, stored, "the data frame", frame.index.tolist())
    digest = hashlib.sha256(repr(table.names).encode())
    for column in stored:
        digest.update(column.tobytes() if isinstance(column, np.ndarray) else repr(column.to_pylist()).encode())
    return replace(table, sha256=digest.hexdigest())


def table_from_frame(frame: pd.DataFrame, source: str, about: Mapping[str, Mapping[str, Any]] | None = None) -> Table:
    """A file's frame. Its rows are counted from 1, and an index other than a count holds the row labels."""
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Save it again with its rows.")
    labels = None if isinstance(frame.index, pd.RangeIndex) else _columns(frame.index.to_series().to_frame())[0]
    return _table(frame, _columns(frame), source, range(1, len(frame) + 1), labels, about)


def _table(
    frame: pd.DataFrame,
    stored: list[Stored],
    source: str,
    row_names: Sequence[Any],
    row_labels: Stored | None = None,
    labels: Mapping[str, Mapping[str, Any]] | None = None,
) -> Table:
    names = [tidy(str(name)) for name in frame.columns]
    typed = zip(names, frame.dtypes, strict=True)
    factors = {name: dtype.categories for name, dtype in typed if isinstance(dtype, pd.CategoricalDtype)}

    def about(name: str) -> dict[str, Any]:
        order = [tidy(str(level)) for level in factors.get(name, ())]
        return {"is_factor": name in factors, "order": order, **(labels or {}).get(name, {})}

    return Table.of(source, names, stored, row_names, row_labels, about)


def _columns(frame: pd.DataFrame) -> list[Stored]:
    """The numeric columns are converted as one block, since a frame may have 20,000."""
    dtypes = frame.dtypes.tolist()
    is_numeric = {dtype: is_any_real_numeric_dtype(dtype) for dtype in set(dtypes)}
    numeric = [at for at, dtype in enumerate(dtypes) if is_numeric[dtype]]
    numbers_only = frame if len(numeric) == len(dtypes) else frame.take(numeric, axis=1)
    gap: dict[str, Any] = (
        {} if all(isinstance(own, np.dtype) for own in is_numeric if is_numeric[own]) else {"na_value": np.nan}
    )
    block = np.array(numbers_only.to_numpy(dtype=float, **gap).T, order="C")
    _restore_decimals(block)
    # A longer whole number is a key, which a float would round.
    is_key = np.any((block >= LONGEST_EXACT) | (block <= -LONGEST_EXACT), axis=1).tolist()
    numbers = {at: block[index] for index, at in enumerate(numeric) if not is_key[index]}
    return [numbers[at] if at in numbers else _text(frame.iloc[:, at]) for at in range(len(dtypes))]


def _restore_decimals(block: Floats) -> None:
    """In single precision 99.9 is 99.90000153. A column of such numbers gets back the decimals that were typed."""
    with np.errstate(all="ignore"):
        is_double = (block.astype(np.float32) != block) & ~np.isnan(block)
        for column in (block[at] for at in np.flatnonzero(~is_double.any(axis=1))):
            if (fractions := np.flatnonzero(8 * column % 1 > 0)).size:
                single = column[fractions]
                for digits in reversed(SINGLE_DIGITS):
                    scale = 10 ** (digits - 1 - np.floor(np.log10(np.abs(single))))
                    typed = np.round(single * scale) / scale
                    column[fractions] = np.where(typed.astype(np.float32) == single, typed, column[fractions])


def _text(series: pd.Series) -> pa.Array:
    if series.dtype == object and any(isinstance(cell, bytes) for cell in series):
        series = series.map(lambda cell: decode(cell) if isinstance(cell, bytes) else cell)
    return pa.array(series.astype("string").fillna(""), pa.large_string())


def labelled_table(frame: pd.DataFrame, labels: Mapping[str, ValueLabels], source: str) -> Table:
    """Codes that all carry labels become levels. A column with a few labels, such as 99 for refused, stays as it is."""
    about: dict[str, dict[str, Any]] = {}
    for name in frame.columns[~frame.columns.duplicated(keep=False)].intersection(list(labels)):
        present = [
            code if isinstance(code, str) else float(code) for code in frame[name].dropna().unique() if code != ""
        ]
        found = {code: tidy(labels[name][code]) for code in sorted(present) if labels[name].get(code, "").strip()}
        if found and len(found) == len(present):
            about[tidy(name)] = {"value_labels": (levels := _told_apart(found))}
            frame[name] = pd.Categorical(frame[name].map(levels), list(dict.fromkeys(levels.values())))
        else:
            about[tidy(name)] = {"labelled_numbers": {code: found[code] for code in found if not isinstance(code, str)}}
    return table_from_frame(frame, source, about)


def date_texts(seconds: Floats) -> pd.Series:
    """Seconds since 1970 as `2001-02-03`, with the time of day if any has one. No date is too far off to be written."""
    known = np.abs(seconds) < LONGEST_EXACT
    times = np.round(np.where(known, seconds, 0)).astype("datetime64[s]")
    text = np.datetime_as_string(times, "D" if (times == times.astype("datetime64[D]")).all() else "s")
    return pd.Series(text, dtype="string").str.replace("T", " ").where(known)


def _told_apart(labels: ValueLabels) -> ValueLabels:
    counts = Counter(labels.values())
    return {code: f"{label} ({code_text(code)})" if counts[label] > 1 else label for code, label in labels.items()}


def read_parquet(content: bytes, source: str) -> Table:
    """The table in a Parquet file."""
    try:
        frame = pd.read_parquet(io.BytesIO(content), dtype_backend="numpy_nullable", use_threads=False)
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        return table_from_frame(frame, source)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0].removeprefix("Could not open Parquet input source '<Buffer>': ")
        raise InputError(f"{source} cannot be read as Parquet ({cause}). Copy or save it again.") from None
