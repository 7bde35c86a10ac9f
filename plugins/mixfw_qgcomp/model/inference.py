"""Fits the outcome model and its marginal models, and finds their covariances by formula or by the bootstrap."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import CoxRegression, Regression, RegressionFit
from mixfw.numerics.wald import Coefficients, combine, z_with_p
from mixfw.plugin import Context, FitError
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
        likelihood = self.model.regression.likelihood
        coef = likelihood.refit(self.fit.coef, weights, penalized=self.fit.penalized, tolerance=REPLICATE_TOLERANCE)
        if self.model.regression.firth and not likelihood.quadratic and (failed := np.isnan(coef[:, 0])).any():
            coef[failed] = likelihood.refit(self.fit.coef, weights[failed], penalized=True)
        coef += jackknife_shift(self.fit, counts)
        predict = predictions(self.model, np.where(np.isnan(coef), self.fit.coef, coef))
        return [coef, *(marginal.refit(predict, weights) for marginal in self.marginals)]


class ConditionalEstimator:
    """As `GlmEstimator`, for a model without an intercept: that of a survival outcome, or of matched sets."""

    replicates_per_task = 25

    def __init__(self, model: OutcomeModel, marginal_designs: Collection[MarginalDesign]) -> None:
        self.model, self.regression, self.marginal_designs = model, model.regression, marginal_designs
        self.fit = self.regression.fit()
        self.marginal_coefs = self._marginal(self.regression, self.fit.coef, model.weights)

    def refit(self, counts: Ints) -> list[Floats]:
        """As `GlmEstimator.refit`. Rows are repeated and not weighted, since Efron's rule counts the tied events."""
        draws = [np.full((len(counts), len(coef)), np.nan) for coef in (self.fit.coef, *self.marginal_coefs)]
        for index, (drawn, shift) in enumerate(zip(counts, jackknife_shift(self.fit, counts), strict=True)):
            with suppress(NoMaximum):
                if (resample := self.regression.resampled(drawn)).count_events():
                    coef = resample.fit(self.fit.coef).coef + shift
                    marginal = self._marginal(resample, coef, drawn * self.regression.sampling.resample_weights)
                    for draw, found in zip(draws, (coef, *marginal), strict=True):
                        draw[index] = found
        return draws

    def _marginal(self, regression: Regression, coef: Floats, weights: Floats) -> list[Floats]:
        designs = self.marginal_designs
        return [marginal_hazard(self.model, cells, coef, log_baseline(regression, coef), weights) for cells in designs]


def jackknife_shift(fit: RegressionFit, counts: Ints) -> Floats:
    """(resample, parameter): what to add to the replicates, so that they vary about as much as the jackknife says.

    A unit pulls the fit toward itself, so its residuals understate its error where clusters are few or weights uneven.
    Refitting makes up about half of the jackknife's correction for that, and this adds the other half. It is 0 unless
    the design has the jackknife.
    """
    if fit.regression.sampling.variance != "jackknife":
        return np.zeros((len(counts), len(fit.coef)))
    return (counts - 1) @ (fit.influence - fit.maximum.influence) / 2


def log_baseline(regression: Regression, coef: Floats) -> Floats:
    """The log cumulative baseline hazard of a Cox regression, at each event time."""
    assert isinstance(regression, CoxRegression)
    return regression.likelihood.log_baseline(coef, regression.sampling.weights)


def bootstrap(
    estimator: GlmEstimator | ConditionalEstimator, replicates: int, ctx: Context, label: str
) -> list[Floats]:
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


def _replicate(estimator: GlmEstimator | ConditionalEstimator, count: int, ctx: Context) -> list[list[Floats]]:
    rng, sampling = ctx.rng(), estimator.model.regression.sampling
    batch = max(1, BATCH // max(len(sampling.weights), len(estimator.fit.coef) ** 2 // 16))
    with np.errstate(all="ignore"):  # what overflows is dropped and counted
        return [estimator.refit(sampling.resample(size, rng)) for size in _portions(count, batch)]


def _portions(total: int, most: int) -> list[int]:
    return [min(most, total - done) for done in range(0, total, most)]


class QgcompFit(NamedTuple):
    """The coefficients of the outcome model and of its marginal models, with their covariances."""

    estimator: GlmEstimator | ConditionalEstimator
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
    kind = GlmEstimator if model.regression.has_intercept else ConditionalEstimator
    estimator = kind(model, list(designs.values()))
    fit, sampling = estimator.fit, model.regression.sampling
    shape = (len(model.categories), -1) if model.categories else (-1,)
    if replicates:
        draws = bootstrap(estimator, replicates, ctx, label)
        variance, used = "bootstrap", len(draws[0])
        parameters, *marginals = (
            _from_replicates(coef, each, fit, draws[0])
            for coef, each in zip([fit.coef, *estimator.marginal_coefs], draws, strict=True)
        )
    else:
        variance, used, parameters = sampling.variance, 0, fit.coefficients
        marginals = (
            [own.coefficients(fit) for own in estimator.marginals] if isinstance(estimator, GlmEstimator) else []
        )
    marginal = {
        name: _without_rounding_error(replace(coef, value=coef.value.reshape(shape)), designs[name])
        for name, coef in zip(designs, marginals, strict=True)
    }
    return QgcompFit(estimator, parameters, marginal, variance, used)


def _from_replicates(coef: Floats, draws: Floats, fit: RegressionFit, outcome_draws: Floats) -> Coefficients:
    """With the draws' covariance. Satterthwaite's degrees of freedom go by their slopes in the outcome model's."""
    covariance, sampling = np.atleast_2d(np.cov(draws, rowvar=False)), fit.regression.sampling
    if sampling.variance != "jackknife":
        return Coefficients(coef, covariance, sampling.df())
    spread = np.where(np.ptp(outcome_draws, axis=0) > 0, outcome_draws.std(axis=0), np.inf)
    slopes = np.linalg.lstsq((outcome_draws - fit.coef) / spread, draws - coef)[0].T / spread
    return Coefficients(coef, covariance, fit.df, lambda rows: np.asarray(fit.coefficients.df_of(rows @ slopes)))


def abs_z(coef: Coefficients, weights: Floats) -> Floats:
    """|z| for each row of `weights`. With several vectors, it is the z with the p-value of the test over all."""
    if coef.value.ndim == 1:
        return np.abs(combine(weights, coef.value, coef.covariance).statistic)
    return z_with_p(np.array([coef.zero_p(row) for row in weights]))


def _without_rounding_error(coef: Coefficients, cells: MarginalDesign) -> Coefficients:
    """A power that the outcome model cannot produce is 0. Left as rounding error, it could look significant."""
    spread = np.sqrt(np.diagonal(coef.covariance)).reshape(coef.value.shape) * np.linalg.norm(cells.design, axis=0)
    real = spread > ROUNDING * spread.max()
    return replace(coef, value=np.where(real, coef.value, 0), covariance=coef.covariance * np.outer(real, real))
