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
    labels = None if isinstance(frame.index, pd.RangeIndex) else _column(frame.index.to_series())
    return replace(_table(frame, source, range(1, len(frame) + 1)), row_labels=labels)


def _table(frame: pd.DataFrame, source: str, row_names: Sequence[Any]) -> Table:
    names = [tidy(str(name)) for name in frame.columns]
    factors = (name for name, dtype in zip(names, frame.dtypes, strict=True) if isinstance(dtype, pd.CategoricalDtype))
    columns = [_column(series) for _, series in frame.items()]
    return Table(source, names, columns, row_names, declared_factors=frozenset(factors))


def _column(series: pd.Series) -> Stored:
    if is_any_real_numeric_dtype(series.dtype):
        numbers = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if not (np.abs(numbers) >= LONGEST_EXACT).any():  # a longer whole number is a key, which a float would round
            return numbers
    return pa.array(series.astype("string").fillna(""), pa.large_string())
