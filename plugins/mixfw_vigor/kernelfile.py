"""A kernel that the user gives as a table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import InputError, Problem, listing
from mixfw.plugin.columns import SourceTable, Values, as_text, first_word, gaps, is_text, parse_number

ROUNDING = 1e-6
"""How far a kernel may be from symmetric, and its eigenvalues below 0, as a share of the largest."""
SHOWN_IDS = 5


@dataclass(frozen=True)
class KernelFile:
    source: str
    place_of: dict[str, int]
    matrix: Floats

    @classmethod
    def of(cls, table: SourceTable) -> Self:
        ids, rows = table.names[1:], _in_header_order(table)
        labels = [_as_read(label) if "e+" in label else label for label in ids]  # R writes 100000 as 1e+05
        matrix = np.array([_numbers(table, label)[rows] for label in ids])
        return cls(table.source, {label: place for place, label in enumerate(labels)}, matrix)

    def between(self, rows: Problem, others: Problem) -> Floats:
        return self.matrix[np.ix_(self.places(rows), self.places(others))]

    def diagonal(self, rows: Problem) -> Floats:
        return self.matrix.diagonal()[self.places(rows)]

    def unused(self, parts: Iterable[Problem]) -> list[str]:
        used = {label for part in parts for label in _ids(part)}
        return [label for label in self.place_of if label not in used]

    def refuse_unless_covariance(self, parts: Iterable[Problem]) -> None:
        asymmetry = np.abs(self.matrix - self.matrix.T)
        if asymmetry.max() > ROUNDING * np.abs(self.matrix).max():
            one, other = (list(self.place_of)[place] for place in divmod(asymmetry.argmax(), len(asymmetry)))
            raise InputError(
                f"the kernel {self.source} is not symmetric: its two entries for {one} and {other} differ by "
                f"{asymmetry.max():.3g}. Write both triangles, with the same values."
            )
        used = np.unique(np.concatenate([self.places(part) for part in parts]))
        eigenvalues = linalg.eigvalsh(self.matrix[np.ix_(used, used)], overwrite_a=True)
        if eigenvalues[0] < -ROUNDING * eigenvalues[-1] or eigenvalues[-1] <= 0:
            raise InputError(
                f"the kernel {self.source} is no covariance matrix: its eigenvalues run from {eigenvalues[0]:.3g} to "
                f"{eigenvalues[-1]:.3g}. Write it with more digits, or add a little to its diagonal."
            )

    def places(self, rows: Problem) -> Ints:
        ids = _ids(rows)
        if absent := [label for label in ids if label not in self.place_of]:
            raise InputError(
                f"the kernel {self.source} lacks {len(absent)} of the ids to fit or predict: "
                f"{listing(absent, SHOWN_IDS)}. Add them to it, or remove those rows."
            )
        return np.array([self.place_of[label] for label in ids], dtype=np.intp)


def _in_header_order(table: SourceTable) -> Ints:
    first, *ids = table.names
    down = as_text(table.values(first)).tolist()
    across = ids if set(ids) == set(down) else [_as_read(label) for label in ids]
    if across == down and len(set(ids)) == len(ids):  # even if 1.1 and 1.10 are one number
        return np.arange(len(ids))
    if unpaired := (Counter(down) - Counter(set(across))) + (Counter(across) - Counter(set(down))):
        raise InputError(
            f"a kernel needs each id once in its header and once in its first column, but in {table.source} "
            f"that fails for {listing(unpaired, SHOWN_IDS)}. Write it as a square table with both."
        )
    row_of = {label: row for row, label in enumerate(down)}
    return np.array([row_of[label] for label in across])


def _ids(rows: Problem) -> list[str]:
    if rows.id is None:
        raise InputError("a kernel is joined on ids, never by position. Give the rows the column that `data.id` names.")
    return list(map(str, rows.rows.tolist()))


def _as_read(label: str) -> str:
    """A name in the header, as the same cell in a column of numbers is read: 1.50 is 1.5."""
    number = parse_number(label)
    return label if np.isnan(number) else str(as_text(np.array([number]))[0])


def _numbers(table: SourceTable, column: str) -> Values:
    values = table.values(column)
    if is_text(values) or not np.isfinite(values).all():
        found = "a gap" if gaps(values).any() else repr(first_word(as_text(values)))
        raise InputError(f"the kernel {table.source} has {found} in its column {column}. Give every cell a number.")
    return values
