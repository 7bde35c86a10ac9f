"""The table that an analysis works on. A column is worked out only when it is used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.names import find_name
from mixfw.base.wording import listing
from mixfw.data.readers.table import Cells, Table
from mixfw.numerics.arrays import Bools, Ints
from mixfw.plugin.columns import Values, as_text, gaps, is_text, level_label, number_label, parse_number

Texts = NDArray[np.object_]
ABSENT = -1
"""In place of a row's number, where there is no such row."""


@dataclass(frozen=True)
class Sheet:
    source: str
    columns: Mapping[str, Callable[[], Cells]]
    positions: Ints
    """Of its rows in the table as it was written."""
    place_of_position: Callable[[int], str]
    decimal: str = "."
    declared_factors: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    remarks: Mapping[str, str] = field(default_factory=dict)
    """By column: what to tell a user who uses it."""
    joined: Mapping[str, tuple["Sheet", Ints]] = field(default_factory=dict)
    """For each column that comes from another file, that file, and its row for each position."""
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column whose codes a file replaced by their labels, the level that each code became."""
    disputed_codes: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    """By column: those that stacked files label differently, with their labels."""
    derived_from: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each derived column, those of the table as read that it depends on."""

    @classmethod
    def of(cls, table: Table) -> Self:
        columns = {name: partial(table.cells, name) for name in table.names}
        kept = table.place, table.decimal, table.declared_factors, table.notes
        return cls(table.source, columns, np.arange(len(table)), *kept, value_labels=table.value_labels)

    @cached_property
    def names(self) -> Sequence[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.positions)

    def place(self, row: int, column: str = "") -> str:
        if column in self.joined:
            other, rows = self.joined[column]
            return other.place(rows[self.positions[row]])
        return self.place_of_position(int(self.positions[row]))

    def decimal_of(self, column: str) -> str:
        return (self.joined[column][0] if column in self.joined else self).decimal

    def name_of(self, stated: str) -> str:
        return stated if stated in self.columns else find_name(stated, self.names, self.source)

    def cells(self, name: str) -> Cells:
        return self.columns[self.name_of(name)]()

    def refuse_gaps(self, cells: Cells, rows: Ints, remedy: str = "Fill it in.") -> None:
        if (lacking := rows[cells.missing[rows]]).size:
            raise InputError(f"{cells.name} is missing on {self.place(lacking[0])}. {remedy}")

    def level(self, name: str, typed: str) -> str:
        """The level that a user means, who may type its code where the file gave it a label."""
        labels, level = self.value_labels.get(name, {}), level_label(typed)
        if disputed := self.disputed_codes.get(name, {}).get(level):
            raise InputError(
                f"the files label the code {level} of {name} as {listing(disputed)}. Name the labels instead."
            )
        return level if level in labels.values() else labels.get(level, level)

    def levels(self, name: str, typed: str) -> list[str]:
        """The same, or all the labels of a disputed code if no other code has one of them."""
        disputed, code = self.disputed_codes.get(name, {}), level_label(typed)
        others = {label for other, labels in disputed.items() if other != code for label in labels}
        if code in disputed and others.union(self.value_labels[name].values()).isdisjoint(disputed[code]):
            return disputed[code]
        return [self.level(name, typed)]

    def with_columns(self, columns: Mapping[str, Callable[[], Cells]]) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def take(self, rows: Ints) -> Self:
        columns = {name: partial(looked_up, column, rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, positions=self.positions[rows])


def looked_up(column: Callable[[], Cells], rows: Ints) -> Cells:
    """An `ABSENT` row is a gap."""
    cells, absent = column(), rows == ABSENT
    text = None if cells.text is None else np.where(absent, "", cells.text[rows])
    return Cells(cells.name, np.where(absent, np.nan, cells.numbers[rows]), cells.missing[rows] | absent, text)


def blanked(cells: Cells, rows: Bools) -> Cells:
    text = None if cells.text is None else np.where(rows, "", cells.text)
    return Cells(cells.name, np.where(rows, np.nan, cells.numbers), cells.missing | rows, text)


def cells_of(name: str, values: Values) -> Cells:
    if not is_text(values):
        return Cells(name, values, gaps(values), None)
    distinct, codes = np.unique(values, return_inverse=True)
    numbers = np.array([parse_number(text) for text in distinct.tolist()], dtype=float)
    return Cells(name, numbers[codes], gaps(values), distinct.astype(object)[codes])


def texts(cells: Cells) -> Texts:
    return as_text(cells.numbers).astype(object) if cells.text is None else cells.text


def level_labels(cells: Cells) -> Texts:
    """A code has one label however the file stores it: 2, 2.0 and 02 are all 2."""
    return _relabelled(cells, lambda text, number: not np.isnan(number))


def keys(cells: Cells) -> Texts:
    """Keys stay as they were typed, so 007 is not 7. But programs write whole numbers as 7.0 and 1e+05."""
    return _relabelled(cells, lambda text, number: number.is_integer() and ("." in text or "," in text or "e+" in text))


def _relabelled(cells: Cells, as_number: Callable[[str, float], bool]) -> Texts:
    if cells.text is None:
        return texts(cells)
    codes, distinct = pd.factorize(cells.text)
    numbers = np.empty(len(distinct))
    numbers[codes] = cells.numbers
    labels = [
        number_label(number) if as_number(text, number) else text
        for text, number in zip(distinct.tolist(), numbers.tolist(), strict=True)
    ]
    return np.where(cells.missing, "", np.array(labels, dtype=object)[codes])
