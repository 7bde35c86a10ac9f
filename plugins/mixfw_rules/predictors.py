"""What a feature is conditioned on: the other features, the covariates, and all else that the method is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Column, Problem

Tiers = Sequence[Floats]
"""Terms (row, term), by their need. The first tier always counts, and the others where there are rows to spare."""

ROWS_PER_SPARE_TERM = 4
MOST_INPUT_COLUMNS = 10
# Standardised terms with a combination whose mean square is below this repeat one another.
ALIASED_VARIANCE = 1e-10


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
