"""The slope that each of many columns gets when it alone is added to the covariates.

Columns are (feature, row), with the covariates regressed out and a weighted mean square of 1. That changes a slope
only by its scale, and leaves the optimiser a round surface. A fit with no maximum gives NaN.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.families import Family, RowTerms
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.newton import Surface, held_at_ceiling, maximise
from mixfw_baselines.rows import Rows

# The share of the outcome's variance below which a residual is rounding error.
EXACT_FIT = 1e-12


class Slopes(NamedTuple):
    value: Floats
    """(feature, predictor): only a multinomial outcome has more than one predictor."""
    covariance: Floats
    """(feature, predictor, predictor)"""

    @classmethod
    def missing(cls, features: int, predictors: int) -> "Slopes":
        return cls(np.full((features, predictors), np.nan), np.full((features, predictors, predictors), np.nan))


class Adjuster:
    """Takes from each row of a matrix its weighted regression on the covariates."""

    def __init__(self, rows: Rows) -> None:
        root = np.sqrt(rows.weights)[:, None]
        basis = np.linalg.qr(rows.design * root).Q
        self.onto, self.back = basis * root, (basis / root).T

    def __call__(self, values: Floats) -> Floats:
        return values - values @ self.onto @ self.back


class LinearSlopes:
    predictors = 1

    def __init__(self, rows: Rows, adjusted: Adjuster) -> None:
        self.sampling, self.outcome = rows.sampling, adjusted(rows.outcome - rows.offset)
        self.df = float(len(rows.outcome) - len(rows.terms) - 1)

    def __call__(self, columns: Floats) -> Slopes:
        shares = self.sampling.weights / len(self.outcome)
        slope, total = columns @ (shares * self.outcome), shares @ self.outcome**2
        unexplained = total - slope**2
        if self.sampling.robust:
            influence = (self.outcome - slope[:, None] * columns) * columns * shares
            deviations = self.sampling.deviations(influence.T)
            variance = np.einsum("uf,uf->f", deviations, deviations)
        else:
            variance = unexplained / self.df
        exact = np.where(unexplained > EXACT_FIT * total, 0, np.nan)
        return Slopes((slope + exact)[:, None], (variance + exact)[:, None, None])


class GlmSlopes:
    """All the fits climb together from that of the covariates alone. The slopes follow its parameters."""

    df = np.inf

    def __init__(self, rows: Rows, family: Family) -> None:
        self.sampling, self.predictors = rows.sampling, family.roles.count("mean")
        self.glm = rows.glm(family)
        self.shared = len(self.glm.terms)
        self.start = np.append(self.glm.fit(rows.weights).position, np.zeros(self.predictors))
        self.ceiling = np.append(self.glm.ceiling, np.full(self.predictors, np.inf))

    def __call__(self, columns: Floats) -> Slopes:
        position = maximise(self.surface, np.tile(self.start, (len(columns), 1)), [columns], self.ceiling).position
        found = Slopes.missing(len(columns), self.predictors)
        if (fitted := ~np.isnan(position[:, 0])).any():
            found.value[fitted] = position[fitted, self.shared :]
            found.covariance[fitted] = self._covariance(position[fitted], columns[fitted])
        return found

    def surface(self, position: Floats, columns: Floats) -> Surface:
        return self._summed(self._row_terms(position, columns), columns)

    def _row_terms(self, position: Floats, columns: Floats) -> RowTerms:
        eta = self.glm.predictors(position[:, : self.shared])
        for j in range(self.predictors):
            eta[j] += position[:, self.shared + j, None] * columns
        return self.glm.family.terms(self.glm.outcome, eta)

    def _summed(self, rows: RowTerms, columns: Floats) -> Surface:
        known = self.glm.summed(rows, np.broadcast_to(self.sampling.weights, columns.shape))
        weighted = self.sampling.weights * columns
        gradient = np.column_stack([known.gradient, *(np.vecdot(weighted, s) for s in rows.score[: self.predictors])])
        information = np.empty((*gradient.shape, gradient.shape[1]))
        information[:, : self.shared, : self.shared] = known.information
        for j, slope in enumerate(range(self.shared, len(self.start))):
            for k, part in enumerate(self.glm.parts):
                curvature = weighted * rows.information[max(j, k)][min(j, k)]
                information[:, slope, part] = information[:, part, slope] = curvature @ self.glm.columns[k]
                if k < self.predictors:
                    information[:, slope, self.shared + k] = np.vecdot(curvature, columns)
        return Surface(known.value, gradient, information)

    def _covariance(self, position: Floats, columns: Floats) -> Floats:
        rows, held = self._row_terms(position, columns), position >= self.ceiling
        information = held_at_ceiling(self._summed(rows, columns), held).information
        response = (np.linalg.inv(information) * ~held[:, None])[:, self.shared :]
        if not self.sampling.robust:
            return response[..., self.shared :]
        influence = np.zeros((len(columns), self.predictors, columns.shape[1]))
        for k, part in enumerate(self.glm.parts):
            lever = response[..., part] @ self.glm.columns[k].T
            if k < self.predictors:
                lever += response[..., self.shared + k, None] * columns[:, None]
            influence += lever * (self.sampling.weights * rows.score[k])[:, None]
        deviations = self.sampling.deviations(influence.reshape(-1, columns.shape[1]).T).T
        deviations = deviations.reshape(len(columns), self.predictors, -1)
        return deviations @ deviations.mT


class CoxSlopes:
    predictors = 1
    df = np.inf

    def __init__(self, rows: Rows) -> None:
        self.rows, self.start = rows, np.append(rows.covariates_alone(), 0)

    def __call__(self, columns: Floats) -> Slopes:
        found, sampling = Slopes.missing(len(columns), 1), self.rows.sampling
        for index, column in enumerate(columns):
            with suppress(NoMaximum):
                fit = self.rows.cox(column).fit(sampling.weights, self.start)
                covariance = sampling.covariance(fit.influence) if sampling.robust else fit.covariance
                found.value[index], found.covariance[index] = fit.coef[-1], covariance[-1, -1]
        return found


def slopes_for(rows: Rows, adjusted: Adjuster) -> LinearSlopes | GlmSlopes | CoxSlopes:
    if rows.family is None:
        return CoxSlopes(rows)
    return LinearSlopes(rows, adjusted) if rows.family.quadratic else GlmSlopes(rows, rows.family)
