"""Labelled, read-only columns: one at a time, or many in one array."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.columns import number_label

MISSING_CALL = -1
CELLS_AT_A_TIME = 2**23


@dataclass(frozen=True)
class Column:
    """Numbers or, with `levels`, a factor whose values index its levels. The first level is the reference."""

    name: str
    values: Floats
    levels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.values.setflags(write=False)

    @property
    def terms(self) -> list[str]:
        """The labels of its columns in a regression."""
        return [self.name] if self.levels is None else [f"{self.name}[{level}]" for level in self.levels[1:]]

    @property
    def design(self) -> Floats:
        """(row, term): the numbers, or an indicator of each level but the first."""
        if self.levels is None:
            return self.values[:, None]
        return (self.values[:, None] == np.arange(1, len(self.levels))).astype(float)

    def take(self, rows: Ints) -> Self:
        """These rows, with the same levels."""
        return replace(self, values=self.values[rows])

    def as_factor(self) -> Self:
        """With one level for each value that occurs, whether the values are codes or numbers."""
        if self.levels is not None:
            return self.without_absent_levels()
        distinct, codes = np.unique(self.values, return_inverse=True)
        return replace(self, values=codes.astype(float), levels=tuple(map(number_label, distinct.tolist())))

    def without_absent_levels(self) -> Self:
        """With only the levels that some row has."""
        if self.levels is None:
            return self
        present, codes = np.unique(self.values.astype(int), return_inverse=True)
        return replace(self, values=codes.astype(float), levels=tuple(self.levels[code] for code in present))


@dataclass(frozen=True)
class Markers:
    """What a PLINK map says of each marker. A call counts the allele `counted`."""

    chromosome: NDArray[np.str_]
    position: Ints
    counted: NDArray[np.str_]
    other: NDArray[np.str_]

    def take(self, markers: Ints) -> Self:
        """These markers."""
        return type(self)(self.chromosome[markers], self.position[markers], self.counted[markers], self.other[markers])


@dataclass(frozen=True, eq=False)
class Block:
    """Columns in one array (column, row): of floats, or of 8-bit genotype calls from a matrix or PLINK file.

    A missing call is `MISSING_CALL` in `values`, and its marker's entry of `means` in `matrix` and in the columns.
    """

    names: Sequence[str]
    values: NDArray[Any]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Of the columns that are factors."""
    means: Floats | None = None
    markers: Markers | None = None

    def __post_init__(self) -> None:
        self.values.setflags(write=False)

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Self:
        """From columns of equal length."""
        columns = list(columns)
        levels = {column.name: column.levels for column in columns if column.levels is not None}
        return cls([column.name for column in columns], np.stack([column.values for column in columns]), levels)

    @property
    def holds_calls(self) -> bool:
        """Whether `values` are 8-bit genotype calls."""
        return self.values.dtype == np.int8

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Column:
        name = self.names[index]
        return Column(name, self.numbers(slice(index, index + 1 or None))[0], self.levels.get(name))

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self)))

    def numbers(self, columns: slice = slice(None)) -> Floats:
        """(column, row) as floats. Calls take eight times their memory, so ask for them by `chunks`."""
        if self.means is None:
            return self.values[columns]
        calls = self.values[columns]
        return np.where(calls == MISSING_CALL, self.means[columns, None], calls)

    def chunks(self) -> list[slice]:
        """Slices of the columns, each small enough to ask `numbers` for."""
        step = max(1, CELLS_AT_A_TIME // max(1, self.values.shape[1]))
        return [slice(first, first + step) for first in range(0, len(self), step)]

    @cached_property
    def matrix(self) -> Floats:
        """(row, column) as floats."""
        matrix = np.ascontiguousarray(self.numbers().T)
        matrix.setflags(write=False)
        return matrix

    def ends(self) -> Floats:
        """(2, column): the lowest and the highest values, gaps aside."""
        chunks = map(self.numbers, self.chunks())
        return np.hstack([[np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)] for values in chunks])

    def count_gaps(self) -> int:
        """The number of NaN cells, which only a method whose `features_respond` is given."""
        return 0 if self.holds_calls else int(np.isnan(self.values).sum())

    def constant(self) -> Bools:
        """Whether each column has a single value."""
        return np.equal(*self.ends())

    def take(self, rows: Ints) -> Self:
        """These rows."""
        return replace(self, values=self.values.take(rows, axis=1))

    def pick(self, columns: Ints) -> Self:
        """These columns."""
        names = [self.names[column] for column in columns]
        levels = {name: self.levels[name] for name in names if name in self.levels}
        means = None if self.means is None else self.means[columns]
        return type(self)(names, self.values[columns], levels, means, self.markers and self.markers.take(columns))

    def filled_from(self, rows: Ints | None = None) -> Self:
        """With `means` taken from these rows. A marker that has no call in them gets 0."""
        if not self.holds_calls:
            return self
        means = np.empty(len(self))
        for chunk in self.chunks():
            calls = self.values[chunk] if rows is None else self.values[chunk].take(rows, axis=1)
            missing = np.count_nonzero(calls == MISSING_CALL, axis=1)
            total = calls.sum(axis=1, dtype=np.int32) - missing * MISSING_CALL
            means[chunk] = total / np.maximum(calls.shape[1] - missing, 1)
        return replace(self, means=means)

    def without_absent_levels(self) -> Self:
        """With only the levels that some row has, in each factor."""
        return self.of(column.without_absent_levels() for column in self) if self.levels else self
