"""The likelihood of (r, lambda) with h, beta and sigma2 integrated out, and the law of those given them.

y ~ N(X beta, sigma2 V), where V = I + lambda K. Variances here are in units of sigma2.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt
from typing import Self

import numpy as np
from scipy.linalg import get_lapack_funcs

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.kernel import kernel, pivoted_cholesky

# With lambda trace(K - L'L) under this, the log likelihood is off by less than about 0.01.
EXACT_TOLERANCE = 0.02
MOST_DENSE_ROWS = 4000
FACTOR_BYTES = 700_000_000


@dataclass(frozen=True)
class Data:
    points: Floats
    """(feature, row)"""
    outcome: Floats
    """What least squares on X leaves of y."""
    basis: Floats
    """(term, row): orthonormal rows that span X."""
    to_coef: Floats
    """Turns coordinates in the basis into coefficients of X."""
    least_squares: Floats
    """y's coordinates in the basis."""
    shape: float
    """Of the gamma law of 1 / sigma2, given r and lambda."""
    prior_rate: float

    @classmethod
    def of(cls, features: Floats, design: Floats, outcome: Floats, prior_shape: float, prior_rate: float) -> Self:
        basis, triangle = np.linalg.qr(design)
        return cls(
            np.ascontiguousarray(features.T),
            outcome - basis @ (basis.T @ outcome),
            np.ascontiguousarray(basis.T),
            np.linalg.inv(triangle),
            basis.T @ outcome,
            prior_shape + (design.shape[0] - design.shape[1]) / 2,
            prior_rate * float(outcome.var(ddof=1)),
        )

    @property
    def n_rows(self) -> int:
        return len(self.outcome)

    def resolving(self, tolerance: float, lambda_h: float) -> Self:
        """In single precision, which is twice as fast, if that can resolve lambda K to within `tolerance`."""
        return self._single if 2e-6 * self.n_rows * lambda_h < tolerance and self._fits_single else self

    def log_likelihood(self, half_log_det: float, sum_squares: float) -> float:
        return float(-half_log_det - self.shape * np.log(self.prior_rate + sum_squares / 2))

    @cached_property
    def _fits_single(self) -> bool:
        return bool(1e-12 < np.abs(self.outcome).max() < 1e12 and np.abs(self.points).max() < 1e3)

    @cached_property
    def _single(self) -> Self:
        points, outcome, basis = (array.astype(np.float32) for array in (self.points, self.outcome, self.basis))
        return replace(self, points=points, outcome=outcome, basis=basis)


class Dense:
    """By the Cholesky factor of V: the cheaper way where K's rank nears the number of rows."""

    def __init__(self, data: Data, r: Floats, lambda_h: float) -> None:
        self._data, self._r, self._lambda = data, r, lambda_h
        scaled = kernel(data.points, data.points, r, True)  # V / lambda, which spares a pass over the matrix
        scaled.flat[:: data.n_rows + 1] += 1 / lambda_h
        self._root = _cholesky(scaled)
        self._whitened, self._triangle = np.linalg.qr(self._whiten(np.vstack([data.basis, data.outcome]).T))
        diagonal = np.abs(self._triangle.diagonal())
        half_log_det = _log_product(self._root.diagonal() * sqrt(lambda_h)) + _log_product(diagonal[:-1])
        self.sum_squares = float(diagonal[-1] ** 2)
        self.log_likelihood = data.log_likelihood(half_log_det, self.sum_squares)
        self.cost = data.n_rows**2 * (data.n_rows / 10 + 20) * data.points.itemsize

    def surface(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """h at new points: its mean, and A and B such that its covariance is lambda K - A'A + B'B."""
        explained = self._whiten(self._lambda * _cross(self._data.points, points, self._r))
        projections = self._whitened.T @ explained
        return self._triangle[-1, -1] * projections[-1], explained, projections[:-1]

    def coef(self) -> tuple[Floats, Floats]:
        """beta's mean, and a matrix R such that its covariance is RR'."""
        root = self._data.to_coef @ np.linalg.inv(self._triangle[:-1, :-1])
        return self._data.to_coef @ self._data.least_squares + root @ self._triangle[:-1, -1], root

    def _whiten(self, columns: Floats) -> Floats:
        return _solve(self._root, columns) / sqrt(self._lambda)


class LowRank:
    """The same by K ~ L'L, so that h = L'w with w ~ N(0, sigma2 lambda I). Its cost is linear in the rows."""

    def __init__(self, data: Data, r: Floats, lambda_h: float, factor: Floats, pivots: Ints) -> None:
        self._data, self._r, self._lambda = data, r, lambda_h
        self._pivot_points, self._pivot_root = data.points[:, pivots].copy(), factor[:, pivots].T
        self._on_basis = factor @ data.basis.T
        factor -= self._on_basis @ data.basis
        self._root = _cholesky(factor @ factor.T + np.eye(len(factor)) / lambda_h)
        self._whitened = _solve(self._root, factor @ data.outcome)
        self.sum_squares = float(np.square(data.outcome, dtype=float).sum() - self._whitened @ self._whitened)
        half_log_det = _log_product(self._root.diagonal()) + len(factor) * log(lambda_h) / 2
        self.log_likelihood = data.log_likelihood(half_log_det, self.sum_squares)
        self.cost = low_rank_cost(data, len(factor))

    def surface(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        loadings = _solve(self._pivot_root, _cross(self._pivot_points, points, self._r))
        uncertain = _solve(self._root, loadings)
        return self._whitened @ uncertain, sqrt(self._lambda) * loadings, uncertain

    def coef(self) -> tuple[Floats, Floats]:
        uncertain = _solve(self._root, self._on_basis)
        mean = self._data.least_squares - self._whitened @ uncertain
        return self._data.to_coef @ mean, self._data.to_coef @ np.hstack([np.eye(len(mean)), uncertain.T])


Conditional = Dense | LowRank


def exact(data: Data, r: Floats, lambda_h: float) -> Conditional:
    """The model at one (r, lambda), by the cheaper route."""
    n_rows = data.n_rows
    if small := n_rows <= MOST_DENSE_ROWS:
        # The rank that is exact is about three times that which comes within 1, and dense wins past n / 3.
        trial, _ = _factor(data.resolving(1, lambda_h), r, 1 / lambda_h, n_rows // 9 + 1)
        if len(trial) > n_rows // 9:
            return Dense(data, r, lambda_h)
    most = n_rows if small else min(FACTOR_BYTES // (data.points.itemsize * n_rows), n_rows)
    factor, pivots = _factor(data, r, EXACT_TOLERANCE / lambda_h, most)
    if len(factor) == most < n_rows:
        raise MemoryError(f"the kernel of {n_rows:,} rows needs a rank above {most:,}, which passes the memory limit")
    return LowRank(data, r, lambda_h, factor, pivots)


def low_rank_cost(data: Data, rank: int) -> float:
    """Roughly proportional to the time taken. Tuning goes by this and not by a clock, so that seeds fix results."""
    return (data.n_rows + 100) * (rank + 2) * (rank + 50 + 2 * len(data.basis)) * data.points.itemsize


def _factor(data: Data, r: Floats, tolerance: float, most: int) -> tuple[Floats, Ints]:
    factor, pivots = np.empty((most, data.n_rows), data.points.dtype), np.empty(most, np.intp)
    rank, _ = pivoted_cholesky(data.points, r, tolerance, factor, pivots)
    return factor[:rank], pivots[:rank]


def _cross(known: Floats, new: Floats, r: Floats) -> Floats:
    return kernel(np.ascontiguousarray(new, known.dtype), known, r, False).T


def _log_product(values: Floats) -> float:
    return float(np.log(values, dtype=float).sum())


def _cholesky(lower: Floats) -> Floats:
    """In place. Only the lower triangle is read, and only it is meaningful afterwards."""
    upper, failed = get_lapack_funcs("potrf", (lower,))(lower.T, lower=False, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return upper.T


def _solve(lower: Floats, columns: Floats) -> Floats:
    if not lower.size or not columns.size:
        return np.zeros(columns.shape)
    solved, _ = get_lapack_funcs("trtrs", (lower,))(lower.T, columns.astype(lower.dtype), lower=False, trans=1)
    return solved.astype(float)
