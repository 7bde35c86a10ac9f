"""A shortcut for many least-squares fits of independent rows that each add one column to the same covariates.

It is the closed form in single precision, which takes a third of the time. Where rounding could matter, or the
degrees of freedom are few, a column is left undone.
"""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.designs import Survey
from mixfw.numerics.jackknife import MANY_DF, rough_df
from mixfw.numerics.linear import residualize
from mixfw.numerics.near_null import LEAST_UNEXPLAINED, NearSlopes
from mixfw.numerics.regression import GlmRegression, Regression

MOST_LEVERAGE = 0.9


def suits_linear_scan(regression: Regression) -> bool:
    """Whether it is least squares with the jackknife, in many independent rows of equal weight."""
    sampling, rows = regression.sampling, len(regression.outcome)
    is_linear = isinstance(regression, GlmRegression) and regression.distribution.quadratic and regression.sets is None
    are_alike = sampling.n_units == rows and not np.ptp(sampling.weights) and not isinstance(sampling, Survey)
    return is_linear and are_alike and sampling.variance == "jackknife" and rows > 2 * MANY_DF


class LinearScan:
    """Call it with columns (column, row) to get their `NearSlopes`.

    With x a column's residuals at unit length, e the fit's residuals and h the covariates' leverages, the slope of x
    has the jackknife's variance sum((x e / (1 - h - x²))²).
    """

    itemsize = 4

    def __init__(self, regression: Regression) -> None:
        basis = np.linalg.qr(regression.columns).Q
        outcome = residualize(basis, regression.outcome - regression.offset)
        self.length, self.model_df = float(np.linalg.norm(outcome)), len(basis) - basis.shape[1] - 1
        self.basis, self.outcome, self.room = (
            np.ascontiguousarray(array, np.float32)
            for array in (basis.T, outcome / self.length, 1 - np.vecdot(basis, basis))
        )

    def __call__(self, columns: Floats) -> NearSlopes:
        with np.errstate(all="ignore"):  # what overflows or is constant ends as NaN
            x = np.empty(columns.shape, np.float32)
            np.subtract(columns, columns.mean(axis=1, keepdims=True), out=x, casting="same_kind")
            total = np.vecdot(x, x)
            x -= x @ self.basis.T @ self.basis
            length = np.sqrt(np.vecdot(x, x))
            x /= length[:, None]
            slope, squares = x @ self.outcome, x * x
            room = self.room - squares
            is_sound = (length**2 > LEAST_UNEXPLAINED * total) & (slope**2 < 1 - LEAST_UNEXPLAINED)
            is_sound &= room.min(axis=1) > 1 - MOST_LEVERAGE
            # Each array is overwritten once it has served, since the time goes to passes over memory.
            loadings = np.divide(x, room, out=room)
            df = rough_df(np.multiply(loadings, x, out=squares))
            moves = np.multiply(x, -slope[:, None], out=x)
            moves += self.outcome
            moves *= loadings
            unit = np.where(is_sound & (df >= MANY_DF), self.length / length.astype(float), np.nan)
        spread, unknown = np.sqrt(total / columns.shape[1]), np.full(len(columns), np.nan)
        return NearSlopes(
            slope * unit, np.vecdot(moves, moves) * unit**2, np.minimum(df, self.model_df), unknown, spread, unknown
        )
