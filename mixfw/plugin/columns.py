"""Whole columns with their gaps, as expressions and simulators read and write them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools

Values = NDArray[Any]
"""Numbers, in which NaN is a gap; or text, in which the empty string is. Text of type `object` may hold numbers too."""
Columns = Mapping[str, Values]

_NUMBERS = {
    mark: re.compile(rf"[-+]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)", re.IGNORECASE)
    for mark in ".,"
}


class SourceTable(Protocol):
    """A file that a plugin's option names."""

    @property
    def source(self) -> str:
        """The file's name, for messages."""

    @property
    def names(self) -> Sequence[str]:
        """Its columns' names."""

    def values(self, name: str) -> Values:
        """One column: numbers, unless a cell is a word or a key such as 007."""

    def __len__(self) -> int: ...


def parse_number(text: str, decimal: str = ".") -> float:
    """NaN for anything but a plain number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    return float(text.replace(decimal, ".")) if _NUMBERS[decimal].fullmatch(text) else np.nan


def number_label(number: float) -> str:
    """The shortest text that gives the number back: 2.0 is `2`."""
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def level_order(level: str) -> tuple[float, str, str]:
    """Numbers as numbers, then text as in a dictionary: `no` stands before `Yes`."""
    number = parse_number(level)
    return (np.inf if np.isnan(number) else number, level.casefold(), level)


def is_text(values: Values) -> bool:
    """Whether a column holds text."""
    return values.dtype.kind in "OU"


def gaps(values: Values) -> Bools:
    """The rows in which a column is missing."""
    return values == "" if is_text(values) else np.isnan(values)


def count_rows(table: Columns) -> int:
    """The number of rows in a table of columns."""
    return len(next(iter(table.values())))


def as_text(values: Values) -> Values:
    """A number as a file would hold it: 2.0 is 2."""
    if is_text(values):
        return values
    distinct, codes = np.unique(values.astype(float), return_inverse=True)
    return np.array(["" if np.isnan(number) else number_label(number) for number in distinct.tolist()])[codes]


def levels_of(values: Values) -> dict[str, Bools]:
    """The rows of each distinct value, in sorted order."""
    text = as_text(values)
    return {level: text == level for level in sorted(set(text.tolist()) - {""}, key=level_order)}


def first_word(text: Values) -> str:
    """An example for a message: a cell that is no number, if there is one."""
    cells = [str(cell) for cell in dict.fromkeys(text.tolist()) if cell != ""]
    return next((cell for cell in cells if np.isnan(parse_number(cell))), cells[0] if cells else "")
