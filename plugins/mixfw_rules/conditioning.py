"""What a redrawn feature must stay true to: the other columns, and the rows' clusters."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from mixfw.numerics import designs
from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.ranks import near_normal, normal_scores, standardised
from mixfw.plugin import Column, Problem

Tiers = Sequence[Floats]
"""Blocks of terms (row, term), most needed first. The first always counts, and the rest if there are rows to spare."""

ROWS_PER_SPARE_TERM = 4
MOST_INPUT_COLUMNS = 10
# Standardised terms with a combination whose mean square is below this repeat one another.
ALIASED_VARIANCE = 1e-10

# With fewer clusters of one size, exchanging them would move too little.
FEWEST_ALIKE = 10
FEWEST_MEASURED_VALUES = 20
MOST_CHANCE_COPIES = 0.1


class Predictors:
    """What each feature is redrawn given: the other features, the covariates, and all else that the method gets."""

    def __init__(self, problem: Problem) -> None:
        inputs = [column for block in problem.inputs.values() if len(block) <= MOST_INPUT_COLUMNS for column in block]
        given = filter(None, (*problem.covariates, problem.offset, problem.weights, problem.entry, *inputs))
        by_name, nothing = {column.name: column for column in given}, np.empty((problem.n_rows, 0))
        self._shared: list[Tiers] = [[np.ones((problem.n_rows, 1)), nothing, nothing]]
        self._shared += [_tiers(column, scores_first=False) for column in by_name.values()]
        self._features = [_tiers(column, scores_first=True) for column in problem.features]

    def of_feature(self, index: int) -> Tiers:
        """The terms that the feature at this position is regressed on, beginning with an intercept."""
        columns = [*self._shared, *self._features[:index], *self._features[index + 1 :]]
        return [np.hstack(tier) for tier in zip(*columns, strict=True)]


def basis_of(tiers: Tiers, n_rows: int) -> Floats:
    """Orthonormal columns that span as many of the tiers as `n_rows` independent rows can bear."""
    widths = np.cumsum([tier.shape[1] for tier in tiers])
    terms = np.hstack(tiers[: max(1, int(np.sum(widths * ROWS_PER_SPARE_TERM <= n_rows)))])
    squares, directions = np.linalg.eigh(terms.T @ terms)
    kept = squares > ALIASED_VARIANCE * len(terms)
    return terms @ (directions[:, kept] / np.sqrt(squares[kept]))


def rank_terms(column: Column) -> Floats:
    """A column as terms (row, term) that depend on no scale: a factor's indicators, or else normal scores."""
    return column.design if column.levels else normal_scores(column.values)[:, None]


def _tiers(column: Column, scores_first: bool) -> Tiers:
    """Features relate to each other on the scale of scores, and covariates enter a model as they are."""
    values = standardised(column.design)
    if column.levels or len(np.unique(column.values)) <= 2:
        return [values, values[:, :0], values[:, :0]]
    normal = near_normal(column.values)
    scores = standardised(normal[:, None])
    if normal is column.values:
        return [values, values[:, :0], standardised(values**2)]
    return [*((scores, values) if scores_first else (values, scores)), standardised(scores**2)]


class RowClusters:
    """Rows in clusters, for means within them and for shuffles that keep them whole.

    `codes` gives each row's cluster, counted from 0 with no number unused.
    """

    def __init__(self, codes: Ints) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self._in_order, self._starts = np.argsort(codes, kind="stable"), self.sizes.cumsum() - self.sizes
        self.first_rows = self._in_order[self._starts]
        common = np.flatnonzero(np.bincount(self.sizes) >= FEWEST_ALIKE)
        self._alike = [self._in_order[self._starts[self.sizes == size, None] + np.arange(size)] for size in common]
        """For each common size of cluster, the rows (cluster, place)."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """The clusters of `data.cluster`. Without it, rows that repeat all their measurements form one cluster.

        Such copies come from resampling. Redrawn apart, they would average away what the predictors miss, and the
        data would not.
        """
        if problem.cluster is not None:
            return cls(problem.sampling.units)
        values = problem.features.numbers()
        _, first, pattern = np.unique(values, axis=1, return_index=True, return_inverse=True)
        is_copied = _chance_copies(values) <= MOST_CHANCE_COPIES
        return cls(designs.codes(np.where(is_copied, first[pattern.ravel()], np.arange(problem.n_rows))))

    def __len__(self) -> int:
        return len(self.sizes)

    def share_values(self, values: Floats) -> bool:
        """Whether the values are constant within each cluster."""
        return bool(np.all(values == values[self.first_rows][self.codes]))

    def means(self, values: Floats) -> Floats:
        """Each cluster's mean, from (row, ...) to (cluster, ...)."""
        if len(self) == len(values):
            return values[self._in_order]
        return (np.add.reduceat(values[self._in_order], self._starts).T / self.sizes).T

    def deviations(self, values: Floats) -> Floats:
        """Each row's value less the mean of its cluster."""
        return values - self.means(values)[self.codes]

    def shuffle_within(self, rng: np.random.Generator) -> Ints:
        """A random order of the rows that keeps each cluster together.

        Clusters of a common size change places whole, which keeps any serial correlation. The others stay, and
        their rows are shuffled.
        """
        order = np.empty(len(self.codes), np.intp)
        order[self._in_order] = np.lexsort((rng.random(len(order)), self.codes))
        for rows in self._alike:
            order[rows] = rows[rng.permutation(len(rows))]
        return order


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
