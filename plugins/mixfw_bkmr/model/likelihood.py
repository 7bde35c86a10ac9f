"""The likelihood of (r, lambda_h) with all else integrated out, and the distribution of h and beta given them.

Variances here are in units of sigma2. A `cost` is about the nanoseconds that a step takes. Tuning goes by costs and not
by a clock, so that a seed fixes the results.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from mixfw.numerics.arrays import Floats
from mixfw.plugin import FitError
from mixfw_bkmr.model.data import KernelData, Response
from mixfw_bkmr.model.kernel import (
    Anchors,
    cholesky,
    fill_kernel,
    inverse,
    kernel,
    log_product,
    solve,
)

# With lambda_h trace(K - L'L) under this, the log likelihood is off by less than about 0.01.
EXACT_TOLERANCE = 0.02
MOST_DENSE_ROWS = 4000
FACTOR_BYTES = 500_000_000
SUGGESTED_KNOTS = 100
# Between points that the kernel cannot tell apart, rounding must not pass for a change.
LEAST_PRIOR_VARIANCE = 1e-11


class RankTooHigh(FitError):
    """The kernel's factor would pass `FACTOR_BYTES`."""


class SurfaceNormal(NamedTuple):
    """A normal distribution with the covariance prior_scale K - explained'explained + uncertain'uncertain."""

    mean: Floats
    explained: Floats
    uncertain: Floats


class Expansion:
    """Basis functions (function, row) for h, with X projected out of them in place, and their inner products."""

    def __init__(self, data: KernelData, rows: Floats) -> None:
        self.data, self.rows, self.on_basis = data, rows, rows @ data.basis.T
        # In place, and from the rows themselves: subtracting from their Gram matrix would cancel too many digits.
        if len(data.basis):
            blas.get_blas_funcs("gemm", (rows,))(-1, data.basis.T, self.on_basis.T, 1, rows.T, overwrite_c=True)
        self._gram = rows @ rows.T
        self.sums = np.vstack([data.clusters.sums(data.basis), data.clusters.sums(rows)]) if data.clusters else None

    def inner_products(self, response: Response) -> tuple[Floats, float]:
        """The inner products of [basis; rows; y] under the clusters' covariance, and half its log determinant.

        Only the lower triangle of the products is meaningful.
        """
        terms, size = len(self.data.basis), len(self.data.basis) + len(self.rows) + 1
        products = np.eye(size)
        products[terms:-1, terms:-1] = self._gram
        products[-1, terms:-1] = self.rows @ response.residual.astype(self.rows.dtype, copy=False)
        products[-1, -1] = response.residual @ response.residual
        if self.sums is None or (clusters := self.data.clusters) is None:
            return products, 0.0
        shared = np.vstack([self.sums, clusters.sums(response.residual)])
        shared *= np.sqrt(clusters.shrinkage(response.lambda_cluster))
        return products - shared @ shared.T, log_product(1 + response.lambda_cluster * clusters.sizes) / 2


class LowRankFit:
    """The model at one (r, lambda_h) by K ~ L'L, so that h = L'w with w ~ N(0, sigma2 lambda_h I).

    The work is linear in the number of rows. `expansion` holds the rows of L.

    Attributes:
        log_likelihood: Of (r, lambda_h), with h, beta, the clusters' intercepts and sigma2 integrated out.
        sum_squares: The generalised residual sum of squares of y on X, under V.
        half_log_det: Half of log|V| + log|Q' V^-1 Q|, where Q is the basis of X.
        prior_scale: The multiple of K in the covariance that `distribution` gives.
    """

    def __init__(self, expansion: Expansion, anchors: Anchors, lambda_h: float, response: Response) -> None:
        self.expansion, self.anchors, self.lambda_h, self.response = expansion, anchors, lambda_h, response
        self.data, self.r, rank = expansion.data, anchors.r, len(expansion.rows)
        products, half_log_det = expansion.inner_products(response)
        diagonal_step = len(products) + 1
        products.flat[len(self.data.basis) * diagonal_step : -1 : diagonal_step] += 1 / lambda_h
        self._root = cholesky(products)
        self.half_log_det = half_log_det + log_product(self._root.diagonal()[:-1]) + rank * log(lambda_h) / 2
        self.sum_squares = float(self._root[-1, -1] ** 2)
        self.log_likelihood = self.data.log_likelihood(self.half_log_det, self.sum_squares)
        self.prior_scale = lambda_h if self.data.knots is None else 0.0
        self.cost = low_rank_cost(self.data, rank)

    def distribution(self, points: Floats, covariates: Floats | None = None) -> SurfaceNormal:
        """The posterior of h at the points (feature, point), plus x'beta if there are covariates (term, point)."""
        loadings = self.anchors.loadings(points).astype(float, copy=False)
        mean, uncertain = self._linear(loadings, covariates)
        return SurfaceNormal(mean, sqrt(self.prior_scale) * loadings, uncertain)

    def coef(self) -> tuple[Floats, Floats]:
        """The posterior mean of beta, and a matrix B such that beta's covariance is B'B."""
        return self._linear(np.zeros(self.expansion.on_basis.shape), np.eye(len(self.data.basis)))

    def mean(self, points: Floats) -> Floats:
        """The posterior mean of h at the points (feature, point)."""
        weights = self.coordinates(0)[len(self.data.basis) :]
        return solve(self.anchors.root, weights, transposed=True) @ kernel(self.anchors.points, points, self.r)

    def fitted(self) -> tuple[Floats, Floats]:
        """The mean and variance of h + x'beta + u at each row."""
        expansion, data, coordinates = self.expansion, self.data, self.coordinates(0)
        errors = self.errors(coordinates)
        functions = np.vstack([data.basis, expansion.rows], dtype=np.float32)  # enough for a variance, and faster
        variance = np.zeros(data.n_rows)
        if data.clusters and expansion.sums is not None:
            shrinkage, codes = data.clusters.shrinkage(self.response.lambda_cluster), data.clusters.codes
            functions -= np.take((expansion.sums * shrinkage).astype(np.float32), codes, axis=1)
            errors -= (shrinkage * data.clusters.sums(errors))[codes]
            variance += shrinkage[codes]
        uncertain = solve(self._root[:-1, :-1].astype(np.float32), functions, overwrite=True)
        return data.outcome(self.response) - errors, variance + np.einsum("ki,ki->i", uncertain, uncertain)

    def errors(self, coordinates: Floats) -> Floats:
        """y - h - X beta at each row, for h and beta with these `coordinates`."""
        basis, rows = self.data.basis, self.expansion.rows
        on_basis, weights = coordinates[: len(basis)], coordinates[len(basis) :]
        return self.response.residual - on_basis @ basis - weights.astype(rows.dtype) @ rows

    def coordinates(self, noise: Floats | float) -> Floats:
        """The regression of y's residual on [basis; rows].

        With a `noise` of 0 this is the posterior mean. With normal noise of variance sigma2 it is a posterior draw.
        """
        return solve(self._root[:-1, :-1], self._root[-1, :-1] + noise, transposed=True)

    def _linear(self, loadings: Floats, covariates: Floats | None) -> tuple[Floats, Floats]:
        data, root = self.data, self._root
        on_basis = np.zeros((len(data.basis), loadings.shape[1])) if covariates is None else data.to_coef.T @ covariates
        uncertain = solve(root[:-1, :-1], np.vstack([on_basis, loadings - self.expansion.on_basis @ on_basis]))
        return root[-1, :-1] @ uncertain + self.response.on_basis @ on_basis, uncertain


class DenseFit:
    """The model at one (r, lambda_h) by the Cholesky factor of V, which is cheaper where K's rank is high.

    It serves a Gaussian outcome without clusters or knots. Its attributes mean what those of `LowRankFit` do.
    """

    def __init__(self, data: KernelData, r: Floats, lambda_h: float, response: Response) -> None:
        self.data, self.r, self.prior_scale, self.response = data, r, lambda_h, response
        scaled = np.empty((data.n_rows, data.n_rows), data.points.dtype)  # V / lambda_h, which spares a pass
        fill_kernel(scaled, data.points, data.points, r, True)
        scaled.flat[:: data.n_rows + 1] += 1 / lambda_h
        self._root = cholesky(scaled)
        self._whitened = self._whiten(np.vstack([data.basis, response.residual]).T)
        self._products_root = cholesky(self._whitened.T @ self._whitened)
        diagonal = self._products_root.diagonal()
        half_log_det = log_product(self._root.diagonal()) + data.n_rows * log(lambda_h) / 2 + log_product(diagonal[:-1])
        self.sum_squares = float(diagonal[-1] ** 2)
        self.log_likelihood = data.log_likelihood(half_log_det, self.sum_squares)
        self.cost = data.n_rows**2 * (data.n_rows / 640 + 0.35) * data.points.itemsize

    def distribution(self, points: Floats, covariates: Floats | None = None) -> SurfaceNormal:
        """The posterior of h at the points (feature, point), plus x'beta if there are covariates (term, point)."""
        return self._linear(self._whiten(self.prior_scale * kernel(self.data.points, points, self.r)), covariates)

    def coef(self) -> tuple[Floats, Floats]:
        """The posterior mean of beta, and a matrix B such that beta's covariance is B'B."""
        terms = len(self.data.basis)
        mean, _, uncertain = self._linear(np.zeros((self.data.n_rows, terms)), np.eye(terms))
        return mean, uncertain

    def mean(self, points: Floats) -> Floats:
        """The posterior mean of h at the points (feature, point)."""
        return self.prior_scale * self._errors() @ kernel(self.data.points, points, self.r)

    def fitted(self) -> tuple[Floats, Floats]:
        """The mean and variance of h + x'beta at each row."""
        _, explained, uncertain = self._linear(inverse(self._root) / sqrt(self.prior_scale), None)
        variance = 1 - np.square(explained).sum(axis=0) + np.square(uncertain).sum(axis=0)
        return self.data.outcome(self.response) - self._errors(), variance

    def _errors(self) -> Floats:
        """The noise's posterior mean."""
        root = self._products_root
        whitened = self._whitened @ np.append(-solve(root[:-1, :-1], root[-1, :-1], transposed=True), 1)
        return solve(self._root, whitened, transposed=True) / sqrt(self.prior_scale)

    def _linear(self, explained: Floats, covariates: Floats | None) -> SurfaceNormal:
        root, products = self._products_root, self._whitened.T @ explained
        on_basis = np.zeros_like(products[:-1]) if covariates is None else self.data.to_coef.T @ covariates
        uncertain = solve(root[:-1, :-1], on_basis - products[:-1])
        mean = products[-1] + root[-1, :-1] @ uncertain + self.response.on_basis @ on_basis
        return SurfaceNormal(mean, explained, uncertain)

    def _whiten(self, columns: Floats) -> Floats:
        return np.divide(solve(self._root, columns), sqrt(self.prior_scale), dtype=float)


KernelFit = DenseFit | LowRankFit


def exact_fit(
    data: KernelData, r: Floats, lambda_h: float, response: Response, tolerance: float = EXACT_TOLERANCE
) -> KernelFit:
    """The model at one (r, lambda_h), by the cheaper route. Raises `RankTooHigh`."""
    if data.n_rows <= MOST_DENSE_ROWS and data.precision_prior and not data.clusters and data.knots is None:
        # The rank that is exact is about three times that which comes within 1, and dense wins past n / 3.
        trial = data.rounded_within(1, lambda_h).factor(r, 1 / lambda_h, data.n_rows // 9 + 1)
        if lambda_h * trial.shortfall > 1:
            return DenseFit(data, r, lambda_h, response)
    most = highest_rank(data.n_rows)
    factor = data.factor(r, tolerance / lambda_h, most)
    if len(factor.rows) == most < data.n_rows and lambda_h * factor.shortfall > EXACT_TOLERANCE:
        raise RankTooHigh(
            f"the kernel of these {data.n_rows:,} rows needs a rank above {most}, which passes the memory limit of "
            f"{FACTOR_BYTES // 10**6} MB a factor. Set `knots`, say to {min(SUGGESTED_KNOTS, most)}."
        )
    return LowRankFit(Expansion(data, factor.rows), factor.anchors, lambda_h, response)


def highest_rank(n_rows: int) -> int:
    """The highest rank that the memory limit allows a factor of so many rows."""
    return n_rows if n_rows <= MOST_DENSE_ROWS else min(FACTOR_BYTES // (8 * n_rows), MOST_DENSE_ROWS // 2)


def low_rank_cost(data: KernelData, rank: int) -> float:
    """About the nanoseconds that one likelihood takes with a factor of this rank."""
    return 1e5 + data.n_rows * rank * (5 + 0.1 * rank) * data.points.itemsize / 8


def contrasts(fit: KernelFit, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The means and variances of the sums (contrast, point) of h at the points (feature, point)."""
    mean, explained, uncertain = fit.distribution(points)
    prior = kernel(points, points, fit.r)
    covariance = fit.prior_scale * prior - explained.T @ explained + uncertain.T @ uncertain
    mean, variance = weights @ mean, np.einsum("cp,cp->c", weights @ covariance, weights)
    moved = np.einsum("cp,cp->c", weights @ prior, weights) > LEAST_PRIOR_VARIANCE
    return mean * moved, np.maximum(variance, 0) * moved


def changes_from_first(fit: KernelFit, points: Floats) -> tuple[Floats, Floats]:
    """The means and variances of h at each of the points (feature, point) but the first, less h at the first."""
    return contrasts(fit, points, np.eye(points.shape[1])[1:] - np.eye(points.shape[1])[0])
