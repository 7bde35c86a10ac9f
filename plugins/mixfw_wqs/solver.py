"""The exact solver. With b = |beta| w, one fit is least squares over b >= 0, and needs only a Gram matrix."""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled

# A column is skipped once the others leave less than this share of its sum of squares.
ALIASED = 1e-10
GRADIENT_TOLERANCE = 1e-10


@compiled
def fit_resamples(
    table: Floats, n_terms: int, counts: Floats, subsets: Ints, direction: int, constrain: bool
) -> tuple[Floats, Floats]:
    """Fit each resample of a table whose columns are the covariates' terms, the scores and the outcome.

    Fit i takes each row counts[i] times, and the scores subsets[i]. `direction` is +1, -1, or 0 for both.
    Returns the signed slopes (fit, subset), and the squared t of the positive and negative index (fit, 2).
    """
    n_fits, size = subsets.shape
    slopes, t_squared = np.zeros((n_fits, size)), np.zeros((n_fits, 2))
    columns = np.arange(n_terms + size + 1)
    columns[-1] = table.shape[1] - 1
    for fit in range(n_fits):
        for position in range(size):
            columns[n_terms + position] = n_terms + subsets[fit, position]
        gram = _gram(table, counts[fit], columns)
        floor = np.array([ALIASED * gram[j, j] for j in range(len(gram))])
        df = counts[fit].sum()
        for term in range(n_terms):
            if gram[term, term] > floor[term]:
                _eliminate(gram, term)
                df -= 1
        adjusted, floor = gram[n_terms:, n_terms:].copy(), floor[n_terms:]
        found, loss = _solve(adjusted, floor, direction)
        if constrain or loss <= _solve(adjusted, floor, -direction)[1]:
            for position in range(size):
                slopes[fit, position] = found[position]
            t_squared[fit, 0], t_squared[fit, 1] = _index_t_squared(adjusted, found, df)
    return slopes, t_squared


@compiled
def _gram(table: Floats, counts: Floats, columns: Ints) -> Floats:
    drawn = np.empty((len(table), len(columns)))
    filled = 0
    for row in range(len(table)):
        if counts[row] > 0:
            root = np.sqrt(counts[row])
            for j in range(len(columns)):
                drawn[filled, j] = root * table[row, columns[j]]
            filled += 1
    return drawn[:filled].T @ drawn[:filled]


@compiled
def _eliminate(gram: Floats, pivot: int) -> None:
    """Regress the later columns on the pivot's."""
    source = gram[pivot, pivot + 1 :]
    for i in range(pivot + 1, len(gram)):
        factor, target = gram[i, pivot] / gram[pivot, pivot], gram[i, pivot + 1 :]
        for j in range(len(source)):
            target[j] -= factor * source[j]


@compiled
def _sweep(gram: Floats, pivot: int) -> None:
    """Bring a column into the regression or, if it is in, take it out.

    The last column then holds the slopes of the columns that are in, and the gradients of the others.
    """
    scale = 1 / gram[pivot, pivot]
    source = gram[pivot].copy()
    for i in range(len(gram)):
        factor = -scale if i == pivot else gram[i, pivot] * scale
        kept = 0.0 if i == pivot else 1.0
        for j in range(len(gram)):
            gram[i, j] = kept * gram[i, j] - factor * source[j]
        gram[i, pivot] = -factor


@compiled
def _solve(gram: Floats, floor: Floats, direction: int) -> tuple[Floats, float]:
    """Lawson and Hanson's active set. Returns the slopes and the residual sum of squares."""
    size = len(gram) - 1
    swept, active, slopes = gram.copy(), np.zeros(size, np.bool_), np.zeros(size)
    # Gradients are compared as correlations, so that no unit matters.
    tolerance = GRADIENT_TOLERANCE * np.sqrt(gram[size, size])
    for _ in range(10 * size + 10):
        entering, steepest = -1, tolerance
        for j in range(size):
            if not active[j] and swept[j, j] > floor[j]:
                gradient = swept[j, size] / np.sqrt(gram[j, j])
                gradient = direction * gradient if direction else abs(gradient)
                if gradient > steepest:
                    entering, steepest = j, gradient
        if entering < 0:
            return slopes, swept[size, size]
        changing = entering
        while changing >= 0:
            _sweep(swept, changing)
            active[changing] = not active[changing]
            # Move toward the new least-squares slopes, as far as the first that would cross 0.
            changing, step = -1, 1.0
            for j in range(size):
                if active[j] and direction * swept[j, size] < 0 and slopes[j] / (slopes[j] - swept[j, size]) < step:
                    changing, step = j, slopes[j] / (slopes[j] - swept[j, size])
            for j in range(size):
                slopes[j] = slopes[j] + step * (swept[j, size] - slopes[j]) if active[j] else 0.0
    raise ArithmeticError("the active set did not settle")


@compiled
def _index_t_squared(gram: Floats, slopes: Floats, df: float) -> tuple[float, float]:
    """The Wald statistics of the indices when they are refitted together. At the optimum both slopes are 1."""
    size = len(slopes)
    products = np.zeros((2, 2))
    for i in range(size):
        for j in range(size):
            products[int(slopes[i] < 0), int(slopes[j] < 0)] += slopes[i] * gram[i, j] * slopes[j]
    up, down, cross = products[0, 0], products[1, 1], products[0, 1]
    residual = max(gram[size, size] - up - down - 2 * cross, 1e-14 * gram[size, size])
    if up > 0 and down > 0:
        up, down, df = up - cross**2 / down, down - cross**2 / up, df - 1
    if residual <= 0:
        return 0.0, 0.0
    return max(up, 0.0) * (df - 1) / residual, max(down, 0.0) * (df - 1) / residual
