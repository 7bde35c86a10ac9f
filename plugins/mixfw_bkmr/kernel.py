"""The compiled loops: the Gaussian kernel, its low-rank factor, and the surrogate likelihood.

Points are the columns of (feature, point) arrays.
"""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled


@compiled
def _kernel_row(out: Floats, points: Floats, origin: Floats, r: Floats) -> None:
    """The kernel between `origin` and the first len(out) points, in the precision of `out`."""
    real = out.dtype.type
    for i in range(len(out)):
        out[i] = 0
    for feature in range(len(r)):
        if r[feature] > 0:
            weight, centre, values = real(r[feature]), origin[feature], points[feature]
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
def kernel(first: Floats, second: Floats, r: Floats, lower_only: bool) -> Floats:
    """(first, second). With `lower_only`, what lies above the diagonal is left at 0."""
    out = np.zeros((first.shape[1], second.shape[1]), second.dtype)
    for row in range(len(out)):
        _kernel_row(out[row, : row + 1 if lower_only else out.shape[1]], second, first[:, row], r)
    return out


@compiled
def pivoted_cholesky(points: Floats, r: Floats, tolerance: float, factor: Floats, pivots: Ints) -> tuple[int, float]:
    """Fill the rows of `factor` until the trace of K - factor'factor is within `tolerance`, or none is left.

    K is never formed. Returns the rank and that trace.
    """
    real = factor.dtype.type
    left = np.ones(factor.shape[1], factor.dtype)
    trace, pivot = float(len(left)), 0
    for rank in range(len(factor)):
        if trace <= tolerance or left[pivot] < 20 * np.finfo(factor.dtype).eps:
            return rank, trace
        row, scale = factor[rank], real(1) / np.sqrt(left[pivot])
        _kernel_row(row, points, points[:, pivot], r)
        _subtract_rows(row, factor[:rank], factor[:rank, pivot])
        total = real(0)
        for i in range(len(row)):
            row[i] *= scale
            left[i] -= row[i] * row[i]
            total += left[i]
        pivots[rank], trace, pivot = pivot, max(float(total), 0.0), _argmax(left)
    return len(factor), trace


@compiled
def _subtract_rows(target: Floats, rows: Floats, weights: Floats) -> None:
    """target -= weights rows, four rows at a time so as to load and store the target less often."""
    real = target.dtype.type
    for j in range(0, len(rows) - 3, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        wa, wb, wc, wd = real(weights[j]), real(weights[j + 1]), real(weights[j + 2]), real(weights[j + 3])
        for i in range(len(target)):
            target[i] -= wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(len(rows) - len(rows) % 4, len(rows)):
        a, wa = rows[j], real(weights[j])
        for i in range(len(target)):
            target[i] -= wa * a[i]


@compiled
def _argmax(values: Floats) -> int:
    best, highest = 0, values[0]
    for i in range(len(values)):
        if values[i] > highest:
            best, highest = i, values[i]
    return best


@compiled
def surrogate_terms(
    points: Floats, outcome: Floats, basis: Floats, r: Floats, lambda_h: float, tolerance: float, most: int
) -> tuple[float, float, float]:
    """Half the log determinant and the sum of squares, at a rank of `most` or less, in the arrays' precision.

    What the factor leaves of lambda K is treated as more noise. Its trace, the shortfall, is returned too.
    """
    factor = np.empty((most + 1, len(outcome)), points.dtype)
    rank, left = pivoted_cholesky(points, r, tolerance / lambda_h, factor[:most], np.empty(most, np.intp))
    noise = 1 + lambda_h * left / len(outcome)
    factor = factor[: rank + 1]
    for i in range(len(outcome)):
        factor[rank, i] = outcome[i]
    # X is projected out of L itself. Subtracting it from L's Gram matrix would cancel too many digits.
    if len(basis):
        on_basis = _products(factor, basis, False)
        for row in range(rank):
            _subtract_rows(factor[row], basis, on_basis[row])
    root = _products(factor, factor, True)
    half_log_det = (rank * np.log(lambda_h / noise) + (len(outcome) - len(basis)) * np.log(noise)) / 2
    for i in range(rank + 1):
        for j in range(i + 1):
            rest = root[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = rest / root[j, j] if j < i else np.sqrt(rest + (i < rank) * noise / lambda_h)
        half_log_det += np.log(root[i, i]) if i < rank else 0
    return half_log_det, root[rank, rank] ** 2 / noise, lambda_h * left


@compiled
def _products(first: Floats, second: Floats, lower_only: bool) -> Floats:
    """first second', three rows by three at a time. At these sizes it beats BLAS, which must pack its operands."""
    out = np.empty((len(first) + 2, len(second) + 2))
    last, end = len(first) - 1, len(second) - 1
    for i in range(0, len(first), 3):
        a, b, c = first[i], first[min(i + 1, last)], first[min(i + 2, last)]
        for j in range(0, i + 1 if lower_only else len(second), 3):
            x, y, z = second[j], second[min(j + 1, end)], second[min(j + 2, end)]
            ax = ay = az = bx = by = bz = cx = cy = cz = first.dtype.type(0)
            for k in range(len(a)):
                ax, ay, az = ax + a[k] * x[k], ay + a[k] * y[k], az + a[k] * z[k]
                bx, by, bz = bx + b[k] * x[k], by + b[k] * y[k], bz + b[k] * z[k]
                cx, cy, cz = cx + c[k] * x[k], cy + c[k] * y[k], cz + c[k] * z[k]
            out[i, j], out[i, j + 1], out[i, j + 2] = ax, ay, az
            out[i + 1, j], out[i + 1, j + 1], out[i + 1, j + 2] = bx, by, bz
            out[i + 2, j], out[i + 2, j + 1], out[i + 2, j + 2] = cx, cy, cz
    return out
