"""A closing row of sums, known by its numbers whatever its label."""

from itertools import islice

import numpy as np

from mixfw.errors import InputError
from mixfw.numerics.arrays import Floats
from mixfw.readers.table import Table

SUMMED_ROWS = range(10, 50_000)
"""Fewer rows may add up by chance, and more are not edited by hand."""
TRIED_COLUMNS = 30
ROUNDING = 1e-3
"""A spreadsheet sums digits that it does not show."""
LEAST_LEAP = 2.5
"""Over the largest value above it. The last of some doubling doses is their sum too."""


def refuse_row_of_sums(table: Table) -> None:
    columns = islice(table.columns, TRIED_COLUMNS) if len(table) in SUMMED_ROWS else ()
    filled = [column for column in columns if isinstance(column, np.ndarray) and np.isfinite(column[-1])]
    if sum(map(_ends_in_its_sum, filled)) >= max(2, len(filled) / 2):
        raise InputError(f"{table.place(len(table) - 1)} holds the sums of the rows above it. Delete it.")


def _ends_in_its_sum(column: Floats) -> bool:
    above, last = np.nan_to_num(column[:-1]), column[-1]
    return bool(last > LEAST_LEAP * above.max() and abs(above.sum() - last) <= ROUNDING * last)
