"""pandas data frames, as a user or the library of a typed format gives them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_any_real_numeric_dtype

from mixfw.errors import InputError
from mixfw.names import tidy
from mixfw.readers.table import Stored, Table

LONGEST_EXACT = 2**53


def read_frame(frame: pd.DataFrame) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the data must be a pandas DataFrame, not a {type(frame).__name__}.")
    table = _table(frame, "the data frame", frame.index.tolist())
    digest = hashlib.sha256(repr(table.names).encode())
    for column in table.columns:
        digest.update(column.tobytes() if isinstance(column, np.ndarray) else repr(column.to_pylist()).encode())
    return replace(table, sha256=digest.hexdigest())


def table_from_frame(frame: pd.DataFrame, source: str) -> Table:
    """A file's frame. Its rows are counted from 1, and an index other than a count holds the row labels."""
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Save it again with its rows.")
    labels = None if isinstance(frame.index, pd.RangeIndex) else _columns(frame.index.to_series().to_frame())[0]
    return replace(_table(frame, source, range(1, len(frame) + 1)), row_labels=labels)


def _table(frame: pd.DataFrame, source: str, row_names: Sequence[Any]) -> Table:
    names = [tidy(str(name)) for name in frame.columns]
    factors = (name for name, dtype in zip(names, frame.dtypes, strict=True) if isinstance(dtype, pd.CategoricalDtype))
    return Table(source, names, _columns(frame), row_names, declared_factors=frozenset(factors))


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
