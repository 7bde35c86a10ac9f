"""Fits the outcome model and its marginal models, and finds the covariance of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.wald import Estimate, all_zero_p, combine, z_with_p
from mixfw.plugin import Context
from mixfw_qgcomp.bootstrap import bootstrap
from mixfw_qgcomp.estimators import CoxEstimator, GlmEstimator
from mixfw_qgcomp.layouts import Layout
from mixfw_qgcomp.model import OutcomeModel

ROUNDING = 1e-9
"""As a share of the largest spread among the marginal model's terms."""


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
