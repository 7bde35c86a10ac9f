"""Features in a file of their own: PLINK genotypes, or a table of numbers whose first column holds the ids."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.blocks import MISSING_CALL, Block
from mixfw.errors import InputError, listing
from mixfw.numerics.arrays import Floats, Ints
from mixfw.readers import read_table
from mixfw.readers.plink import Plink
from mixfw.readers.table import Cells, Table

RowPicker = Callable[[NDArray[np.str_]], Ints]


@dataclass(frozen=True)
class Matrix:
    source: str
    ids: NDArray[np.str_]
    """All of the file's, as typed: 007 is not 7."""
    block: Block
    """8-bit calls, without `means`, if every value in the file is 0, 1, 2 or missing. Otherwise floats."""
    sha256: dict[str, str]
    notes: tuple[str, ...]


def read_matrix(path: Path, sheet: str | None = None, transpose: bool = False, rows: RowPicker | None = None) -> Matrix:
    """`rows` is given the file's ids, and returns the positions of those to load, in the order wanted."""
    if path.suffix.lower() == ".bed":
        if sheet is not None or transpose:
            raise InputError(f"{path.name} is a PLINK file. Remove `{'transpose' if transpose else 'sheet'}`.")
        plink = Plink(path)
        _refuse_repeats(plink.ids.tolist(), "individual id", path.with_suffix(".fam").name)
        return Matrix(path.name, plink.ids, plink.calls(_picked(plink.ids, rows)), plink.sha256, plink.notes)
    table = read_table(path, sheet, row_labels=True)
    if len(table.names) < 2:
        raise InputError(f"{table.source} has one column. It needs a column of ids, and numbers to the right of it.")
    across, down = list(table.names[1:]), _first_column(table, "feature name" if transpose else "id")
    names, labels = (down, across) if transpose else (across, down)
    _refuse_repeats(labels, "id", table.source)
    _refuse_repeats(names, "feature name", table.source)
    ids = np.array(labels, dtype=np.str_)
    values = _as_calls_if_possible(_numbers(table))
    values = (values.T if transpose else values).take(_picked(ids, rows), axis=1)
    return Matrix(table.source, ids, Block(names, values), {path.name: table.sha256}, table.notes)


def _picked(ids: NDArray[np.str_], rows: RowPicker | None) -> Ints:
    return np.arange(len(ids)) if rows is None else rows(ids)


def _first_column(table: Table, what: str) -> list[str]:
    cells = table.cells_at(0)
    if cells.missing.any():
        raise InputError(f"the {what} is missing on {table.place(int(cells.missing.argmax()))}. Fill it in.")
    return [cells.shown(row) for row in range(len(table))]


def _refuse_repeats(labels: Sequence[str], what: str, source: str) -> None:
    if repeated := [repr(label) for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{source} repeats the {what} {listing(repeated, 5)}. Each may stand only once.")


def _numbers(table: Table) -> Floats:
    """(column, row), for all columns but the first."""
    numbers = np.empty((len(table.names) - 1, len(table)))
    for position in range(1, len(table.names)):
        cells = table.cells_at(position)
        _refuse_other_than_numbers(cells, table)
        numbers[position - 1] = cells.numbers
    return numbers


def _refuse_other_than_numbers(cells: Cells, table: Table) -> None:
    sound = np.isfinite(cells.numbers) | cells.missing
    if not sound.all():
        row = int(sound.argmin())
        raise InputError(
            f"the column {cells.name} holds {cells.shown(row)!r} on {table.place(row)}. After its first column, "
            "a matrix file holds only numbers: correct the value, leave the cell empty, or remove the column."
        )


def _as_calls_if_possible(numbers: Floats) -> NDArray[Any]:
    missing = np.isnan(numbers)
    if not (missing | (numbers == 0) | (numbers == 1) | (numbers == 2)).all():
        return numbers
    numbers[missing] = MISSING_CALL
    return numbers.astype(np.int8)
