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
from mixfw.base.names import tidy
from mixfw.base.wording import listing
from mixfw.data.table import Stored, Table, code_text

LONGEST_EXACT = 2**53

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


def table_from_frame(frame: pd.DataFrame, source: str, value_labels: Mapping[str, ValueLabels] | None = None) -> Table:
    """A file's frame. Its rows are counted from 1, and an index other than a count holds the row labels."""
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Save it again with its rows.")
    labels = None if isinstance(frame.index, pd.RangeIndex) else _columns(frame.index.to_series().to_frame())[0]
    return _table(frame, _columns(frame), source, range(1, len(frame) + 1), labels, value_labels)


def _table(
    frame: pd.DataFrame,
    stored: list[Stored],
    source: str,
    row_names: Sequence[Any],
    row_labels: Stored | None = None,
    value_labels: Mapping[str, ValueLabels] | None = None,
) -> Table:
    names, labels = [tidy(str(name)) for name in frame.columns], value_labels or {}
    factors = {name for name, dtype in zip(names, frame.dtypes, strict=True) if isinstance(dtype, pd.CategoricalDtype)}

    def about(name: str) -> dict[str, Any]:
        return {"is_factor": name in factors, "value_labels": labels.get(name, {})}

    return Table.of(source, names, stored, row_names, row_labels, about)


def _columns(frame: pd.DataFrame) -> list[Stored]:
    """The numeric columns are converted as one block, since a frame may have 20,000."""
    dtypes = frame.dtypes.tolist()
    is_numeric = {dtype: is_any_real_numeric_dtype(dtype) for dtype in set(dtypes)}
    numeric = [at for at, dtype in enumerate(dtypes) if is_numeric[dtype]]
    block = np.array(frame.take(numeric, axis=1).to_numpy(dtype=float, na_value=np.nan).T, order="C")
    # A longer whole number is a key, which a float would round.
    is_key = np.any((block >= LONGEST_EXACT) | (block <= -LONGEST_EXACT), axis=1).tolist()
    numbers = {at: block[index] for index, at in enumerate(numeric) if not is_key[index]}
    return [numbers[at] if at in numbers else _text(frame.iloc[:, at]) for at in range(len(dtypes))]


def _text(series: pd.Series) -> pa.Array:
    return pa.array(series.astype("string").fillna(""), pa.large_string())


def labelled_table(frame: pd.DataFrame, labels: Mapping[str, ValueLabels], source: str) -> Table:
    """Codes that all carry labels become levels. A column with a few labels, such as 99 for refused, stays as it is."""
    levels, partial = {}, []
    for name in frame.columns[~frame.columns.duplicated(keep=False)].intersection(list(labels)):
        present = [
            code if isinstance(code, str) else float(code) for code in frame[name].dropna().unique() if code != ""
        ]
        found = {code: tidy(labels[name][code]) for code in present if labels[name].get(code, "").strip()}
        if found and len(found) == len(present):
            levels[name] = _told_apart(found)
            frame[name] = frame[name].map(levels[name]).astype("category")
        elif found:
            code = max(found)
            partial.append(f"{name} ({code_text(code)} is {found[code]!r})")
    note = (
        f"{source}: only some codes carry a label, so all count as they stand, in {listing(partial, 5)}. "
        "List any that mark a gap under `missing`."
    )
    table = table_from_frame(frame, source, {tidy(name): own for name, own in levels.items()})
    return table.with_notes(note) if partial else table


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
