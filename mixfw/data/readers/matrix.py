"""Features in a file of their own: PLINK genotypes, or a table of numbers whose first column holds the ids."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.data.readers import read_table
from mixfw.data.readers.plink import Plink
from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.blocks import MISSING_CALL, Block

ID_NAMES = ("id", "iid")
PLINK_RAW_OPENING = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
FEWEST_TELLING_ROWS = 10
"""Fewer whole numbers may all differ by chance."""

RowPicker = Callable[[NDArray[np.str_]], Ints]


@dataclass(frozen=True)
class Matrix:
    """A file of features as it was read."""

    source: str
    ids: NDArray[np.str_]
    """All of the file's, as typed: 007 is not 7."""
    block: Block
    """8-bit calls, without `means`, if every value in the file is 0, 1, 2 or missing. Otherwise floats."""
    sha256: dict[str, str]
    notes: tuple[str, ...]


def read_matrix(
    path: Path, sheet: str | None = None, transpose: bool = False, rows: RowPicker | None = None, key: str = ""
) -> Matrix:
    """`rows` is given the file's ids, and returns the positions of those to load, in the order wanted.

    `key` is what the ids' column is called in the table that the matrix is for.
    """
    if path.suffix.lower() == ".bed":
        if sheet is not None or transpose:
            raise InputError(f"{path.name} is a PLINK file. Remove `{'transpose' if transpose else 'sheet'}`.")
        plink = Plink(path)
        _refuse_repeats(plink.ids.tolist(), "individual id", path.with_suffix(".fam").name)
        return Matrix(path.name, plink.ids, plink.calls(_picked(plink.ids, rows)), plink.sha256, plink.notes)
    table = read_table(path, sheet, labelled=True)
    first, start = _labelling_column(table, key)
    if start == len(table.names):
        raise InputError(f"{table.source} has one column. It needs a column of ids, and numbers to the right of it.")
    across, down = list(table.names[start:]), _labels(first, table, transpose)
    names, labels = (down, across) if transpose else (across, down)
    _refuse_repeats(labels, "id", table.source)
    _refuse_repeats(names, "feature name", table.source)
    ids = np.array(labels, dtype=np.str_)
    values = as_calls_if_possible(_numbers(table, start))
    values = (values.T if transpose else values).take(_picked(ids, rows), axis=1)
    notes = table.notes
    if not start and not transpose and _counts_rows(first):
        notes += (f"{table.source}: its ids are the row numbers in its unnamed first column. Check that they are ids.",)
    return Matrix(table.source, ids, Block(names, values), {path.name: table.sha256}, notes)


def _picked(ids: NDArray[np.str_], rows: RowPicker | None) -> Ints:
    return np.arange(len(ids)) if rows is None else rows(ids)


def _labelling_column(table: Table, key: str) -> tuple[Cells, int]:
    """The labels, and the position of the first column of numbers.

    R and pandas write row numbers ahead of a column of ids, unless they are told not to.
    """
    if list(table.names[: len(PLINK_RAW_OPENING)]) == PLINK_RAW_OPENING:
        return table.cells("IID"), len(PLINK_RAW_OPENING)
    first = table.columns[0]()
    if key in table.names[1:] and first.name != key:
        raise InputError(f"{table.source} has {key} among its features. Make that its first column.")
    if (unnamed := table.row_labels) is None:
        return first, 1
    is_word = first.is_word
    holds_ids = first.name.casefold() in ID_NAMES or is_word.all() or (is_word.any() and _counts_rows(unnamed))
    if first.name.casefold() == key.casefold() or (holds_ids and unnamed.text is None):
        return first, 1
    if _counts_rows(unnamed) and _could_label_rows(first):
        raise InputError(
            f"either the row numbers of {table.source} or its column {first.name} could label its rows. "
            "Save it without the row numbers or, if those are the labels, give their column a name."
        )
    return unnamed, 0


def _could_label_rows(cells: Cells) -> bool:
    numbers = cells.numbers
    return FEWEST_TELLING_ROWS <= len(numbers) == len(np.unique(numbers)) and bool((numbers == numbers.round()).all())


def _counts_rows(cells: Cells) -> bool:
    return cells.numbers[0] in (0, 1) and bool((np.diff(cells.numbers) == 1).all())


def _labels(cells: Cells, table: Table, are_features: bool) -> list[str]:
    """`nan` is a gene of the fruit fly."""
    missing = cells.text == "" if are_features and cells.text is not None else cells.missing
    if missing.any():
        what = "feature name" if are_features else "id"
        raise InputError(f"the {what} is missing on {table.place(int(missing.argmax()))}. Fill it in.")
    return [cells.shown(row) for row in range(len(table))]


def _refuse_repeats(labels: Sequence[str], what: str, source: str) -> None:
    if repeated := [repr(label) for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{source} repeats the {what} {listing(repeated, 5)}. Each may stand only once.")


def _numbers(table: Table, start: int) -> Floats:
    """(column, row), from the column `start` on."""
    numbers = np.empty((len(table.names) - start, len(table)))
    for position in range(start, len(table.names)):
        cells = table.columns[position]()
        _refuse_other_than_numbers(cells, table)
        numbers[position - start] = cells.numbers
    return numbers


def _refuse_other_than_numbers(cells: Cells, table: Table) -> None:
    sound = np.isfinite(cells.numbers) | cells.missing
    if not sound.all():
        row = int(sound.argmin())
        raise InputError(
            f"the column {cells.name} holds {cells.shown(row)!r} on {table.place(row)}. After its first column, "
            "a matrix file holds only numbers: correct the value, leave the cell empty, or remove the column."
        )


def as_calls_if_possible(numbers: Floats) -> NDArray[Any]:
    """As 8-bit genotype calls if every number is 0, 1, 2 or missing, and else unchanged."""
    missing = np.isnan(numbers)
    if not (missing | (numbers == 0) | (numbers == 1) | (numbers == 2)).all():
        return numbers
    numbers[missing] = MISSING_CALL
    return numbers.astype(np.int8)
