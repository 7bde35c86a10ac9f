"""Low-rank factors K ~ L'L, none of which forms K."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.kernel import fill_kernel, kernel, pivoted_cholesky
from mixfw_bkmr.triangular import cholesky, solve

KNOT_NUGGET = 0.001
# Above this many rows the factor outgrows the cache, and is built in blocks of pivots by matrix products.
MOST_ROWS_UNBLOCKED = 2500
BLOCK, CANDIDATES = 32, 400


@dataclass(frozen=True)
class Anchors:
    """The points on whose kernel values a factor rests."""

    points: Floats
    root: Floats
    r: Floats

    def loadings(self, points: Floats) -> Floats:
        """The factor's columns at any points."""
        return solve(self.root, kernel(self.points, points, self.r), overwrite=True)


@dataclass(frozen=True)
class Factor:
    rows: Floats
    anchors: Anchors
    shortfall: float
    """The trace of K - L'L."""


def covariance(first: Floats, second: Floats, r: Floats, knots: Floats | None) -> Floats:
    """The model's kernel, with or without knots."""
    if knots is None:
        return kernel(first, second, r)
    anchors = _knot_anchors(knots, r)
    loadings = anchors.loadings(first)
    return loadings.T @ (loadings if second is first else anchors.loadings(second))


def knot_factor(points: Floats, r: Floats, knots: Floats) -> Factor:
    anchors = _knot_anchors(knots, r)
    return Factor(anchors.loadings(points), anchors, 0.0)


def pivoted_factor(points: Floats, r: Floats, tolerance: float, most: int) -> Factor:
    """Stops at a shortfall of `tolerance`, or a rank of `most`."""
    n_rows = points.shape[1]
    rows, pivots, left = np.empty((most, n_rows), points.dtype), np.empty(most, np.intp), np.ones(n_rows, points.dtype)
    extend = pivoted_cholesky if n_rows <= MOST_ROWS_UNBLOCKED else _blocked_cholesky
    rank = extend(points, r, tolerance, rows, pivots, left, 0)
    anchors = Anchors(points[:, pivots[:rank]], rows[:rank, pivots[:rank]].T, r)
    return Factor(rows[:rank], anchors, max(float(left.sum()), 0.0))


def spread_knots(features: Floats, count: int) -> Floats | None:
    """(feature, knot): the row nearest the mean, then always the row farthest from those chosen.

    None if they would take in every distinct row.
    """
    chosen = [int(np.square(features - features.mean(axis=0)).sum(axis=1).argmin())]
    distance = np.full(len(features), np.inf)
    while True:
        distance = np.minimum(distance, np.square(features - features[chosen[-1]]).sum(axis=1))
        if distance.max() == 0:
            return None
        if len(chosen) == count:
            return features[chosen].T.copy()
        chosen.append(int(distance.argmax()))


def _knot_anchors(knots: Floats, r: Floats) -> Anchors:
    inner = kernel(knots, knots, r)
    inner.flat[:: len(inner) + 1] += KNOT_NUGGET
    return Anchors(knots, cholesky(inner), r)


def _blocked_cholesky(
    points: Floats, r: Floats, tolerance: float, factor: Floats, pivots: Ints, left: Floats, rank: int
) -> int:
    """As `pivoted_cholesky`. Each block's pivots are found among the worst-fitted rows and a sample of the rest."""
    n_rows, multiply = len(left), blas.get_blas_funcs("gemm", (factor,))
    while rank < len(factor) and (rank == 0 or left.sum() > tolerance):
        among = np.union1d(np.argpartition(left, -CANDIDATES)[-CANDIDATES:], np.arange(0, n_rows, n_rows // CANDIDATES))
        local = np.empty((min(rank + BLOCK, len(factor)), len(among)), factor.dtype)
        local[:rank] = factor[:rank, among]
        # Pivots far smaller than the residuals that the candidates do not see would amplify rounding.
        goal = left[among].sum() * max(0.3 * tolerance / left.sum(), 1e-3)
        end = pivoted_cholesky(np.ascontiguousarray(points[:, among]), r, goal, local, pivots, left[among], rank)
        if end == rank:
            break
        root = local[rank:end, pivots[rank:end]].T
        pivots[rank:end] = among[pivots[rank:end]]
        new = fill_kernel(factor[rank:end], np.ascontiguousarray(points[:, pivots[rank:end]]), points, r, False)
        if rank:
            multiply(-1, factor[:rank].T, factor[:rank, pivots[rank:end]], 1, new.T, overwrite_c=True)
        solve(root, new, overwrite=True)
        left -= np.einsum("ki,ki->i", new, new)
        rank = end
    return rank
