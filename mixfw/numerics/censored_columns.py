"""What the censored values of several columns are likely to be, given everything that was seen in their rows.

Each column has a censored regression on the covariates, and the columns' standardised residuals are jointly normal.
A row's censored residuals, given its seen ones, then follow a truncated multivariate normal. Its moments come from
expectation propagation (Minka, 2001), and the residuals' correlations from EM. Nothing is random.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.censored import CensoredFit, CensoredRegression, Normals, strongest_predictors
from mixfw.numerics.ranks import standardised

MOST_ROUNDS, TOLERANCE, DAMPING = 100, 1e-3, 0.7
MOST_ROWS_CORRELATED = 5000
SEEN_PER_PREDICTOR, MOST_PREDICTORS = 5, 60
PRIOR_ROWS = 2
"""So many rows without correlation are added, which keeps exact copies of a column apart."""


class CensoredTable(NamedTuple):
    """Columns (row, column), with the limit in place of each value that is `under` it, and standardised covariates.

    A gap in a column is NaN, and counts as the value that the covariates predict.
    """

    values: Floats
    under: Bools
    covariates: Floats


class _CensoredRows:
    """Rows that have the same number of censored residuals, each of whose limits is stood in for by a normal factor."""

    def __init__(self, rows: Ints, residuals: Floats, under: Bools) -> None:
        self.rows, self.columns = rows[:, None], np.nonzero(under[rows])[1].reshape(len(rows), -1)
        self.seen, self.limits = np.where(under[rows], 0, residuals[rows]), residuals[self.rows, self.columns]
        self.factor_precisions, self.factor_shifts = np.zeros((2, *self.limits.shape))

    def update(self, precision: Floats) -> tuple[Normals, Floats]:
        """Refit the factors. Returns each residual's distribution without its own limit, and each row's covariance."""
        own = precision[self.columns[:, :, None], self.columns[:, None]]
        covariance = np.linalg.inv(own + self.factor_precisions[:, None] * np.eye(own.shape[1]))
        shifts = self.factor_shifts - np.take_along_axis(self.seen @ precision, self.columns, axis=1)
        means, variances = np.vecdot(covariance, shifts[:, None]), np.diagonal(covariance, axis1=1, axis2=2)

        free_precisions, free_shifts = 1 / variances - self.factor_precisions, means / variances - self.factor_shifts
        free = Normals(free_shifts / free_precisions, free_precisions**-0.5)
        true_means, true_variances = free.moments_under(self.limits)
        self.factor_precisions += DAMPING * (1 / true_variances - 1 / variances)
        self.factor_shifts += DAMPING * (true_means / true_variances - means / variances)
        return free, covariance


def _censored_rows(residuals: Floats, under: Bools) -> list[_CensoredRows]:
    counts = under.sum(axis=1)
    return [_CensoredRows(np.flatnonzero(counts == count), residuals, under) for count in np.unique(counts[counts > 0])]


def censored_correlation(residuals: Floats, under: Bools, weights: Floats) -> Floats:
    """The correlations of standard normal columns (row, column), which hold the limit where they are `under` it."""
    size, batches, weights = under.shape[1], _censored_rows(residuals, under), weights / weights.mean()
    correlation, expected = np.eye(size), residuals.copy()
    for _ in range(MOST_ROUNDS if size > 1 else 0):
        precision, products = np.linalg.inv(correlation), PRIOR_ROWS * np.eye(size)
        for batch in batches:
            free, covariance = batch.update(precision)
            expected[batch.rows, batch.columns] = free.moments_under(batch.limits)[0]
            cells = batch.columns[:, :, None] * size + batch.columns[:, None]
            spread = covariance * weights[batch.rows, None]
            products += np.bincount(cells.ravel(), spread.ravel(), size**2).reshape(size, size)
        products += (expected.T * weights) @ expected
        sds = np.sqrt(np.diag(products))
        last, correlation = correlation, products / np.outer(sds, sds)
        if np.abs(correlation - last).max() < TOLERANCE:
            break
    return correlation


def given_the_others(residuals: Floats, under: Bools, correlation: Floats) -> Normals:
    """(row, column): each censored residual's distribution given the rest of its row, but not its own limit."""
    found, precision = Normals(np.zeros(under.shape), np.ones(under.shape)), np.linalg.inv(correlation)
    for batch in _censored_rows(residuals, under):
        free = batch.update(precision)[0]
        for _ in range(MOST_ROUNDS if batch.columns.shape[1] > 1 else 0):
            last, free = free, batch.update(precision)[0]
            if np.abs(free.means - last.means).max() < TOLERANCE:
                break
        found.means[batch.rows, batch.columns], found.sds[batch.rows, batch.columns] = free
    return found


class ColumnGroup(NamedTuple):
    """Columns whose residuals are modelled together."""

    columns: Ints
    correlation: Floats
    predicts: Ints
    """Those of them whose censored values take their distributions from this group."""


@dataclass(frozen=True)
class CensoredColumns:
    """A model of some censored columns of a table. In a wide table each is modelled with its closest columns only."""

    fits: dict[int, CensoredFit]
    groups: list[ColumnGroup]

    @classmethod
    def learn(cls, table: CensoredTable, n_targets: int, always: Ints, alone: Ints, weights: Floats) -> Self:
        """The first `n_targets` columns are predicted from the covariates, the columns `always`, and the rest.

        Those listed as `alone` are predicted without the rest.
        """
        fits: dict[int, CensoredFit] = {}

        def residuals_of(columns: Ints) -> Floats:
            for column in set(columns.tolist()) - fits.keys():
                rows = ~np.isnan(table.values[:, column])
                own = table.values[rows, column], table.under[rows, column], weights[rows]
                fits[column] = CensoredRegression(table.covariates[rows], *own).fit()
            means, sds = _predicted(fits, table, columns)
            return np.nan_to_num((table.values[:, columns] - means) / sds)

        n_seen, every = np.sum(~table.under, axis=0), ceil(len(weights) / MOST_ROWS_CORRELATED)
        candidates, places = _without_covariates(table), np.arange(table.values.shape[1])
        groups, waiting = [], places < n_targets
        is_alone = np.isin(places, alone)
        for first in np.argsort(-n_seen[:n_targets], kind="stable"):
            if not waiting[first]:
                continue
            columns = np.union1d(always, [first])
            if not is_alone[first]:
                most = min(n_seen[first] // SEEN_PER_PREDICTOR, MOST_PREDICTORS)
                closest = strongest_predictors(candidates, candidates[:, first], most, places != first)
                columns = np.union1d(columns, closest)
            sample = residuals_of(columns)[::every], table.under[::every, columns], weights[::every]
            predicts = np.array([first]) if is_alone[first] else columns[(waiting & ~is_alone)[columns]]
            groups.append(ColumnGroup(columns, censored_correlation(*sample), predicts))
            waiting[predicts] = False
        return cls(fits, groups)

    def predict(self, table: CensoredTable) -> dict[int, Normals]:
        """For each target, the distribution in each of its censored rows, before it is cut off at the limit."""
        found = {}
        for group in self.groups:
            means, sds = _predicted(self.fits, table, group.columns)
            residuals, under = (table.values[:, group.columns] - means) / sds, table.under[:, group.columns]
            given = given_the_others(np.nan_to_num(residuals), under, group.correlation)
            for place in np.searchsorted(group.columns, group.predicts):
                cells = under[:, place], place
                normals = Normals(means[cells] + sds[cells] * given.means[cells], sds[cells] * given.sds[cells])
                found[int(group.columns[place])] = normals
        return found


def _predicted(fits: dict[int, CensoredFit], table: CensoredTable, columns: Ints) -> Normals:
    """(row, column), from the covariates."""
    means, sds = np.stack([fits[column].predict(table.covariates) for column in columns], axis=-1)
    return Normals(means, sds)


def _without_covariates(table: CensoredTable) -> Floats:
    """Roughly, since limits count as values. It serves only to find the closest columns."""
    values = standardised(np.nan_to_num(table.values - np.nanmean(table.values, axis=0)))
    return standardised(values - table.covariates @ np.linalg.lstsq(table.covariates, values)[0])
