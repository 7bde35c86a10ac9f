"""The data as the likelihood needs them.

y ~ N(X beta, sigma2 V), where V = I + lambda_h K + lambda_cluster C, and C is 1 between rows of one cluster (Bobb and
others, 2015). For a binary outcome, y is the latent normal variable of a probit model and sigma2 is 1.
"""

from copy import copy
from functools import cached_property
from math import log
from typing import NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.model.kernel import Anchors, KernelFactor, pivoted_factor, sums_by_code

# In single precision: the rounding error in K's trace for each row, and the largest feature value that keeps to it.
SINGLE_ERROR_PER_ROW, LARGEST_SINGLE_VALUE = 2e-6, 1e3


class RandomIntercepts:
    """The groups of rows that share a random intercept. `codes` gives each row's cluster, counted from 0."""

    def __init__(self, codes: Ints) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)

    def sums(self, rows: Floats) -> Floats:
        """Sum over each cluster's rows, from (..., row) to (..., cluster)."""
        return sums_by_code(np.atleast_2d(rows), self.codes, len(self.sizes)).reshape(*rows.shape[:-1], len(self.sizes))

    def shrinkage(self, lambda_cluster: float) -> Floats:
        """Each intercept's conditional variance, over sigma2. Times the cluster's sum of errors, it is the mean."""
        return lambda_cluster / (1 + lambda_cluster * self.sizes)


class Response(NamedTuple):
    """y and lambda_cluster, which a sweep over (r, lambda_h) holds fixed. `on_basis` is y in the basis of X."""

    residual: Floats
    """What least squares on X leaves of y."""
    on_basis: Floats
    lambda_cluster: float = 0.0


class KernelData:
    """The features, the covariates X and the clusters, with what is worked out once for every likelihood.

    Args:
        features: (row, feature), in the kernel's units.
        design: X (row, term).
        precision_prior: The gamma shape and rate of 1 / sigma2. None for a binary outcome, where sigma2 is 1.
        clusters: Each row's cluster, counted from 0, if rows share random intercepts.
        knots: (feature, knot), if the kernel is replaced by a predictive process.

    Attributes:
        points: The features as (feature, row).
        basis: (term, row): orthonormal rows that span X.
    """

    def __init__(
        self,
        features: Floats,
        design: Floats,
        precision_prior: tuple[float, float] | None,
        clusters: Ints | None = None,
        knots: Floats | None = None,
    ) -> None:
        basis, self._triangle = np.linalg.qr(design)
        self.points, self.basis = np.ascontiguousarray(features.T), np.ascontiguousarray(basis.T)
        self.n_rows, self.precision_prior, self.knots = len(features), precision_prior, knots
        self.clusters = None if clusters is None else RandomIntercepts(clusters)

    @cached_property
    def to_coef(self) -> Floats:
        """The matrix that turns coordinates in the basis into coefficients of X."""
        return np.linalg.inv(self._triangle)

    def factor(self, r: Floats, tolerance: float, most: int) -> KernelFactor:
        """The rows' kernel as a low-rank factor: the knots' if there are knots, or else `pivoted_factor`."""
        if self.knots is None:
            return pivoted_factor(self.points, r, tolerance, most)
        anchors = Anchors.on_knots(self.knots, r)
        return KernelFactor(anchors.loadings(self.points), anchors, 0.0)

    def response(self, outcome: Floats, lambda_cluster: float = 0.0) -> Response:
        """Split y into its least-squares fit on X and the residual."""
        on_basis = self.basis @ outcome
        return Response(outcome - on_basis @ self.basis, on_basis, lambda_cluster)

    def outcome(self, response: Response) -> Floats:
        """Put y together again from its two parts."""
        return response.residual + response.on_basis @ self.basis

    def log_likelihood(self, half_log_det: float, sum_squares: float) -> float:
        """The log likelihood with beta and sigma2 integrated out, up to a constant.

        For n rows, p terms and the sum of squares S it is -half_log_det - (shape + (n - p) / 2) log(rate + S / 2).
        Where sigma2 is 1 it is -half_log_det - S / 2.
        """
        if self.precision_prior is None:
            return -half_log_det - sum_squares / 2
        shape, rate = self._precision_posterior(self.precision_prior, sum_squares)
        return -half_log_det - shape * log(rate)

    def draw_sigma(self, sum_squares: float, rng: np.random.Generator) -> float:
        """Draw the noise's standard deviation from its posterior, given the residual sum of squares."""
        if self.precision_prior is None:
            return 1.0
        shape, rate = self._precision_posterior(self.precision_prior, sum_squares)
        return (rate / rng.gamma(shape)) ** 0.5

    def rounded_within(self, tolerance: float, lambda_h: float) -> Self:
        """The data in single precision, which is twice as fast, if lambda_h K then keeps within `tolerance`."""
        if SINGLE_ERROR_PER_ROW * self.n_rows * lambda_h < tolerance and self._single is not None:
            return self._single
        return self

    def _precision_posterior(self, prior: tuple[float, float], sum_squares: float) -> tuple[float, float]:
        return prior[0] + (self.n_rows - len(self.basis)) / 2, prior[1] + sum_squares / 2

    @cached_property
    def _single(self) -> Self | None:
        # Clusters and knots each bring a subtraction that cancels digits.
        if self.clusters or self.knots is not None or np.abs(self.points).max() > LARGEST_SINGLE_VALUE:
            return None
        single = copy(self)
        single.points, single.basis = self.points.astype(np.float32), self.basis.astype(np.float32)
        return single


class UnitScaling:
    """Converts the user's units to those in which the model is fitted: (value - centre) / spread.

    Only `feature_spread` changes the posterior. The rest keeps numbers within reach of single precision.
    A binary outcome is left as it is, and so is the origin of an outcome in a model without an intercept.
    """

    def __init__(self, features: Floats, outcome: Floats, binary: bool, standardize: bool, intercept: bool) -> None:
        self.feature_centre = features.mean(axis=0)
        self.feature_spread = features.std(axis=0, ddof=1) if standardize else 1.0
        self.outcome_centre = float(outcome.mean()) if intercept and not binary else 0.0
        self.outcome_spread = 1.0 if binary else float(np.std(outcome, ddof=1))

    def features(self, values: Floats) -> Floats:
        """Feature values (..., feature) in the kernel's units."""
        return (values - self.feature_centre) / self.feature_spread

    def outcome(self, values: Floats) -> Floats:
        """Outcome values in the model's units."""
        return (values - self.outcome_centre) / self.outcome_spread
