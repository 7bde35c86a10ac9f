"""Cheap stand-ins for the likelihood of (r, lambda_h). In the sampler their errors cost speed, never correctness."""

from collections.abc import Callable, Sequence
from functools import cache
from math import log
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.model.data import KernelData, Response
from mixfw_bkmr.model.kernel import (
    cholesky,
    covariance,
    inverse,
    kernel,
    log_product,
    solve,
)
from mixfw_bkmr.model.likelihood import Expansion, LowRankFit

LogLikelihood = Callable[[Floats, float], float]

TRUNCATED_RANK = 40
CANDIDATE_ROWS = 800
# Where rounding defeats the interpolation. It is finite, so that differences stay numbers.
HOPELESS = -1e100

# For standardised features: the r of a surface that bends once at most, and of one that may bend again.
GENTLE_R, WAVY_R = 0.05, 0.3
LAMBDA_H, LAMBDA_CLUSTER = 2.0, 0.5


class TruncatedSurrogate:
    """A factor of low rank, with what it leaves of K counted as more noise.

    Its cost grows with the rows. But it needs no tuning, and is never far off even where h is as rough as noise.
    """

    def given(self, data: KernelData, response: Response) -> LogLikelihood:
        """The log likelihood of (r, lambda_h) for one response."""

        def log_likelihood(r: Floats, lambda_h: float) -> float:
            rounded = data.rounded_within(1, lambda_h)
            factor = rounded.factor(r, 1 / lambda_h, TRUNCATED_RANK)
            noise = 1 + lambda_h * factor.shortfall / data.n_rows
            rescaled = response._replace(lambda_cluster=response.lambda_cluster / noise)
            fit = LowRankFit(Expansion(rounded, factor.rows), factor.anchors, lambda_h / noise, rescaled)
            half_log_det = fit.half_log_det + (data.n_rows - len(data.basis)) * log(noise) / 2
            return data.log_likelihood(half_log_det, fit.sum_squares / noise)

        return log_likelihood


class LandmarkSurrogate:
    """Takes h at every row as a fixed interpolation of h at `size` landmark rows.

    The data then reduce to one noisy observation per landmark, and a step's cost does not grow with the rows. The
    interpolation is kriging under a weighted sum of the `kernels` (r, weight) that the chains are likely to try.
    """

    def __init__(self, data: KernelData, kernels: Sequence[tuple[Floats, float]], size: int) -> None:
        def summed(first: Floats, second: Floats) -> Floats:
            total = np.zeros((first.shape[1], second.shape[1]))
            for r, weight in kernels:
                term = covariance(first, second, r, data.knots)
                total += np.multiply(term, weight, out=term)
            return total

        rows = np.arange(0, data.n_rows, -(-data.n_rows // CANDIDATE_ROWS))
        candidates = data.points[:, rows]
        order, root = _most_informative(summed(candidates, candidates), size)
        chosen = rows[order]
        self.landmarks = data.points[:, chosen].copy()
        weights = solve(root, solve(root, summed(self.landmarks, data.points), overwrite=True), True, overwrite=True)
        weights[:, chosen] = np.eye(len(chosen))
        self.weights = Expansion(data, weights)

    def given(self, data: KernelData, response: Response) -> "LandmarkLikelihood":
        """The log likelihood of (r, lambda_h) for one response."""
        return LandmarkLikelihood(self.landmarks, self.weights, response)


class LandmarkLikelihood:
    """`LandmarkSurrogate` for one response, as `observed` ~ N(h at the landmarks, sigma2 `noise`).

    Call it with (r, lambda_h) for the log likelihood.
    """

    def __init__(self, landmarks: Floats, weights: Expansion, response: Response) -> None:
        self.data, self.landmarks = weights.data, landmarks
        products, half_log_det = weights.inner_products(response)
        size, terms = len(products), len(self.data.basis)
        # X may explain some combination of the weights entirely, and the data then say nothing about it.
        products.flat[terms * (size + 1) : -1 : size + 1] += 1e-7 + 1e-12 * products.diagonal()[terms:-1]
        root = cholesky(products)
        spread = inverse(root[terms:-1, terms:-1])
        # In LAPACK's packed order, so that the kernel is one long loop and not many short ones.
        first, second = np.triu_indices(len(spread))
        self.differences = np.ascontiguousarray(landmarks[:, first] - landmarks[:, second])
        self.noise, self.observed = (spread.T @ spread)[first, second], root[-1, terms:-1] @ spread
        self.half_log_det, self.unexplained = half_log_det + log_product(root.diagonal()[:-1]), float(root[-1, -1] ** 2)

    def given(self, data: KernelData, response: Response) -> Self:
        """Itself, for a model whose response never changes."""
        return self

    def __call__(self, r: Floats, lambda_h: float) -> float:
        size, knots = len(self.observed), self.data.knots
        if knots is None:
            packed = kernel(np.zeros((len(r), 1)), self.differences, r)[0]
        else:
            packed = lapack.dtrttp(covariance(self.landmarks, self.landmarks, r, knots).T, "L")[0]
        total, _ = lapack.dtpttr(size, lambda_h * packed + self.noise, "L")
        root, failed = lapack.dpotrf(total, lower=True, clean=False, overwrite_a=True)
        if failed:
            return HOPELESS
        whitened = blas.dtrsv(root, self.observed, lower=True)
        half_log_det = self.half_log_det + log_product(root.diagonal())
        return self.data.log_likelihood(half_log_det, self.unexplained + float(whitened @ whitened))


Surrogate = TruncatedSurrogate | LandmarkSurrogate | LandmarkLikelihood


def _most_informative(covariance: Floats, size: int) -> tuple[Ints, Floats]:
    """Rows that each explain the most of what those before them leave, and the Cholesky factor among them."""
    factor, order = np.zeros((size, len(covariance))), []
    left, column_squares = covariance.diagonal().copy(), np.square(covariance).sum(axis=0)
    floor = 1e-9 * left.max()
    for rank in range(size):
        # A pivot far below the largest residual would give that row huge weights.
        if not (usable := left > max(floor, 0.01 * left.max())).any():
            break
        # Squares that are updated by subtraction end up as rounding; a row explains at least its own variance.
        gain = np.where(column_squares > floor * left.max(), column_squares, left**2) / np.maximum(left, floor)
        order.append(pivot := int(np.where(usable, gain, 0).argmax()))
        earlier = factor[:rank]
        row = (covariance[pivot] - earlier[:, pivot] @ earlier) / np.sqrt(left[pivot])
        column_squares -= row * (2 * (covariance @ row - earlier @ row @ earlier) - row * (row @ row))
        factor[rank], left = row, left - row**2
    return np.array(order), np.ascontiguousarray(factor[: len(order), order].T)


def landmark_cost(size: int) -> float:
    """About the nanoseconds that one step takes with so many landmarks."""
    return 45_000 + size**2 * (2 + size / 60)


def log_bayes_factors(data: KernelData, outcome: Floats, forced: Sequence[int]) -> Floats:
    """Each feature's evidence without a chain: its log Bayes factor for being in, at a few fixed kernels.

    The other features are in if they are forced, or if the model of all features is likelier with them. Unlike a PIP,
    the factor does not round to 1. The prior's options play no part.
    """
    log_likelihood = TruncatedSurrogate().given(data, data.response(outcome, LAMBDA_CLUSTER if data.clusters else 0.0))

    @cache
    def at(r: tuple[float, ...]) -> float:
        return log_likelihood(np.array(r), LAMBDA_H)

    def gains(r: tuple[float, ...], value: float) -> Floats:
        return np.array([at((*r[:j], value, *r[j + 1 :])) - at((*r[:j], 0.0, *r[j + 1 :])) for j in range(len(r))])

    needed = gains((GENTLE_R,) * len(data.points), GENTLE_R) > 0
    needed[list(forced)] = True
    model = tuple((GENTLE_R * needed).tolist())
    return np.logaddexp(gains(model, GENTLE_R), gains(model, WAVY_R)) - np.log(2)
