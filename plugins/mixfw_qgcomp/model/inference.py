"""Fits the outcome model and its marginal models, and finds their covariances by formula or by the bootstrap."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import CoxRegression, Regression
from mixfw.numerics.wald import Estimate, all_zero_p, combine, z_with_p
from mixfw.plugin import Column, Context, Design, FitError, InputError
from mixfw_qgcomp.model.marginal import Layout, MarginalMeans, marginal_hazard, predictions
from mixfw_qgcomp.model.outcome import OutcomeModel

# In standard errors: far below the Monte Carlo error of any bootstrap.
REPLICATE_TOLERANCE = 1e-3

# Numbers in each array of a batch: few enough to stay in the processor's cache.
BATCH = 2**15
MOST_FAILED = 0.1

ROUNDING = 1e-9
"""As a share of the largest spread among the marginal model's terms."""


class GlmEstimator:
    replicates_per_task = 200

    def __init__(self, model: OutcomeModel, layouts: Sequence[Layout]) -> None:
        self.model = model
        self.fit = model.regression.fit()
        self.marginals = [MarginalMeans(model, layout, self.fit.coef) for layout in layouts]
        self.marginal_coefs = [marginal.coef for marginal in self.marginals]

    def marginal_influences(self) -> list[Floats]:
        return [marginal.influence(self.fit.maximum.influence) for marginal in self.marginals]

    def refit(self, counts: Ints) -> list[Floats]:
        """Each model's coefficients (resample, parameter), for counts (resample, row). A failure leaves NaN."""
        weights = counts * self.model.regression.sampling.resample_weights
        coef = self.model.regression.likelihood.refit(self.fit.coef, weights, tolerance=REPLICATE_TOLERANCE)
        predict = predictions(self.model, np.where(np.isnan(coef), self.fit.coef, coef))
        return [coef, *(marginal.refit(predict, weights) for marginal in self.marginals)]


class CoxEstimator:
    replicates_per_task = 25

    def __init__(self, model: OutcomeModel, layouts: Sequence[Layout]) -> None:
        self.model, self.layouts = model, layouts
        self.fit = model.regression.fit()
        self.times, self.log_baseline = _baseline(model.regression, self.fit.coef)
        self.marginal_coefs = self._marginal(self.fit.coef, self.log_baseline, model.weights)

    def marginal_influences(self) -> list[Floats]:
        """None: a marginal survival fit is always bootstrapped."""
        return []

    def refit(self, counts: Ints) -> list[Floats]:
        """Rows are repeated and not weighted, since Efron's rule counts the tied events."""
        draws = [np.full((len(counts), len(coef)), np.nan) for coef in (self.fit.coef, *self.marginal_coefs)]
        whole, weights = self.model.regression, self.model.regression.sampling.resample_weights
        assert isinstance(whole, CoxRegression)
        whole = replace(whole, sampling=Design(weights))
        for index, count in enumerate(counts):
            if not whole.event @ count:
                continue
            resample = whole.take(np.repeat(np.arange(len(count)), count))
            with suppress(NoMaximum):
                coef = resample.fit(self.fit.coef).coef
                marginal = self._marginal(coef, _baseline(resample, coef)[1], count * weights)
                for draw, found in zip(draws, (coef, *marginal), strict=True):
                    draw[index] = found
        return draws

    def _marginal(self, coef: Floats, log_baseline: Floats, weights: Floats) -> list[Floats]:
        return [marginal_hazard(self.model, layout, coef, log_baseline, weights) for layout in self.layouts]


def _baseline(regression: Regression, coef: Floats) -> tuple[Floats, Floats]:
    """The event times, and the log cumulative hazard at each."""
    assert isinstance(regression, CoxRegression)
    return regression.likelihood.sets.times, regression.likelihood.log_baseline(coef, regression.sampling.weights)


def bootstrap(estimator: GlmEstimator | CoxEstimator, replicates: int, ctx: Context, label: str) -> list[Floats]:
    """Each model's coefficients (replicate, parameter), without the replicates in which any model failed."""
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
    """A vector of coefficients or, for categories or parts, a matrix with one such vector in each row."""

    value: Floats
    covariance: Floats
    """Of the flattened values."""
    df: float

    def __getitem__(self, places: Ints) -> Self:
        flat = places.ravel()
        return type(self)(self.value.ravel()[places], self.covariance[np.ix_(flat, flat)], self.df)

    def combine(self, weights: Floats) -> Estimate:
        """The combinations (..., term) of each vector, as ([vector,] ...)."""
        return combine(self._of_each(weights), self.value.ravel(), self.covariance, self.df)

    def zero_p(self, weights: Floats, between: Floats | None = None) -> float:
        """The test that these combinations are all 0: in each vector, or in the contrasts `between` the vectors."""
        rows = self._of_each(weights) if between is None else np.kron(between, weights)
        rows = rows.reshape(-1, self.value.size)
        return all_zero_p(rows @ self.value.ravel(), rows @ self.covariance @ rows.T, self.df)

    def abs_z(self, weights: Floats) -> Floats:
        """For each row of `weights`. With several vectors, it is the z with the p-value of the test over them all."""
        if self.value.ndim == 1:
            return np.abs(self.combine(weights).statistic)
        return z_with_p(np.array([self.zero_p(row) for row in weights]))

    def _of_each(self, weights: Floats) -> Floats:
        if self.value.ndim == 1:
            return weights
        return np.stack([np.kron(vector, weights) for vector in np.eye(len(self.value))])


@dataclass(frozen=True)
class Inference:
    estimator: GlmEstimator | CoxEstimator
    parameters: Coefficients
    """All those of the outcome model."""
    marginal: Mapping[str, Coefficients]
    variance: str
    replicates_used: int

    @property
    def coef(self) -> Coefficients:
        """Those of the whole design: one vector, or one for each category or part."""
        model = self.estimator.model
        places = [
            np.r_[part]
            for role, part in zip(model.regression.roles, model.regression.likelihood.parts, strict=True)
            if role == "mean" or (role == "zero" and model.zero_part_is_full)
        ]
        return self.parameters[np.array(places) if model.categories or len(places) > 1 else places[0]]


def infer(model: OutcomeModel, layouts: Mapping[str, Layout], replicates: int, ctx: Context, label: str) -> Inference:
    """`label` names the bootstrap's random stream."""
    estimator = (GlmEstimator if model.marginal_distribution else CoxEstimator)(model, list(layouts.values()))
    fit, sampling, used = estimator.fit, model.regression.sampling, 0
    variance, df = sampling.variance, fit.df
    if replicates:
        draws = bootstrap(estimator, replicates, ctx, label)
        variance, df, used = "bootstrap", sampling.df(), len(draws[0])
        covariances = [np.atleast_2d(np.cov(each, rowvar=False)) for each in draws]
    else:
        covariances = [fit.covariance, *map(sampling.sandwich, estimator.marginal_influences())]
    shape = (len(model.categories), -1) if model.categories else (-1,)
    marginal = {
        name: _without_rounding_error(Coefficients(coef.reshape(shape), covariance, df), layouts[name])
        for name, coef, covariance in zip(layouts, estimator.marginal_coefs, covariances[1:], strict=True)
    }
    return Inference(estimator, Coefficients(fit.coef, covariances[0], df), marginal, variance, used)


def _without_rounding_error(coef: Coefficients, layout: Layout) -> Coefficients:
    """A power that the outcome model cannot produce is 0. Left as rounding error, it could look significant."""
    spread = np.sqrt(np.diagonal(coef.covariance)).reshape(coef.value.shape) * np.linalg.norm(layout.design, axis=0)
    real = spread > ROUNDING * spread.max()
    return Coefficients(np.where(real, coef.value, 0), coef.covariance * np.outer(real, real), coef.df)


def given_training_rows(column: Column) -> Bools:
    labels = np.array(column.levels)[column.values.astype(int)] if column.levels else column.values
    training, other = (labels == "1", labels == "0") if column.levels else (labels == 1, labels == 0)
    if not (training | other).all():
        raise InputError(
            f"{column.name} holds {labels[~(training | other)][0]}. Code the training rows 1, and the others 0.",
            "split",
        )
    return training


def random_training_rows(model: OutcomeModel, share: float, rng: np.random.Generator) -> Bools:
    """Whole clusters, where there are any."""
    total = model.regression.sampling.n_units
    return (rng.permutation(total) < round(share * total))[model.regression.sampling.units]


def partial_effects(
    model: OutcomeModel, slopes: Floats, training: Bools, replicates: int, ctx: Context
) -> tuple[Floats, Estimate]:
    """Each feature's sign in the training rows, and the positive and negative sums in the others."""
    columns = np.arange(len(model.design.terms))  # in a two-part model, the count part
    first, second = model.take(np.flatnonzero(training)), model.take(np.flatnonzero(~training))
    if lacks_events(first.regression) or lacks_events(second.regression):
        raise FitError("one side of `split` has no events. Change the share or the seed.")
    try:
        sign = np.where(slopes @ first.regression.fit().coef[columns] > 0, 1.0, -1.0)
        coef = infer(second, {}, replicates, ctx, "split bootstrap").parameters[columns]
    except NoMaximum as failure:
        raise FitError(f"on one side of `split`, {failure}") from None
    sides = sign == np.array([[1], [-1]])
    sums = coef.combine(sides @ slopes)
    missing = np.where(sides.any(axis=1), 0, np.nan)
    return sign, Estimate(sums.value + missing, sums.se + missing, sums.df)


def lacks_events(regression: Regression) -> bool:
    return isinstance(regression, CoxRegression) and not regression.event.any()
