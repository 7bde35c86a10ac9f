"""The slope that each of many columns gets when it alone is added to a regression."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.designs import Design
from mixfw.numerics.distributions import RowTerms
from mixfw.numerics.glm import information_roots
from mixfw.numerics.jackknife import MANY_DF, Jackknife, Units, at_least, exact_df, inflation, rough_df
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.linear import ALIASED, orthonormal_basis
from mixfw.numerics.linear_scan import LinearScan, suits_linear_scan
from mixfw.numerics.matched import within_sets
from mixfw.numerics.near_null import NearNull, suits_shortcut
from mixfw.numerics.newton import Surface, held_at_ceiling, maximise
from mixfw.numerics.proportional_hazards import hazards_p
from mixfw.numerics.regression import FEW_EVENTS_PER_SLOPE, CoxRegression, GlmRegression, Regression

# The share of the outcome's variance below which a residual is rounding error.
EXACT_FIT = 1e-12
# The size of each array of a batch: small enough to stay in the processor's cache. The shortcut holds fewer arrays.
BATCH, NEAR_BATCH_BYTES = 2**15, 2**20


class Slopes(NamedTuple):
    """One entry for each column. A column that is aliased, or whose fit has no maximum, has NaN."""

    value: Floats
    """(column, predictor), for one unit of the column. Only a multinomial outcome has several predictors."""
    covariance: Floats
    """(column, predictor, predictor)"""
    df: Floats
    """(column, predictor): the degrees of freedom of each slope's t."""
    penalized: Bools
    """Whether the fit had Firth's penalty."""
    ratio_p: Floats
    """For such a fit of independent rows, the p-value of the penalised likelihood ratio. Otherwise NaN."""
    hazards_p: Floats
    """For a Cox fit, the p-value of the column's test of proportional hazards. Otherwise NaN."""
    spread: Floats
    """The column's weighted standard deviation."""
    aliased: Bools
    """Whether the column is constant, or follows exactly from the regression's own terms and matched sets."""

    @classmethod
    def unknown(cls, columns: int, predictors: int) -> Self:
        """With nothing filled in."""
        value, df = np.full((2, columns, predictors), np.nan)
        ratio_p, hazards, spread = np.full((3, columns), np.nan)
        penalized, aliased = np.zeros((2, columns), dtype=bool)
        covariance = np.full((columns, predictors, predictors), np.nan)
        return cls(value, covariance, df, penalized, ratio_p, hazards, spread, aliased)


class OneAtATime:
    """Call it with columns (column, row) to get their `Slopes`. Raises `NoMaximum` if the regression itself has none.

    The solvers get each column with the regression's terms regressed out, and with a weighted mean square of 1.
    That changes a slope only by its scale, and leaves the optimiser a round surface. With `shortcut`, the columns
    that `NearNull` or `LinearScan` can serve go there. Their standard errors are then right to about three digits.
    """

    def __init__(self, regression: Regression, shortcut: bool = False) -> None:
        self._near = _shortcut_for(regression) if shortcut else None
        self.batch = NEAR_BATCH_BYTES // self._near.itemsize if self._near else BATCH
        """The cells that one call handles fastest."""
        sampling, design = regression.sampling, regression.columns
        self._predictors, self._events = regression.roles.count("mean"), regression.count_events()
        self._sets = regression.sets
        if self._sets is not None:
            design = within_sets(design, self._sets, sampling.weights)
        elif not regression.has_intercept:
            design = np.column_stack([np.ones(len(design)), design])
        root = np.sqrt(sampling.weights)[:, None]
        basis = orthonormal_basis(design * root)
        self._onto, self._back, self._shares = basis * root, (basis / root).T, sampling.weights / len(design)
        self._solve: Callable[[Floats, Bools], Slopes]
        if not isinstance(regression, GlmRegression):
            self._solve = _Refits(regression)
        elif regression.distribution.quadratic:
            self._solve = _LeastSquares(sampling, basis, self._residualize(regression.outcome - regression.offset))
        else:
            self._solve = _GlmBatch(regression)

    def __call__(self, columns: Floats) -> Slopes:
        if self._near is None:
            return self._in_full(columns)
        near, found = self._near(columns), Slopes.unknown(len(columns), 1)
        found.value[:, 0], found.covariance[:, 0, 0], found.df[:, 0] = near.value, near.variance, near.df
        found.hazards_p[:], found.spread[:] = near.hazards_p, near.spread
        left = np.isnan(near.value)
        # A share f of carriers lie at least spread / sqrt(f) from the other rows.
        if (doubtful := near.spread**2 < FEW_EVENTS_PER_SLOPE / self._events * (2 * near.reach) ** 2).any():
            left[doubtful] |= self._is_rare(columns[doubtful])
        if left.any():
            for whole, part in zip(found, self._in_full(columns[left]), strict=True):
                whole[left] = part
        return found

    def _in_full(self, columns: Floats) -> Slopes:
        centred = columns - columns[:, :1]  # exactly 0 for a constant, whose mean may be rounded
        centred -= (centred @ self._shares)[:, None]
        residuals = self._residualize(centred)
        spread, rest = np.sqrt(centred**2 @ self._shares), np.sqrt(residuals**2 @ self._shares)
        found = Slopes.unknown(len(columns), self._predictors)
        if (free := rest > ALIASED * spread).any():
            given = centred if isinstance(self._solve, _Refits) else residuals
            solved = self._solve(given[free] / rest[free, None], self._is_rare(columns)[free])
            for whole, part in zip(found, solved, strict=True):
                whole[free] = part
        value, covariance = found.value / rest[:, None], found.covariance / rest[:, None, None] ** 2
        return found._replace(value=value, covariance=covariance, spread=spread, aliased=~free)

    def _is_rare(self, columns: Floats) -> Bools:
        """Whether most rows share a column's lowest or highest value, and few events are expected among the others."""
        if np.isinf(self._events):
            return np.zeros(len(columns), dtype=bool)
        ends = columns.min(axis=1, keepdims=True), columns.max(axis=1, keepdims=True)
        carriers = np.minimum(*(np.count_nonzero(columns != end, axis=1) for end in ends)) / columns.shape[1]
        return (carriers <= 0.5) & (carriers * self._events < FEW_EVENTS_PER_SLOPE)

    def _residualize(self, values: Floats) -> Floats:
        if self._sets is not None:
            values = within_sets(values.T, self._sets, self._shares).T
        return values - values @ self._onto @ self._back


def _shortcut_for(regression: Regression) -> NearNull | LinearScan | None:
    if suits_linear_scan(regression):
        return LinearScan(regression)
    return NearNull(regression) if suits_shortcut(regression) else None


class _Refits:
    """One whole fit for each column, which serves any regression. It takes the columns as they are, only rescaled."""

    def __init__(self, regression: Regression) -> None:
        self.regression, self.start = regression, np.append(regression.fit().coef if regression.terms else [], 0)

    def __call__(self, columns: Floats, is_rare: Bools) -> Slopes:
        found, firth = Slopes.unknown(len(columns), 1), self.regression.firth
        for index, column in enumerate(columns):
            with suppress(NoMaximum):
                regression = self.regression.adding(column, ["feature"])
                fit = regression.fit(self.start, penalized=firth and bool(is_rare[index]))
                slope = fit.coefficients.combine(np.eye(len(fit.coef))[-1])
                found.value[index], found.covariance[index], found.df[index] = slope.value, slope.se**2, slope.df
                found.penalized[index] = fit.penalized
                if isinstance(regression, CoxRegression):
                    found.hazards_p[index] = hazards_p(fit, [column[:, None]])[0]
        return found


class _LeastSquares:
    """In closed form, from the outcome's residuals. `basis` spans the regression's weighted columns."""

    def __init__(self, sampling: Design, basis: Floats, residuals: Floats) -> None:
        self.sampling, self.basis, self.outcome = sampling, basis, residuals
        self.shares, self.model_df = sampling.weights / len(residuals), len(basis) - basis.shape[1] - 1.0
        self.root, self.units = np.sqrt(self.shares), Units(sampling.units, sampling.weights)

    def __call__(self, columns: Floats, is_rare: Bools) -> Slopes:
        found = Slopes.unknown(len(columns), 1)
        slope, total = columns @ (self.shares * self.outcome), self.shares @ self.outcome**2
        unexplained, df = total - slope**2, np.full(len(columns), self.sampling.df(self.model_df))
        if self.sampling.robust:
            residuals = self.outcome - slope[:, None] * columns
            if self.sampling.jackknife:
                variance, own_df = self._jackknife(columns, residuals)
                df = np.minimum(df, own_df)
            else:
                deviations = self.sampling.deviations((residuals * columns * self.shares).T).T
                variance = np.vecdot(deviations, deviations)
        else:
            variance = unexplained / self.model_df
        exact = np.where(unexplained > EXACT_FIT * total, 0, np.nan)
        found.value[:, 0], found.covariance[:, 0, 0], found.df[:, 0] = slope + exact, variance + exact, df
        return found

    def _jackknife(self, columns: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """The slopes' variances and degrees of freedom. Each column adds a term of rank one to the shared leverages."""
        units, own, residuals = self.units, self.root * columns, self.root * residuals
        inflated = self._shared.inflate_column(own)[..., None]
        factors = inflation(units.sums(inflated * own[..., None]))
        loadings = inflated * units.spread(factors)
        deviations = units.sums(loadings * residuals[..., None])[..., 0]
        variance = np.vecdot(deviations, deviations)
        df = rough_df(units.sums(units.weights * loadings * own[..., None])[..., 0])
        if (few := df < MANY_DF).any():
            df[few] = exact_df(units, _beside(self.basis, own[few, :, None]), loadings[few])[:, 0]
        if (in_one_unit := ~factors.all(axis=(1, 2))).any():
            variance[in_one_unit], df[in_one_unit] = self._whole_jackknife(own[in_one_unit], residuals[in_one_unit])
        return variance, df

    @cached_property
    def _shared(self) -> Jackknife:
        return Jackknife(self.basis[:, None], np.eye(self.basis.shape[1]), self.units)

    def _whole_jackknife(self, own: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        roots, identity = _beside(self.basis, own[..., None]), np.eye(self.basis.shape[1] + 1)
        jackknife = Jackknife(roots[..., None, :], identity, self.units)
        scores = self.units.sums(roots * residuals[..., None])
        return jackknife.covariance(scores)[:, -1, -1], jackknife.df(identity[-1:])[:, 0]


def _beside(shared: Floats, own: Floats) -> Floats:
    """(column, row, term): the terms (row, term) that all fits share, and then each fit's own."""
    return np.concatenate([np.broadcast_to(shared, (len(own), *shared.shape)), own], axis=-1)


def _unit_sums(sampling: Design, values: Floats) -> Floats:
    """`Design.deviations` for each fit, from (column, row, term) to (column, unit, term)."""
    columns, rows, terms = values.shape
    return sampling.deviations(values.swapaxes(0, 1).reshape(rows, -1)).reshape(-1, columns, terms).swapaxes(0, 1)


class _GlmBatch:
    """All the fits climb together from that of the regression itself, whose parameters come before the slopes."""

    def __init__(self, regression: GlmRegression) -> None:
        self.sampling, self.predictors = regression.sampling, regression.roles.count("mean")
        self.glm, self.firth, fit = regression.likelihood, regression.firth, regression.fit()
        self.shared = len(self.glm.terms)
        self.start = np.append(fit.maximum.position, np.zeros(self.predictors))
        self.ceiling = np.append(self.glm.ceiling, np.full(self.predictors, np.inf))
        self.units = Units(self.sampling.units, self.sampling.weights, len(regression.roles))
        self.is_sparse = fit.penalized or regression.has_few_events(added=1)

    def __call__(self, columns: Floats, is_rare: Bools) -> Slopes:
        found = Slopes.unknown(len(columns), self.predictors)
        position = np.full((len(columns), len(self.start)), np.nan)
        if (plain := ~(self.firth & (is_rare | self.is_sparse))).any():
            position[plain] = self._maximise(self.surface, columns[plain])
        found.penalized[:] = self.firth & np.isnan(position[:, 0])
        if found.penalized.any():
            position[found.penalized] = self._maximise(self.penalized_surface, columns[found.penalized])
        if (fitted := ~np.isnan(position[:, 0])).any():
            found.value[fitted] = position[fitted, self.shared :]
            found.covariance[fitted], found.df[fitted] = self._covariance(
                position[fitted], columns[fitted], found.penalized[fitted]
            )
        if (tested := fitted & found.penalized).any() and not self.sampling.robust:
            found.ratio_p[tested] = self._ratio_p(position[tested], columns[tested])
        return found

    def _maximise(self, surface: Callable[[Floats, Floats], Surface], columns: Floats) -> Floats:
        return maximise(surface, np.tile(self.start, (len(columns), 1)), [columns], self.ceiling).position

    def _ratio_p(self, position: Floats, columns: Floats) -> Floats:
        """Against slopes of 0 under the same penalty (Heinze and Schemper, 2002), by one Newton step in the rest."""
        null = self.penalized_surface(np.tile(self.start, (len(columns), 1)), columns)
        gradient = null.gradient[:, : self.shared]
        step = np.linalg.solve(null.information[:, : self.shared, : self.shared], gradient[..., None])[..., 0]
        gain = self.penalized_surface(position, columns).value - null.value - np.vecdot(step, gradient) / 2
        return special.chdtrc(self.predictors, 2 * np.maximum(gain, 0))

    def penalized_surface(self, position: Floats, columns: Floats) -> Surface:
        eta, designs = self._predictors(position, columns), self._designs(columns)
        return self.glm.with_penalty(self.surface(position, columns), eta, designs, self.sampling.weights)

    def _designs(self, columns: Floats) -> list[Floats]:
        designs = self.glm.designs
        slopes = np.eye(len(designs), self.predictors)
        return [_beside(shared, columns[..., None] * own) for shared, own in zip(designs, slopes, strict=True)]

    def surface(self, position: Floats, columns: Floats) -> Surface:
        return self._summed(self._row_terms(position, columns), columns)

    def _row_terms(self, position: Floats, columns: Floats) -> RowTerms:
        return self.glm.distribution.terms(self.glm.outcome, self._predictors(position, columns))

    def _predictors(self, position: Floats, columns: Floats) -> list[Floats]:
        eta = self.glm.predictors(position[:, : self.shared])
        for j in range(self.predictors):
            eta[j] += position[:, self.shared + j, None] * columns
        return eta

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

    def _covariance(self, position: Floats, columns: Floats, penalized: Bools) -> tuple[Floats, Floats | float]:
        rows, held, sampling = self._row_terms(position, columns), position >= self.ceiling, self.sampling
        information = held_at_ceiling(self._summed(rows, columns), held).information
        inverse = np.linalg.inv(information) * ~held[:, None] * ~held[:, :, None]
        slopes = slice(self.shared, None)
        df: Floats | float = sampling.df()
        if not sampling.robust:
            return inverse[:, slopes, slopes], df
        designs = self._designs(columns)
        by_row = ((sampling.weights * own)[..., None] * design for own, design in zip(rows.score, designs, strict=True))
        scores = _unit_sums(sampling, sum(by_row, np.zeros(1)))
        if sampling.jackknife:
            jackknife = Jackknife(information_roots(rows, designs, sampling.weights), inverse, self.units)
            covariance = jackknife.covariance(scores)[:, slopes, slopes]
            df = np.minimum(df, jackknife.df(np.eye(len(self.start))[slopes]))
        else:
            deviations = scores @ inverse[..., slopes]
            covariance = deviations.mT @ deviations
        covariance[penalized] = at_least(covariance[penalized], inverse[penalized, slopes, slopes])
        return covariance, df
