"""Fits the outcome model and its marginal models, and finds their covariances by formula or by the bootstrap."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import CoxRegression
from mixfw.numerics.wald import Estimate, all_zero_p, combine, z_with_p
from mixfw.plugin import Context, Design, FitError
from mixfw_qgcomp.model.marginal import MarginalDesign, MarginalMeans, marginal_hazard, predictions
from mixfw_qgcomp.model.outcome import OutcomeModel

# In standard errors: far below the Monte Carlo error of any bootstrap.
REPLICATE_TOLERANCE = 1e-3

# Numbers in each array of a batch: few enough to stay in the processor's cache.
BATCH = 2**15
MOST_FAILED = 0.1

ROUNDING = 1e-9
"""As a share of the largest spread among the marginal model's terms."""


class GlmEstimator:
    """The fitted outcome model and its marginal models, which can be refitted to many resamples at once."""

    replicates_per_task = 200

    def __init__(self, model: OutcomeModel, marginal_designs: Collection[MarginalDesign]) -> None:
        self.model, self.fit = model, model.regression.fit()
        self.marginals = [MarginalMeans(model, cells, self.fit.coef) for cells in marginal_designs]
        self.marginal_coefs = [marginal.coef for marginal in self.marginals]

    def refit(self, counts: Ints) -> list[Floats]:
        """Each model's coefficients (resample, parameter), for counts (resample, row). A failure leaves NaN."""
        weights = counts * self.model.regression.sampling.resample_weights
        coef = self.model.regression.likelihood.refit(self.fit.coef, weights, tolerance=REPLICATE_TOLERANCE)
        predict = predictions(self.model, np.where(np.isnan(coef), self.fit.coef, coef))
        return [coef, *(marginal.refit(predict, weights) for marginal in self.marginals)]


class CoxEstimator:
    """As `GlmEstimator`, for a survival outcome."""

    replicates_per_task = 25

    def __init__(self, model: OutcomeModel, marginal_designs: Collection[MarginalDesign]) -> None:
        assert isinstance(model.regression, CoxRegression)
        self.model, self.regression, self.marginal_designs = model, model.regression, marginal_designs
        self.fit = self.regression.fit()
        self.log_baseline = self.regression.likelihood.log_baseline(self.fit.coef, model.weights)
        self.marginal_coefs = self._marginal(self.fit.coef, self.log_baseline, model.weights)

    def refit(self, counts: Ints) -> list[Floats]:
        """As `GlmEstimator.refit`. Rows are repeated and not weighted, since Efron's rule counts the tied events."""
        draws = [np.full((len(counts), len(coef)), np.nan) for coef in (self.fit.coef, *self.marginal_coefs)]
        weights = self.regression.sampling.resample_weights
        whole = replace(self.regression, sampling=Design(weights))
        for index in np.flatnonzero(counts @ whole.event):
            resample = whole.take(np.repeat(np.arange(len(weights)), counts[index]))
            with suppress(NoMaximum):
                coef = resample.fit(self.fit.coef).coef
                log_baseline = resample.likelihood.log_baseline(coef, resample.sampling.weights)
                marginal = self._marginal(coef, log_baseline, counts[index] * weights)
                for draw, found in zip(draws, (coef, *marginal), strict=True):
                    draw[index] = found
        return draws

    def _marginal(self, coef: Floats, log_baseline: Floats, weights: Floats) -> list[Floats]:
        return [marginal_hazard(self.model, cells, coef, log_baseline, weights) for cells in self.marginal_designs]


def bootstrap(estimator: GlmEstimator | CoxEstimator, replicates: int, ctx: Context, label: str) -> list[Floats]:
    """Each model's coefficients (replicate, parameter) in resamples of the sampling design.

    A replicate in which any model failed is dropped with a warning. `label` names the random stream.
    """
    tasks = ctx.map(label, partial(_replicate, estimator), _portions(replicates, estimator.replicates_per_task))
    batches = [batch for task in tasks for batch in task]
    draws = [np.vstack(of_model) for of_model in zip(*batches, strict=True)]
    kept = np.isfinite(np.hstack(draws)).all(axis=1)
    if failed := int(replicates - kept.sum()):
        count = f"{failed} of {replicates} {label} replicates had no estimate"
        if failed > MOST_FAILED * replicates:
            raise FitError(
                f"{count}, and at most {MOST_FAILED:.0%} may fail. A resample fails when it loses a rare level, or "
                "all the events of one. Merge rare levels, fit fewer terms, or do without the bootstrap."
            )
        ctx.warn(f"{count} and were dropped, so the intervals may be too narrow.")
    return [draw[kept] for draw in draws]


def _replicate(estimator: GlmEstimator | CoxEstimator, count: int, ctx: Context) -> list[list[Floats]]:
    rng, sampling = ctx.rng(), estimator.model.regression.sampling
    batch = max(1, BATCH // max(len(sampling.weights), len(estimator.fit.coef) ** 2 // 16))
    with np.errstate(all="ignore"):  # what overflows is dropped and counted
        return [estimator.refit(sampling.resample(size, rng)) for size in _portions(count, batch)]


def _portions(total: int, most: int) -> list[int]:
    return [min(most, total - done) for done in range(0, total, most)]


@dataclass(frozen=True)
class Coefficients:
    """Estimates with their covariance: one vector or, for categories or parts, a matrix with a vector in each row."""

    value: Floats
    covariance: Floats
    """Of the flattened values."""
    df: float

    def __getitem__(self, places: Ints) -> Self:
        flat = places.ravel()
        return type(self)(self.value.ravel()[places], self.covariance[np.ix_(flat, flat)], self.df)

    def combine(self, weights: Floats) -> Estimate:
        """The linear combinations `weights` (..., term) of each vector, as estimates over ([vector,] ...)."""
        return combine(self._of_each(weights), self.value.ravel(), self.covariance, self.df)

    def zero_p(self, weights: Floats, between: Floats | None = None) -> float:
        """The Wald p-value that the combinations are all 0: in each vector, or in contrasts `between` the vectors."""
        rows = self._of_each(weights) if between is None else np.kron(between, weights)
        rows = rows.reshape(-1, self.value.size)
        return all_zero_p(rows @ self.value.ravel(), rows @ self.covariance @ rows.T, self.df)

    def abs_z(self, weights: Floats) -> Floats:
        """|z| for each row of `weights`. With several vectors, it is the z with the p-value of the test over all."""
        if self.value.ndim == 1:
            return np.abs(self.combine(weights).statistic)
        return z_with_p(np.array([self.zero_p(row) for row in weights]))

    def _of_each(self, weights: Floats) -> Floats:
        if self.value.ndim == 1:
            return weights
        return np.stack([np.kron(vector, weights) for vector in np.eye(len(self.value))])


class QgcompFit(NamedTuple):
    """The coefficients of the outcome model and of its marginal models, with their covariances."""

    estimator: GlmEstimator | CoxEstimator
    parameters: Coefficients
    """All the outcome model's parameters, with any dispersion."""
    marginal: Mapping[str, Coefficients]
    """Each marginal model's coefficients, by the name that its design was given."""
    variance: str
    """The kind of variance, as results record it."""
    replicates_used: int

    @property
    def coef(self) -> Coefficients:
        """The coefficients of the design's terms: one vector, or one for each category or part that holds them all."""
        model = self.estimator.model
        places = [
            np.r_[part]
            for role, part in zip(model.regression.roles, model.regression.likelihood.parts, strict=True)
            if role == "mean" or (role == "zero" and model.zero_part_is_full)
        ]
        return self.parameters[np.array(places) if model.categories or len(places) > 1 else places[0]]


def fit_models(
    model: OutcomeModel, designs: Mapping[str, MarginalDesign], replicates: int, ctx: Context, label: str = "bootstrap"
) -> QgcompFit:
    """Fit the outcome model, and a marginal model for each of `designs`.

    Covariances come from the bootstrap if `replicates` is above 0, and `label` then names its random stream.
    Otherwise they come from the sampling design. A marginal survival model needs the bootstrap.
    """
    kind = CoxEstimator if isinstance(model.regression, CoxRegression) else GlmEstimator
    estimator = kind(model, list(designs.values()))
    fit, sampling = estimator.fit, model.regression.sampling
    if replicates:
        draws = bootstrap(estimator, replicates, ctx, label)
        variance, df, used = "bootstrap", sampling.df(), len(draws[0])
        covariances = [np.atleast_2d(np.cov(each, rowvar=False)) for each in draws]
    else:
        variance, df, used = sampling.variance, fit.df, 0
        marginals = estimator.marginals if isinstance(estimator, GlmEstimator) else []
        covariances = [fit.covariance, *(sampling.sandwich(own.influence(fit.maximum.influence)) for own in marginals)]
    shape = (len(model.categories), -1) if model.categories else (-1,)
    marginal = {
        name: _without_rounding_error(Coefficients(coef.reshape(shape), covariance, df), designs[name])
        for name, coef, covariance in zip(designs, estimator.marginal_coefs, covariances[1:], strict=True)
    }
    return QgcompFit(estimator, Coefficients(fit.coef, covariances[0], df), marginal, variance, used)


def _without_rounding_error(coef: Coefficients, cells: MarginalDesign) -> Coefficients:
    """A power that the outcome model cannot produce is 0. Left as rounding error, it could look significant."""
    spread = np.sqrt(np.diagonal(coef.covariance)).reshape(coef.value.shape) * np.linalg.norm(cells.design, axis=0)
    real = spread > ROUNDING * spread.max()
    return Coefficients(np.where(real, coef.value, 0), coef.covariance * np.outer(real, real), coef.df)


def partial_effects(model: OutcomeModel, training: Bools, replicates: int, ctx: Context) -> tuple[Floats, Estimate]:
    """Each feature's sign in the training rows, and the sums of the positive and the negative ones in the other rows.

    A sign that no feature has gets a sum of NaN.
    """
    columns, effects = np.arange(len(model.design.terms)), model.effects()  # in a two-part model, the count part
    first, second = model.take(np.flatnonzero(training)), model.take(np.flatnonzero(~training))
    if first.lacks_events() or second.lacks_events():
        raise FitError("one side of `split` has no events. Change the share or the seed.")
    try:
        sign = np.where(effects @ first.regression.fit().coef[columns] > 0, 1.0, -1.0)
        coef = fit_models(second, {}, replicates, ctx, "split bootstrap").parameters[columns]
    except NoMaximum as failure:
        raise FitError(f"on one side of `split`, {failure}") from None
    sides = sign == np.array([[1], [-1]])
    return sign, coef.combine(np.where(sides.any(axis=1, keepdims=True), sides @ effects, np.nan))
