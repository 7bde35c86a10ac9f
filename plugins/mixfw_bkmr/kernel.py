"""The compiled loops: the Gaussian kernel, its low-rank factor, and sums by cluster.

Points are the columns of (feature, point) arrays.
"""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled

# So many points of a row stay in the processor's nearest cache between the passes over them.
STRIP = 1024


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
def fill_kernel(out: Floats, first: Floats, second: Floats, r: Floats, lower_only: bool) -> Floats:
    """(first, second). With `lower_only`, what lies above the diagonal is left as it was."""
    for start in range(0, out.shape[1], STRIP):
        for row in range(start if lower_only else 0, len(out)):
            end = min(start + STRIP, row + 1 if lower_only else out.shape[1])
            _kernel_row(out[row, start:end], second, start, first[:, row], r)
    return out


def kernel(first: Floats, second: Floats, r: Floats) -> Floats:
    """In the precision of `first`."""
    out = np.empty((first.shape[1], second.shape[1]), first.dtype)
    return fill_kernel(out, np.ascontiguousarray(first), np.ascontiguousarray(second, first.dtype), r, False)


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
    total, best, highest = values.dtype.type(0), 0, values[0]
    for i in range(len(values)):
        total += values[i]
        if values[i] > highest:
            best, highest = i, values[i]
    return float(total), best


@compiled
def sums_by_code(rows: Floats, codes: Ints, n_codes: int) -> Floats:
    sums = np.zeros((len(rows), n_codes))
    for row in range(len(rows)):
        for i in range(len(codes)):
            sums[row, codes[i]] += rows[row, i]
    return sums
