"""Labelled, read-only columns: one at a time, or many in one array."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.quantiles import order_statistics
from mixfw.plugin.columns import number_label

MISSING_CALL = -1
CELLS_AT_A_TIME = 2**23


@dataclass(frozen=True)
class NonDetects:
    """The values that a column's filled non-detects stand for.

    They are found by the filled value and not by row, and so stay right however the rows are drawn or shuffled.
    """

    expected: Floats
    """The filled values, in rising order."""
    possible: Floats
    """(filled value, slice): equally likely values, whose mean is the filled value."""

    def among(self, values: Floats) -> tuple[Bools, Floats]:
        """Which of these values are non-detects, and the possible values (non-detect, slice) of each."""
        places = np.minimum(np.searchsorted(self.expected, values), len(self.expected) - 1)
        found = self.expected[places] == values
        return found, self.possible[places[found]]


@dataclass(frozen=True)
class Column:
    """Numbers or, with `levels`, a factor whose values index its levels. The first level is the reference."""

    name: str
    values: Floats
    levels: tuple[str, ...] | None = None
    non_detects: NonDetects | None = None
    """If some values are the expected values of non-detects."""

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

    def with_non_detects(self, rows: Bools, possible: Floats) -> Self:
        """With each of these rows at the mean of its equally likely values (row, slice)."""
        values = self.values.copy()
        values[rows] = possible.mean(axis=1)
        expected, first = np.unique(values[rows], return_index=True)
        return replace(self, values=values, non_detects=NonDetects(expected, possible[first]) if rows.any() else None)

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
    """What a file of genotypes says of each marker. A call counts the allele `counted`."""

    chromosome: NDArray[np.str_]
    position: Ints
    counted: NDArray[np.str_]
    other: NDArray[np.str_]

    def take(self, markers: Ints) -> Self:
        """These markers."""
        return type(self)(self.chromosome[markers], self.position[markers], self.counted[markers], self.other[markers])


@dataclass(frozen=True, eq=False)
class Block:
    """Columns in one array (column, row): of floats, or of 8-bit genotype calls from a file of their own.

    A missing call is `MISSING_CALL` in `values`, and its marker's entry of `means` in `matrix` and in the columns.
    """

    names: Sequence[str]
    values: NDArray[Any]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Of the columns that are factors."""
    means: Floats | None = None
    markers: Markers | None = None
    non_detects: Mapping[str, NonDetects] = field(default_factory=dict)
    """Of the columns in which some values are the expected values of non-detects."""

    def __post_init__(self) -> None:
        self.values.setflags(write=False)

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Self:
        """From columns of equal length."""
        columns = list(columns)
        levels = {column.name: column.levels for column in columns if column.levels is not None}
        non_detects = {column.name: column.non_detects for column in columns if column.non_detects}
        values = np.stack([column.values for column in columns])
        return cls([column.name for column in columns], values, levels, non_detects=non_detects)

    @property
    def holds_calls(self) -> bool:
        """Whether `values` are 8-bit genotype calls."""
        return self.values.dtype == np.int8

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Column:
        name = self.names[index]
        values = self.numbers(slice(index, index + 1 or None))[0]
        return Column(name, values, self.levels.get(name), self.non_detects.get(name))

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self)))

    def numbers(self, columns: slice = slice(None)) -> Floats:
        """(column, row) as floats. Calls take eight times their memory, so ask for them by `chunks`."""
        if self.means is None:
            return self.values[columns]
        calls = self.values[columns]
        numbers = calls.astype(float)
        if calls.min(initial=0) < 0:
            np.copyto(numbers, self.means[columns, None], where=calls == MISSING_CALL)
        return numbers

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

    def expectation(self, function: Callable[[Floats], Floats]) -> Floats:
        """`function(matrix)`, with its expected value for each non-detect. The function must treat each cell apart.

        A non-detect's expected quantile score is not the score of its expected value, and likewise for a spline.
        """
        censored = list(self._censored())
        if not censored:
            return function(self.matrix)
        values, count = self.matrix.copy(), censored[0][2].shape[1]
        measured = function(self.matrix)
        change = np.zeros(measured.shape)
        for part in range(count):
            for column, rows, possible in censored:
                values[rows, column] = possible[:, part]
            change += function(values) - measured
        return measured + change / count

    @cached_property
    def uncensored(self) -> Floats:
        """`matrix` with each column spread out as it would be if its non-detects had been measured. Ranks are kept."""
        if not self.non_detects:
            return self.matrix
        matrix = self.matrix.copy()
        for column, rows, possible in self._censored():
            values = self.values[column]
            matrix[np.argsort(values, kind="stable"), column] = order_statistics(values[~rows], possible)
        matrix.setflags(write=False)
        return matrix

    def _censored(self) -> Iterator[tuple[int, Bools, Floats]]:
        for column, name in enumerate(self.names if self.non_detects else ()):
            if name in self.non_detects:
                yield column, *self.non_detects[name].among(self.values[column])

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

    def reordered(self, column: int, rows: Ints) -> Self:
        """With one column's values taken from these rows, and all the others as they are."""
        values, moved = self.values.copy(), self.pick(np.array([column])).take(rows)
        values[column] = moved.values[0]
        return replace(self, values=values, non_detects={**self.non_detects, **moved.non_detects})

    def pick(self, columns: Ints) -> Self:
        """These columns."""
        names = [self.names[column] for column in columns]
        levels = {name: self.levels[name] for name in names if name in self.levels}
        means = None if self.means is None else self.means[columns]
        markers = self.markers and self.markers.take(columns)
        return type(self)(names, self.values[columns], levels, means, markers, self.non_detects)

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
