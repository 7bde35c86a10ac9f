"""Cells to numbers or levels, with a refusal wherever they could be either."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.blocks import Column
from mixfw.columns import level_order, number_label, parse_number
from mixfw.errors import InputError, listing
from mixfw.names import tidy
from mixfw.numerics.arrays import Ints
from mixfw.readers.table import Cells, Table

# More levels than this, all with digits, are dates or amounts with units unless the spec says otherwise.
MOST_LEVELS_WITH_DIGITS = 12

_GAP_WORDS = re.compile(r"#(n/a|.*[!?])|n/?a|n\.a\.|nan|null|<na>|missing|[-?]+", re.IGNORECASE)


def typed_column(cells: Cells, kept: Ints, table: Table, factors: Mapping[str, str | None]) -> Column:
    if cells.name in factors:
        return _factor(cells, kept, factors[cells.name])
    is_text = np.isnan(cells.numbers) & ~cells.missing
    if not is_text.any():
        if (infinite := np.flatnonzero(np.isinf(cells.numbers))).size:
            raise InputError(
                f"the column {cells.name} holds {cells.shown(infinite[0])} on {table.place(infinite[0])}. "
                "Correct the value, or leave the cell empty."
            )
        return Column(cells.name, cells.numbers[kept])
    if not np.isnan(cells.numbers).all():
        row = int(np.argmax(is_text))
        more = f" and in {is_text.sum() - 1} more rows" if is_text.sum() > 1 else ""
        raise InputError(
            f"the column {cells.name} holds the text {cells.shown(row)!r} among its numbers, on "
            f"{table.place(row)}{more}. {_remedy_for_text(cells.shown(row), table.decimal)}"
        )
    column = _factor(cells, kept, None)
    _refuse_unlikely_levels(column, table.decimal)
    return column


def key_column(cells: Cells, kept: Ints) -> Column:
    """Keys stay as they were typed: 007 is not 7."""
    levels, codes = np.unique([cells.shown(row) for row in kept], return_inverse=True)
    for key in filter(_GAP_WORDS.fullmatch, levels.tolist()):
        raise InputError(
            f"{key!r} in {cells.name} would make one cluster of its rows. Leave such cells empty.", "cluster"
        )
    return Column(cells.name, codes.astype(float), tuple(levels.tolist()))


def row_labels(cells: Cells, kept: Ints, table: Table) -> NDArray[Any]:
    rows_by_label: dict[str, int] = {}
    for row in kept:
        label = cells.shown(row)
        if cells.missing[row]:
            raise InputError(f"{cells.name} is missing on {table.place(row)}. Every row needs an id.")
        if label in rows_by_label:
            raise InputError(
                f"{cells.name} is {label!r} on row {table.row_names[rows_by_label[label]]} and again on "
                f"{table.place(row)}. An id names one row; for repeated subjects use `cluster`."
            )
        rows_by_label[label] = row
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in rows_by_label)
    return np.array(list(rows_by_label)).astype(np.int64 if whole else str)


def doubtful_levels(columns: Iterable[Column]) -> Iterator[str]:
    for column in columns:
        if column.levels is None:
            continue
        for level in filter(_GAP_WORDS.fullmatch, column.levels):
            yield f"{level!r} counts as a level of {column.name}. If it marks a gap, leave those cells empty."
        sizes = np.bincount(column.values.astype(int))
        if lone := [repr(level) for level, size in zip(column.levels, sizes, strict=True) if size == 1]:
            yield f"Only one row has the level {listing(lone)} of {column.name}. Check its spelling, or merge it."


def level_labels(cells: Cells, rows: Ints) -> list[str]:
    """A code has one label however the file stores it: 2, 2.0 and 02 are all 2."""
    return [
        cells.shown(row) if np.isnan(number) else number_label(number)
        for row, number in zip(rows, cells.numbers[rows].tolist(), strict=True)
    ]


def _factor(cells: Cells, kept: Ints, reference: str | None) -> Column:
    labels = level_labels(cells, kept)
    levels = sorted(set(labels), key=level_order)
    if reference is not None:
        number = parse_number(reference)
        reference = tidy(reference) if np.isnan(number) else number_label(number)
        if reference not in levels:
            raise InputError(
                f"`categorical` names {reference!r} as the reference level of {cells.name}, "
                f"whose levels in the rows used are {listing(levels)}. Choose one of those."
            )
        levels.sort(key=lambda level: level != reference)
    code = {level: index for index, level in enumerate(levels)}
    return Column(cells.name, np.array([code[label] for label in labels], dtype=float), tuple(levels))


def _refuse_unlikely_levels(column: Column, decimal: str) -> None:
    levels = column.levels or ()
    if len(levels) > MOST_LEVELS_WITH_DIGITS and all(re.search(r"\d", level) for level in levels):
        raise InputError(
            f"the column {column.name} holds {len(levels)} different texts, such as {levels[0]!r}. "
            + _remedy_for_text(levels[0], decimal)
        )
    spellings: dict[str, str] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).casefold().rstrip(".,;\0")
        if (other := spellings.setdefault(plain, level)) != level:
            raise InputError(
                f"the column {column.name} holds both {other!r} and {level!r}. Spell them alike or, "
                "if they are different levels, list the column under `categorical`."
            )


def _remedy_for_text(text: str, decimal: str) -> str:
    if text.startswith("<"):
        return "Replace each non-detect with a number, such as the detection limit over the square root of 2."
    if re.fullmatch(r"[-+]?\d[\d.,'\s]*", text):
        return f"Write numbers with the file's decimal mark ({decimal!r}) and no thousands separator."
    return "Write plain numbers and leave gaps empty or, if these are levels, list the column under `categorical`."
