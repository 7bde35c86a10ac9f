"""A table as it was read, and what its cells mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.columns import Values, as_text, is_text, number_label, parse_number
from mixfw.errors import InputError, suggestion
from mixfw.names import spelling, tidy
from mixfw.numerics.arrays import Bools, Floats

MISSING = frozenset({"", "NA", "NaN", "nan", "."})

_KEY = re.compile(r"0[0-9]+|[0-9]{16,}")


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
    columns: Sequence[Sequence[str] | Values]
    row_names: Sequence[Any]
    """What the user calls each row: its number in the file, or its label in a data frame."""
    decimal: str = "."
    declared_factors: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    sha256: str = ""
    row_labels: Sequence[str] | Values | None = None
    """A first column that has no name, such as R's row names."""

    def __len__(self) -> int:
        return len(self.row_names)

    def place(self, row: int) -> str:
        return f"row {self.row_names[row]} of {self.source}"

    def cells(self, name: str) -> Cells:
        name = name if name in self._positions else spelling(name, self.names)
        if name not in self._positions:
            raise InputError(f"{self.source} has no column {name!r}. {suggestion(name, self.names)}")
        if len(self._positions[name]) > 1:
            raise InputError(f"{self.source} has more than one column named {name!r}. Rename all but one.")
        return self.cells_at(self._positions[name][0])

    def cells_at(self, position: int) -> Cells:
        name, column = self.names[position], self.columns[position]
        if isinstance(column, np.ndarray) and not is_text(column):
            return Cells(name, column.astype(float, copy=False), np.isnan(column), None)
        codes, distinct = pd.factorize(np.array(column, dtype=object))
        text = np.array([tidy(cell) for cell in distinct], dtype=object)
        numbers = np.array([parse_number(cell, self.decimal) for cell in text], dtype=float)
        missing = np.array([cell in MISSING for cell in text], dtype=bool)
        return Cells(name, numbers[codes], missing[codes], text[codes])

    def values(self, name: str) -> Values:
        """Numbers, unless a cell is text or a key that a number would not give back, such as 007."""
        cells = self.cells(name)
        if cells.text is None:
            return cells.numbers
        as_typed = ~cells.missing & (np.isnan(cells.numbers) | [bool(_KEY.fullmatch(cell)) for cell in cells.text])
        if not as_typed.any():
            return cells.numbers
        return np.where(as_typed, cells.text.astype(str), as_text(cells.numbers))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name, []).append(position)
        return positions
