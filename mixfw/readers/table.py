"""A table as it was read, and what its cells mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.errors import InputError, suggestion
from mixfw.names import spelling, tidy
from mixfw.numerics.arrays import Bools, Floats

MISSING = frozenset({"", "NA", "NaN", "nan", "."})

_NUMBERS = {
    mark: re.compile(rf"[-+]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)", re.IGNORECASE)
    for mark in ".,"
}


def parse_number(text: str, decimal: str = ".") -> float:
    """NaN for anything but a plain number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    return float(text.replace(decimal, ".")) if _NUMBERS[decimal].fullmatch(text) else np.nan


def number_label(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


@dataclass(frozen=True)
class Cells:
    """One column. `numbers` is NaN where a cell is missing or text; `text` is None for a typed numeric column."""

    name: str
    numbers: Floats
    missing: Bools
    text: NDArray[np.object_] | None

    def shown(self, row: int) -> str:
        return number_label(float(self.numbers[row])) if self.text is None else self.text[row]


@dataclass(frozen=True)
class Table:
    """Cells are interpreted only when their column is used, so a fault in another column does no harm."""

    source: str
    names: Sequence[str]
    columns: Sequence[Sequence[str] | Floats]
    row_names: Sequence[Any]
    """What the user calls each row: its number in the file, or its label in a data frame."""
    decimal: str = "."
    declared_factors: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    sha256: str = ""

    def __len__(self) -> int:
        return len(self.row_names)

    def place(self, row: int) -> str:
        return f"row {self.row_names[row]} of {self.source}"

    def cells(self, name: str) -> Cells:
        name = spelling(name, self.names)
        if name not in self.names:
            raise InputError(f"{self.source} has no column {name!r}. {suggestion(name, self.names)}")
        if self.names.count(name) > 1:
            raise InputError(f"{self.source} has more than one column named {name!r}. Rename all but one.")
        column = self.columns[self.names.index(name)]
        if isinstance(column, np.ndarray):
            return Cells(name, column, np.isnan(column), None)
        codes, distinct = pd.factorize(np.array(column, dtype=object))
        text = np.array([tidy(cell) for cell in distinct], dtype=object)
        numbers = np.array([parse_number(cell, self.decimal) for cell in text], dtype=float)
        missing = np.array([cell in MISSING for cell in text], dtype=bool)
        return Cells(name, numbers[codes], missing[codes], text[codes])
