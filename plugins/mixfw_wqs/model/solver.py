"""Sign-constrained least squares on stacks of Gram matrices. The last column of each is the outcome's."""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled

# A column is skipped where other columns leave it no more than this share of its sum of squares.
ALIASED = 1e-10
GRADIENT_TOLERANCE = 1e-10


@compiled
def weighted_grams(table: Floats, chosen: Ints, weights: Floats) -> Floats:
    """For each fit, the Gram matrix of the columns `chosen[fit]`, which ascend, with `weights[fit]` on the rows."""
    fits, size = chosen.shape
    grams, plain, weighted = np.empty((fits, size, size)), np.empty((len(table), size)), np.empty((len(table), size))
    for fit in range(fits):
        filled = 0
        for row in range(len(table)):
            weight = weights[fit, row]
            if weight == 0:
                continue
            if size == table.shape[1]:  # every column, in order: this loop is much the faster
                for j in range(size):
                    plain[filled, j] = table[row, j]
            else:
                for j in range(size):
                    plain[filled, j] = table[row, chosen[fit, j]]
            for j in range(size):
                weighted[filled, j] = weight * plain[filled, j]
            filled += 1
        np.dot(plain[:filled].T, weighted[:filled], grams[fit])
    return grams


@compiled
def sweep_out(grams: Floats, count: int) -> Ints:
    """Regress the later columns on the first `count`, in place, and return how many of those are independent.

    The first rows then hold the inverse and the coefficients, and the other rows the residuals' Gram matrix.
    An aliased column is left with zeros.
    """
    size = grams.shape[1]
    ranks, floor = np.empty(len(grams), np.int64), np.empty(size)
    for fit in range(len(grams)):
        gram, rank = grams[fit], 0
        for j in range(size):
            floor[j] = ALIASED * gram[j, j]
        for j in range(size - 1):
            if not gram[j, j] > floor[j]:
                for k in range(0 if j < count else count, size):
                    gram[j, k] = gram[k, j] = 0.0
            elif j < count:
                _sweep(gram, j)
                rank += 1
        ranks[fit] = rank
    return ranks


@compiled
def signed_least_squares(grams: Floats, signs: Floats, penalties: Floats) -> Floats:
    """Minimise b'Gb / 2 - c'b + penalty sum|b|, where each slope has its sign or, for the sign 0, either.

    Overwrites `grams`. The slopes (fit, column) are NaN for a fit that does not settle.
    """
    slopes = np.empty((len(grams), len(signs)))
    for fit in range(len(grams)):
        _active_set(grams[fit], signs, penalties[fit], slopes[fit])
    return slopes


@compiled
def _active_set(gram: Floats, signs: Floats, penalty: float, slopes: Floats) -> None:
    """Lawson and Hanson's method. A column takes the sign of its gradient as it enters, and keeps it while in."""
    size = len(slopes)
    side, length, tolerance = np.empty(size), np.empty(size), 0.0
    for j in range(size):
        slopes[j], side[j], length[j] = 0.0, 0.0, np.sqrt(gram[j, j])
        # Gradients are compared per unit length, so that no feature's unit matters.
        if length[j] > 0 and GRADIENT_TOLERANCE * abs(gram[j, size]) > tolerance * length[j]:
            tolerance = GRADIENT_TOLERANCE * abs(gram[j, size]) / length[j]
    for _ in range(10 * size + 10):
        entering, steepest = -1, tolerance
        for j in range(size):
            if side[j] == 0 and gram[j, j] > ALIASED * length[j] * length[j]:
                gain = (signs[j] * gram[j, size] if signs[j] else abs(gram[j, size])) - penalty
                if gain > steepest * length[j]:
                    entering, steepest = j, gain / length[j]
        if entering < 0:
            return
        side[entering] = 1.0 if gram[entering, size] > 0 else -1.0
        gram[entering, size] -= penalty * side[entering]
        _sweep(gram, entering)
        while True:
            # Move toward the new least-squares slopes, as far as the first that would cross 0.
            leaving, step = -1, 1.0
            for j in range(size):
                crosses = side[j] * gram[j, size] < 0 and (signs[j] != 0 or penalty > 0)
                if crosses and slopes[j] / (slopes[j] - gram[j, size]) <= step:
                    leaving, step = j, slopes[j] / (slopes[j] - gram[j, size])
            for j in range(size):
                slopes[j] = slopes[j] + step * (gram[j, size] - slopes[j]) if side[j] and j != leaving else 0.0
            if leaving < 0:
                break
            _sweep(gram, leaving)
            gram[leaving, size] += penalty * side[leaving]
            side[leaving] = 0.0
    for j in range(size):
        slopes[j] = np.nan


@compiled
def _sweep(gram: Floats, pivot: int) -> None:
    """Bring a column into the regression or, if it is in, take it out.

    The last column then holds the slopes of the columns that are in, and the gradients of the others.
    """
    size = len(gram)
    scale, source = 1 / gram[pivot, pivot], np.empty(size)
    gram[pivot, pivot] = 1.0
    for j in range(size):
        source[j] = gram[pivot, j] = gram[pivot, j] * scale
    for i in range(size):
        if i != pivot:
            factor, gram[i, pivot] = gram[i, pivot], 0.0
            for j in range(size):
                gram[i, j] -= factor * source[j]
