"""The data as the likelihood needs them.

y ~ N(X beta, sigma2 V), where V = I + lambda_h K + lambda_cluster C. For a binary outcome, y is the latent
normal variable and sigma2 is 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Problem
from mixfw_bkmr.model.kernel import sums_by_code

# In single precision: the rounding error in K's trace for each row, and the largest feature value that keeps to it.
SINGLE_ERROR_PER_ROW, LARGEST_SINGLE_VALUE = 2e-6, 1e3


@dataclass(frozen=True)
class Clusters:
    codes: Ints

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    def sums(self, rows: Floats) -> Floats:
        """(..., row) to (..., cluster)"""
        return sums_by_code(np.atleast_2d(rows), self.codes, len(self.sizes)).reshape(*rows.shape[:-1], len(self.sizes))

    def shrinkage(self, lambda_cluster: float) -> Floats:
        """Each intercept's variance given the rest. Times its cluster's sum of residuals, it is its mean."""
        return lambda_cluster / (1 + lambda_cluster * self.sizes)


@dataclass(frozen=True)
class Response:
    """What a sweep over (r, lambda_h) holds fixed."""

    residual: Floats
    """What least squares on X leaves of y."""
    on_basis: Floats
    lambda_cluster: float = 0.0


@dataclass(frozen=True)
class Data:
    points: Floats
    """(feature, row)"""
    basis: Floats
    """(term, row): orthonormal rows that span X."""
    triangle: Floats
    """X = basis' triangle"""
    precision_prior: tuple[float, float] | None
    """The shape and rate of 1 / sigma2, or None where sigma2 is 1."""
    clusters: Clusters | None = None
    knots: Floats | None = None
    """(feature, knot)"""

    @classmethod
    def of(cls, features: Floats, design: Floats, precision_prior: tuple[float, float] | None) -> Self:
        basis, triangle = np.linalg.qr(design)
        return cls(np.ascontiguousarray(features.T), np.ascontiguousarray(basis.T), triangle, precision_prior)

    @property
    def n_rows(self) -> int:
        return self.points.shape[1]

    @cached_property
    def to_coef(self) -> Floats:
        """Turns coordinates in the basis into coefficients of X."""
        return np.linalg.inv(self.triangle)

    def response(self, outcome: Floats, lambda_cluster: float = 0.0) -> Response:
        on_basis = self.basis @ outcome
        return Response(outcome - on_basis @ self.basis, on_basis, lambda_cluster)

    def outcome(self, response: Response) -> Floats:
        return response.residual + response.on_basis @ self.basis

    def log_likelihood(self, half_log_det: float, sum_squares: float) -> float:
        """With beta and sigma2 integrated out."""
        if self.precision_prior is None:
            return -half_log_det - sum_squares / 2
        shape, rate = self._precision_posterior(self.precision_prior, sum_squares)
        return -half_log_det - shape * log(rate)

    def draw_sigma(self, sum_squares: float, rng: np.random.Generator) -> float:
        if self.precision_prior is None:
            return 1.0
        shape, rate = self._precision_posterior(self.precision_prior, sum_squares)
        return (rate / rng.gamma(shape)) ** 0.5

    def resolving(self, tolerance: float, lambda_h: float) -> Self:
        """In single precision, which is twice as fast, if that can resolve lambda K to within `tolerance`."""
        return (SINGLE_ERROR_PER_ROW * self.n_rows * lambda_h < tolerance and self._single) or self

    def _precision_posterior(self, prior: tuple[float, float], sum_squares: float) -> tuple[float, float]:
        return prior[0] + (self.n_rows - len(self.basis)) / 2, prior[1] + sum_squares / 2

    @cached_property
    def _single(self) -> Self | None:
        # Clusters and knots each bring a subtraction that cancels digits.
        if self.clusters or self.knots is not None or np.abs(self.points).max() > LARGEST_SINGLE_VALUE:
            return None
        return replace(self, points=self.points.astype(np.float32), basis=self.basis.astype(np.float32))


@dataclass(frozen=True)
class Units:
    """Only `feature_spread` changes the posterior. The rest keeps numbers within reach of single precision."""

    feature_centre: Floats
    feature_spread: Floats | float
    outcome_centre: float
    outcome_spread: float

    @classmethod
    def of(cls, problem: Problem, standardize: bool, intercept: bool) -> Self:
        features, outcome, gaussian = problem.feature_matrix, problem.outcome.values, problem.family == "gaussian"
        return cls(
            features.mean(axis=0),
            features.std(axis=0, ddof=1) if standardize else 1.0,
            float(outcome.mean()) if gaussian and intercept else 0.0,
            float(np.std(outcome, ddof=1)) if gaussian else 1.0,
        )

    def features(self, values: Floats) -> Floats:
        return (values - self.feature_centre) / self.feature_spread

    def outcome(self, values: Floats) -> Floats:
        return (values - self.outcome_centre) / self.outcome_spread
