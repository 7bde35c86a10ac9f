"""The slope that each of many columns gets when it alone is added to a regression."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.distributions import RowTerms
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.linear import ALIASED
from mixfw.numerics.newton import Surface, held_at_ceiling, maximise
from mixfw.numerics.regression import GlmRegression, Regression

# The share of the outcome's variance below which a residual is rounding error.
EXACT_FIT = 1e-12


class Slopes(NamedTuple):
    """One entry for each column. A column that is aliased, or whose fit has no maximum, has NaN."""

    value: Floats
    """(column, predictor), for one unit of the column. Only a multinomial outcome has several predictors."""
    covariance: Floats
    """(column, predictor, predictor)"""
    spread: Floats
    """The column's weighted standard deviation."""
    aliased: Bools
    """Whether the column is constant, or follows exactly from the regression's own terms."""


class OneAtATime:
    """Call it with columns (column, row) to get their `Slopes`. Raises `NoMaximum` if the regression itself has none.

    The solvers get each column with the regression's terms regressed out, and with a weighted mean square of 1.
    That changes a slope only by its scale, and leaves the optimiser a round surface.
    """

    def __init__(self, regression: Regression) -> None:
        sampling, design = regression.sampling, regression.columns
        self.predictors, model_df = regression.roles.count("mean"), np.inf
        if not isinstance(regression, GlmRegression):
            design = np.column_stack([np.ones(len(design)), design])
        root = np.sqrt(sampling.weights)[:, None]
        basis = np.linalg.qr(design * root).Q
        self._onto, self._back, self._shares = basis * root, (basis / root).T, sampling.weights / len(design)
        self._solve: Callable[[Floats], tuple[Floats, Floats]]
        if not isinstance(regression, GlmRegression):
            self._solve = _Refits(regression)
        elif regression.distribution.quadratic:
            model_df = len(design) - design.shape[1] - 1.0
            self._solve = _LeastSquares(regression, self._residualize(regression.outcome - regression.offset), model_df)
        else:
            self._solve = _GlmBatch(regression)
        self.df = sampling.df(model_df)
        """The degrees of freedom of every slope's t."""

    def __call__(self, columns: Floats) -> Slopes:
        centred = columns - columns[:, :1]  # exactly 0 for a constant, whose mean may be rounded
        centred -= (centred @ self._shares)[:, None]
        residuals = self._residualize(centred)
        spread, rest = np.sqrt(centred**2 @ self._shares), np.sqrt(residuals**2 @ self._shares)
        value, covariance = _unknown(len(columns), self.predictors)
        if (free := rest > ALIASED * spread).any():
            value[free], covariance[free] = self._solve(residuals[free] / rest[free, None])
        return Slopes(value / rest[:, None], covariance / rest[:, None, None] ** 2, spread, ~free)

    def _residualize(self, values: Floats) -> Floats:
        return values - values @ self._onto @ self._back


def _unknown(columns: int, predictors: int) -> tuple[Floats, Floats]:
    return np.full((columns, predictors), np.nan), np.full((columns, predictors, predictors), np.nan)


class _Refits:
    """One whole fit for each column, which serves any regression."""

    def __init__(self, regression: Regression) -> None:
        self.regression, self.start = regression, np.append(regression.fit().coef if regression.terms else [], 0)

    def __call__(self, columns: Floats) -> tuple[Floats, Floats]:
        value, covariance = _unknown(len(columns), 1)
        for index, column in enumerate(columns):
            with suppress(NoMaximum):
                fit = self.regression.adding(column, ["feature"]).fit(self.start)
                value[index], covariance[index] = fit.coef[-1], fit.covariance[-1, -1]
        return value, covariance


class _LeastSquares:
    """In closed form, from the outcome's residuals."""

    def __init__(self, regression: Regression, residuals: Floats, df: float) -> None:
        self.sampling, self.outcome, self.df = regression.sampling, residuals, df

    def __call__(self, columns: Floats) -> tuple[Floats, Floats]:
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
        return (slope + exact)[:, None], (variance + exact)[:, None, None]


class _GlmBatch:
    """All the fits climb together from that of the regression itself, whose parameters come before the slopes."""

    def __init__(self, regression: GlmRegression) -> None:
        self.sampling, self.predictors = regression.sampling, regression.roles.count("mean")
        self.glm = regression.likelihood
        self.shared = len(self.glm.terms)
        self.start = np.append(regression.fit().maximum.position, np.zeros(self.predictors))
        self.ceiling = np.append(self.glm.ceiling, np.full(self.predictors, np.inf))

    def __call__(self, columns: Floats) -> tuple[Floats, Floats]:
        position = maximise(self.surface, np.tile(self.start, (len(columns), 1)), [columns], self.ceiling).position
        value, covariance = _unknown(len(columns), self.predictors)
        if (fitted := ~np.isnan(position[:, 0])).any():
            value[fitted] = position[fitted, self.shared :]
            covariance[fitted] = self._covariance(position[fitted], columns[fitted])
        return value, covariance

    def surface(self, position: Floats, columns: Floats) -> Surface:
        return self._summed(self._row_terms(position, columns), columns)

    def _row_terms(self, position: Floats, columns: Floats) -> RowTerms:
        eta = self.glm.predictors(position[:, : self.shared])
        for j in range(self.predictors):
            eta[j] += position[:, self.shared + j, None] * columns
        return self.glm.distribution.terms(self.glm.outcome, eta)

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
