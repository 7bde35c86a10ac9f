"""What a redrawn feature must stay true to: the other columns, and the rows' clusters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Column, Problem

Tiers = Sequence[Floats]
"""Terms (row, term), by their need. The first tier always counts, and the others where there are rows to spare."""

ROWS_PER_SPARE_TERM = 4
MOST_INPUT_COLUMNS = 10
# Standardised terms with a combination whose mean square is below this repeat one another.
ALIASED_VARIANCE = 1e-10

# With fewer clusters of one size, exchanging them would move too little.
FEWEST_ALIKE = 10
FEWEST_MEASURED_VALUES = 20
MOST_CHANCE_COPIES = 0.1


@dataclass(frozen=True)
class Predictors:
    features: Sequence[Tiers]
    shared: Tiers

    @classmethod
    def of(cls, problem: Problem) -> Self:
        inputs = [column for block in problem.inputs.values() if len(block) <= MOST_INPUT_COLUMNS for column in block]
        columns = {
            column.name: column for column in (*problem.covariates, problem.offset, problem.weights, *inputs) if column
        }
        nothing = np.empty((problem.n_rows, 0))
        intercept = [np.ones((problem.n_rows, 1)), nothing, nothing]
        others = [_tiers(column, scores_first=False) for column in columns.values()]
        return cls([_tiers(column, scores_first=True) for column in problem.features], _joined([intercept, *others]))

    def of_feature(self, index: int) -> Tiers:
        return _joined([self.shared, *self.features[:index], *self.features[index + 1 :]])


def inputs_left_out(problem: Problem) -> list[str]:
    """The method's options that name too many columns to condition on."""
    return [option for option, block in problem.inputs.items() if len(block) > MOST_INPUT_COLUMNS]


def basis_of(tiers: Tiers, n_rows: int) -> Floats:
    """Orthonormal columns that span as many of the tiers as `n_rows` independent rows can bear."""
    widths = np.cumsum([tier.shape[1] for tier in tiers])
    terms = np.hstack(tiers[: max(1, int(np.sum(widths * ROWS_PER_SPARE_TERM <= n_rows)))])
    squares, directions = np.linalg.eigh(terms.T @ terms)
    kept = squares > ALIASED_VARIANCE * len(terms)
    return terms @ (directions[:, kept] / np.sqrt(squares[kept]))


def normal_scores(values: Floats) -> Floats:
    """Tied values share the score of their mean rank."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((counts.cumsum() - counts / 2) / len(values))[position]


def scored(column: Column) -> Floats:
    """(row, term): a factor's indicators, or normal scores."""
    return column.design if column.levels else normal_scores(column.values)[:, None]


def standardised(terms: Floats) -> Floats:
    """A constant becomes 0."""
    return (terms - terms.mean(axis=0)) / np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)


def _tiers(column: Column, scores_first: bool) -> Tiers:
    """Features relate to each other on the scale of scores, and covariates enter a model as they are."""
    values = standardised(column.design)
    if column.levels or len(np.unique(column.values)) <= 2:
        return [values, values[:, :0], values[:, :0]]
    scores = standardised(scored(column))
    return [*((scores, values) if scores_first else (values, scores)), standardised(scores**2)]


def _joined(parts: Iterable[Tiers]) -> Tiers:
    return [np.hstack(tier) for tier in zip(*parts, strict=True)]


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
