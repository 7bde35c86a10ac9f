"""pandas data frames."""

import hashlib

import numpy as np
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from mixfw.errors import InputError
from mixfw.names import tidy
from mixfw.numerics.arrays import Floats
from mixfw.readers.table import Table


def read_frame(frame: pd.DataFrame) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the data must be a pandas DataFrame, not a {type(frame).__name__}.")
    names = [tidy(str(name)) for name in frame.columns]
    columns = [_column(series) for _, series in frame.items()]
    digest = hashlib.sha256(repr(names).encode())
    for column in columns:
        digest.update(column.tobytes() if isinstance(column, np.ndarray) else repr(column).encode())
    factors = (name for name, dtype in zip(names, frame.dtypes, strict=True) if dtype == "category")
    return Table(
        "the data frame",
        names,
        columns,
        frame.index.tolist(),
        declared_factors=frozenset(factors),
        sha256=digest.hexdigest(),
    )


def _column(series: pd.Series) -> list[str] | Floats:
    if is_any_real_numeric_dtype(series.dtype):
        numbers = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if not (np.abs(numbers) > 2**53).any():  # a longer whole number is a key, which a float would round
            return numbers
    return ["" if missing else str(cell) for cell, missing in zip(series, series.isna(), strict=True)]
