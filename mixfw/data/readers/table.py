"""A table as it was read, and what its cells mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.names import find_name, tidy
from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin.columns import Values, as_text, number_label, parse_number

MISSING = frozenset({"", "NA", "NaN", "nan", "."})

Stored: TypeAlias = Values | pa.Array
"""A column as a reader leaves it: numbers, or text in a NumPy or an Arrow array."""

_KEY = re.compile(r"0[0-9]+|[0-9]{16,}")


@dataclass(frozen=True)
class Cells:
    """One column. `numbers` is NaN where a cell is missing or text; `text` may be None where the numbers say all."""

    name: str
    numbers: Floats
    missing: Bools
    text: NDArray[np.object_] | None

    @property
    def is_word(self) -> Bools:
        """The cells that are neither numbers nor gaps."""
        return np.isnan(self.numbers) & ~self.missing

    @property
    def has_numbers(self) -> bool:
        return not np.isnan(self.numbers).all()

    @property
    def as_typed(self) -> NDArray[Any]:
        return self.numbers if self.text is None else self.text

    def shown(self, row: int) -> str:
        return number_label(float(self.numbers[row])) if self.text is None else self.text[row]


def interpret(name: str, column: Stored, decimal: str) -> Cells:
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return Cells(name, column.astype(float, copy=False), np.isnan(column), None)
    is_arrow = isinstance(column, pa.Array | pa.ChunkedArray)
    cells: Any = pd.arrays.ArrowExtensionArray(column) if is_arrow else np.asarray(column, object)
    codes, distinct = pd.factorize(cells)
    text = np.array([tidy(cell) for cell in np.asarray(distinct, object)], dtype=object)
    numbers = np.array([parse_number(cell, decimal) for cell in text], dtype=float)
    missing = np.array([cell in MISSING for cell in text], dtype=bool)
    return Cells(name, numbers[codes], missing[codes], text[codes])


@dataclass(frozen=True)
class Table:
    """Cells are interpreted only when their column is used, so a fault in another column does no harm."""

    source: str
    names: Sequence[str]
    columns: Sequence[Stored]
    row_names: Sequence[Any]
    """What the user calls each row: its number in the file, or its label in a data frame."""
    decimal: str = "."
    declared_factors: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    sha256: str = ""
    row_labels: Stored | None = None
    """A first column that has no name, such as R's row names."""
    sheet: str | None = None
    """Its name in a file that holds several tables."""
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column whose codes were replaced by their labels, the level that each code became."""

    def __len__(self) -> int:
        return len(self.row_names)

    def place(self, row: int) -> str:
        return f"row {self.row_names[row]} of {self.source}"

    def cells(self, name: str) -> Cells:
        name = name if name in self._positions else find_name(name, self.names, self.source)
        if len(self._positions[name]) > 1:
            raise InputError(f"{self.source} has more than one column named {name!r}. Rename all but one.")
        return self.cells_at(self._positions[name][0])

    def cells_at(self, position: int) -> Cells:
        return interpret(self.names[position], self.columns[position], self.decimal)

    def values(self, name: str) -> Values:
        """Numbers, unless a cell is text or a key that a number would not give back, such as 007."""
        cells = self.cells(name)
        if cells.text is None:
            return cells.numbers
        codes, distinct = pd.factorize(cells.text)
        is_key = np.array([bool(_KEY.fullmatch(cell)) for cell in distinct], dtype=bool)
        keeps_text = cells.is_word | (is_key[codes] & ~cells.missing)
        if not keeps_text.any():
            return cells.numbers
        return np.where(keeps_text, cells.text.astype(str), as_text(cells.numbers))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name, []).append(position)
        return positions
