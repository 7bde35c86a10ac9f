"""Terms that adjust for what a feature's floor may hide.

A feature has a floor where its low values were all recorded as one number. Correlated features then carry information
on the true values under the floor. If the floored feature acts, they seem to act too, unless the regression has these
terms. Where the floor is real, as true zeros are, the terms bias no test but cost some power.
"""

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.censored import CensoredRegression
from mixfw.numerics.ranks import normal_scores, standardised

RIDGE = 1e-8


def precision_of(columns: Floats) -> Floats:
    """The inverse correlation matrix of standardised columns (row, column), which may be collinear."""
    return np.linalg.inv(columns.T @ columns / len(columns) + RIDGE * np.eye(columns.shape[1]))


def floor_terms(values: Floats, fitted: Floats) -> Floats:
    """(row, 2): whether each row is at the floor, and in those rows the normal score that the other columns predict.

    `fitted` is the feature's least-squares fit on those columns. For normal columns, its slopes are proportional to
    those of a censored regression (Greene, 1981), so that regression needs only this one predictor.
    """
    under, scores, predictor = values == values.min(), normal_scores(values), standardised(fitted)[:, None]
    scores[under] = limit = scores[~under].min()
    fit = CensoredRegression(predictor, scores, under, np.ones(len(values))).fit()
    return standardised(np.column_stack([under, under * fit.predict(predictor).moments_under(limit)[0]]))


def as_if_left_out(contrasts: Floats, left_out: Bools, precision: Floats) -> Floats:
    """Change contrasts (contrast, term) so that they give the estimates of a regression without the terms `left_out`.

    No second fit is needed. With V the `precision_of` the design, leaving those terms out turns the other slopes b
    into b - V[b, out] V[out, out]⁻¹ b[out].
    """
    changed = contrasts.copy()
    own = precision[np.ix_(left_out, left_out)]
    changed[:, left_out] = -np.linalg.solve(own, precision[left_out] @ contrasts.T).T
    return changed
