"""Rows in clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Problem

# With fewer clusters of one size, exchanging them would move too little.
FEWEST_ALIKE = 10
FEWEST_MEASURED_VALUES = 20
MOST_CHANCE_COPIES = 0.1


@dataclass(frozen=True)
class Clusters:
    codes: Ints
    """Each row's cluster, counted from 0."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Without `data.cluster`, each row is its own."""
        return cls(problem.sampling.units)

    @classmethod
    def or_copies(cls, problem: Problem) -> Self:
        """Without `data.cluster`, rows that repeat all their measurements, as resampled ones do, are one draw.

        Redrawn apart, they would average away what the predictors miss, and the data would not.
        """
        if problem.cluster is not None:
            return cls.of(problem)
        values = problem.features.numbers()
        _, first, pattern = np.unique(values, axis=1, return_index=True, return_inverse=True)
        original = np.where(
            _chance_copies(values) <= MOST_CHANCE_COPIES, first[pattern.ravel()], np.arange(problem.n_rows)
        )
        return cls(np.unique(original, return_inverse=True)[1])

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    @cached_property
    def first_rows(self) -> Ints:
        return self._in_order[self._starts]

    def share_values(self, values: Floats) -> bool:
        """Whether the values are constant within each cluster."""
        return bool(np.all(values == values[self.first_rows][self.codes]))

    def means(self, values: Floats) -> Floats:
        """(row, ...) to (cluster, ...)"""
        if len(self) == len(values):
            return values[self._in_order]
        return (np.add.reduceat(values[self._in_order], self._starts).T / self.sizes).T

    def deviations(self, values: Floats) -> Floats:
        return values - self.means(values)[self.codes]

    def shuffle_within(self, rng: np.random.Generator) -> Ints:
        """An order of the rows that keeps each cluster together.

        Clusters of a common size change places whole, which keeps any serial correlation. The others stay, and
        their rows are shuffled.
        """
        order = np.empty(len(self.codes), np.intp)
        order[self._in_order] = np.lexsort((rng.random(len(order)), self.codes))
        for rows in self._alike:
            order[rows] = rows[rng.permutation(len(rows))]
        return order

    @cached_property
    def _in_order(self) -> Ints:
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def _starts(self) -> Ints:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def _alike(self) -> list[Ints]:
        """For each common size, the rows (cluster, place)."""
        common = np.flatnonzero(np.bincount(self.sizes) >= FEWEST_ALIKE)
        return [self._in_order[self._starts[self.sizes == size, None] + np.arange(size)] for size in common]


def _chance_copies(features: Floats) -> Floats:
    """How many of each row there would be if the features were independent.

    Codes and a feature's floor are no evidence: correlated ones agree far more often than their shares suggest.
    """
    rows = features.shape[1]
    expected = np.full(rows, float(rows))
    for values in features:
        _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) >= FEWEST_MEASURED_VALUES:
            expected *= np.where(position > 0, counts[position] / rows, 1)
    return expected
