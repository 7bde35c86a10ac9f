"""A short way to the shared regression's slopes and their HC3 variance, for a linear model of very many rows.

It spares the rule `conditional` most of its time there, by working out the errors of the tested slopes alone.
"""

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrmm

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.jackknife import rough_df
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw.numerics.wald import Coefficients

MANY_ROWS = 20_000
LEAST_PIVOT, MOST_LEVERAGE = 1e-3, 1 - 1e-6
"""Past these, the normal equations lose too many digits."""


def slopes_in_many_rows(regression: Regression, terms: Floats, tested: Bools) -> Coefficients | None:
    """The slopes of `terms` (row, term) beside the regression's own columns. Those not `tested` are given as 0.

    None where the short way does not hold.
    """
    sampling, rows = regression.sampling, len(terms)
    is_linear = isinstance(regression, GlmRegression) and regression.distribution.quadratic
    if not (is_linear and rows >= MANY_ROWS and sampling.variance == "jackknife" and sampling.n_units == rows):
        return None
    roots, design = np.sqrt(sampling.weights), np.vstack([regression.columns.T, terms.T])
    design *= roots
    products, outcome = design @ design.T, roots * (regression.outcome - regression.offset)
    try:
        triangle = linalg.cholesky(products)
    except linalg.LinAlgError:
        return None
    if np.any(triangle.diagonal() < LEAST_PIVOT * np.sqrt(products.diagonal())):
        return None
    inverse = linalg.solve_triangular(triangle, np.eye(len(triangle)))
    basis = dtrmm(1, inverse, design.T, side=1, overwrite_b=True)
    leverage, position = np.einsum("ij,ij->i", basis, basis), outcome @ basis
    if leverage.max() > MOST_LEVERAGE:
        return None
    picked = inverse[len(regression.terms) :][tested]
    loadings = picked @ basis.T
    moves = loadings * ((outcome - basis @ position) / (1 - leverage))
    picks, shares = np.eye(len(tested))[:, tested], sampling.weights / (1 - leverage)

    def own_df(combinations: Floats) -> Floats:
        return rough_df(np.square(combinations @ picks @ loadings) * shares)

    return Coefficients(picks @ picked @ position, picks @ (moves @ moves.T) @ picks.T, rows - len(triangle), own_df)
