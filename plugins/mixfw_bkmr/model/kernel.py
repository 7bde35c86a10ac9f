"""The Gaussian kernel K[i, j] = exp(-sum_m r_m (z_im - z_jm)^2), its low-rank factors, and the algebra on them.

Points are the columns of (feature, point) arrays. The factors K ~ L'L never form K. The Cholesky routines call LAPACK
directly, since SciPy's checks cost more than the work at these sizes. Only the lower triangle of a root is meaningful.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled

# So many points of a row stay in the processor's nearest cache between the passes over them.
STRIP, LANES = 1024, 64

KNOT_NUGGET = 0.001
# Above this many rows the factor outgrows the cache, and is built in blocks of pivots by matrix products.
MOST_ROWS_UNBLOCKED = 2500
BLOCK, CANDIDATES = 48, 200


@compiled
def _kernel_row(out: Floats, points: Floats, start: int, origin: Floats, r: Floats) -> None:
    """The kernel between `origin` and len(out) points from `start` on, in the precision of `out`."""
    real = out.dtype.type
    for i in range(len(out)):
        out[i] = 0
    for feature in range(len(r)):
        if r[feature] > 0:
            weight, centre, values = real(r[feature]), origin[feature], points[feature, start:]
            for i in range(len(out)):
                out[i] += weight * (values[i] - centre) * (values[i] - centre)
    # exp(-x) to within 1e-13, as expm1(-x / 64) doubled six times: unlike a call to exp, this vectorises.
    for i in range(len(out)):
        t = min(out[i], real(40)) * real(-1 / 64)
        tail = real(1 / 24) + t * (real(1 / 120) + t * (real(1 / 720) + t * real(1 / 5040)))
        u = t * (real(1) + t * (real(1 / 2) + t * (real(1 / 6) + t * tail)))
        for _ in range(6):
            u *= u + real(2)
        out[i] = u + real(1)


@compiled
def fill_kernel(out: Floats, first: Floats, second: Floats, r: Floats) -> Floats:
    """Write the kernel (first, second) into `out`."""
    for start in range(0, out.shape[1], STRIP):
        for row in range(len(out)):
            _kernel_row(out[row, start : start + STRIP], second, start, first[:, row], r)
    return out


def kernel(first: Floats, second: Floats, r: Floats) -> Floats:
    """The kernel between two sets of points, as (first, second), in the floating-point precision of `first`."""
    out = np.empty((first.shape[1], second.shape[1]), first.dtype)
    return fill_kernel(out, np.ascontiguousarray(first), np.ascontiguousarray(second, first.dtype), r)


@compiled
def pivoted_cholesky(
    points: Floats, r: Floats, tolerance: float, factor: Floats, pivots: Ints, left: Floats, done: int
) -> int:
    """Fill more rows of `factor` until the trace of K - factor'factor is within `tolerance`, or none is left.

    `left` is that matrix's diagonal, and is kept up to date. K is never formed. Returns the rank.
    """
    real = factor.dtype.type
    for rank in range(done, len(factor)):
        trace, pivot = _sum_and_argmax(left)
        if (rank and trace <= tolerance) or left[pivot] < 20 * np.finfo(factor.dtype).eps:
            return rank
        row, scale = factor[rank], real(1) / np.sqrt(left[pivot])
        _kernel_row(row, points, 0, points[:, pivot], r)
        _subtract_rows(row, factor[:rank], factor[:rank, pivot])
        for i in range(len(row)):
            row[i] *= scale
            left[i] -= row[i] * row[i]
        pivots[rank] = pivot
    return len(factor)


@compiled
def _subtract_rows(target: Floats, rows: Floats, weights: Floats) -> None:
    """target -= weights rows, four rows at a time so as to load and store the target less often."""
    for j in range(0, len(rows) - 3, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(target)):
            target[i] -= wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(len(rows) - len(rows) % 4, len(rows)):
        a, wa = rows[j], weights[j]
        for i in range(len(target)):
            target[i] -= wa * a[i]


@compiled
def _sum_and_argmax(values: Floats) -> tuple[float, int]:
    """In lanes, so that the loop vectorises although sums are never reordered."""
    totals, highest = np.zeros(LANES, values.dtype), np.zeros(LANES, values.dtype)
    for start in range(0, len(values), LANES):
        part = values[start : start + LANES]
        for lane in range(len(part)):
            totals[lane] += part[lane]
            highest[lane] = max(highest[lane], part[lane])
    best = int(highest.argmax())
    return float(totals.sum()), best + LANES * int(values[best::LANES].argmax())


@compiled
def sums_by_code(rows: Floats, weights: Floats, codes: Ints, n_codes: int) -> Floats:
    """The weighted sums of the columns of `rows` that share a code, as (row, code)."""
    sums = np.zeros((len(rows), n_codes))
    for row in range(len(rows)):
        for i in range(len(codes)):
            sums[row, codes[i]] += weights[i] * rows[row, i]
    return sums


@compiled
def variances_of_sums(points: Floats, weights: Floats, r: Floats) -> Floats:
    """Under the kernel, the variance of each weighted sum of h over its points (feature, addend, sum)."""
    variances = np.full(points.shape[2], weights.sum() ** 2)
    for one in range(len(weights)):
        for other in range(one):
            distances = np.zeros(len(variances))
            for feature in np.flatnonzero(r):
                for i in range(len(distances)):
                    distances[i] += r[feature] * (points[feature, one, i] - points[feature, other, i]) ** 2
            for i in range(len(distances)):
                variances[i] += 2 * weights[one] * weights[other] * np.expm1(-distances[i])
    return variances


def cholesky(lower: Floats) -> Floats:
    """The lower Cholesky factor of a matrix, in place. Only the lower triangle is read."""
    upper, failed = lapack.dpotrf(lower.T, lower=False, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return upper.T


def solve(root: Floats, columns: Floats, transposed: bool = False, overwrite: bool = False) -> Floats:
    """root^-1 columns, or root'^-1 columns, in the precision of `root`."""
    if not columns.size:
        return np.zeros(columns.shape)
    multiply = blas.strsm if root.dtype == np.float32 else blas.dtrsm
    rows = columns.reshape(len(root), -1).T  # so that a C-ordered array is not copied
    return multiply(1, root.T, rows, side=1, trans_a=transposed, overwrite_b=overwrite).T.reshape(columns.shape)


def log_product(values: Floats) -> float:
    """The logarithm of the values' product, in double precision."""
    return float(np.log(values, dtype=float).sum())


class Anchors(NamedTuple):
    """The pivots or knots on which a factor rests, with the Cholesky factor `root` of the kernel among them."""

    points: Floats
    root: Floats
    r: Floats

    @classmethod
    def on_knots(cls, knots: Floats, r: Floats) -> Self:
        """The anchors of the predictive process k(s, U) (K_UU + 0.001 I)^-1 k(U, t), for the knots U."""
        inner = kernel(knots, knots, r)
        inner.flat[:: len(inner) + 1] += KNOT_NUGGET
        return cls(knots, cholesky(inner), r)

    def loadings(self, points: Floats) -> Floats:
        """The factor's columns at any points: root^-1 k(anchors, points)."""
        return solve(self.root, kernel(self.points, points, self.r), overwrite=True)


class KernelFactor(NamedTuple):
    """K ~ L'L, where `rows` is L (rank, row)."""

    rows: Floats
    anchors: Anchors
    shortfall: float
    """The trace of K - L'L."""


def pivoted_factor(points: Floats, r: Floats, tolerance: float, rows: Floats) -> KernelFactor:
    """The pivoted Cholesky factor of the points' kernel, to a shortfall of `tolerance` or until it fills `rows`."""
    n_rows = points.shape[1]
    pivots, left = np.empty(len(rows), np.intp), np.ones(n_rows, points.dtype)
    extend = pivoted_cholesky if n_rows <= MOST_ROWS_UNBLOCKED else _blocked_cholesky
    rank = extend(points, r, tolerance, rows, pivots, left, 0)
    anchors, root = (own.take(pivots[:rank], axis=1).astype(float, copy=False) for own in (points, rows[:rank]))
    return KernelFactor(rows[:rank], Anchors(anchors, root.T, r), max(float(left.sum()), 0.0))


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


def _blocked_cholesky(
    points: Floats, r: Floats, tolerance: float, factor: Floats, pivots: Ints, left: Floats, rank: int
) -> int:
    """As `pivoted_cholesky`. Each block's pivots are found among the worst-fitted rows and a sample of the rest."""
    n_rows, multiply = len(left), blas.get_blas_funcs("gemm", (factor,))
    while rank < len(factor) and (rank == 0 or left.sum() > tolerance):
        is_among = np.arange(n_rows) % (n_rows // CANDIDATES) == 0
        is_among[np.argpartition(left, -CANDIDATES)[-CANDIDATES:]] = True
        among = np.flatnonzero(is_among)
        local = np.empty((min(rank + BLOCK, len(factor)), len(among)), factor.dtype)
        local[:rank] = factor[:rank, among]
        # Pivots far smaller than the residuals that the candidates do not see would amplify rounding.
        goal = left[among].sum() * max(0.3 * tolerance / left.sum(), 1e-3)
        end = pivoted_cholesky(np.ascontiguousarray(points[:, among]), r, goal, local, pivots, left[among], rank)
        if end == rank:
            break
        root = local[rank:end, pivots[rank:end]].T
        pivots[rank:end] = among[pivots[rank:end]]
        new = fill_kernel(factor[rank:end], np.ascontiguousarray(points[:, pivots[rank:end]]), points, r)
        if rank:
            multiply(-1, factor[:rank].T, factor[:rank, pivots[rank:end]], 1, new.T, overwrite_c=True)
        solve(root, new, overwrite=True)
        left -= np.einsum("ki,ki->i", new, new)
        rank = end
    return rank
