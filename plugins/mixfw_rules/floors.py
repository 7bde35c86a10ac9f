"""Terms that adjust for what a feature's floor may hide.

Where a feature's low values all stand at one number, its partners tell which of those rows truly lay lower. If it acts,
they then go with the outcome. These terms take that up. They do no harm where the floor is real, as true zeros are.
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

    `fitted` is the feature's least-squares fit on those columns. Its slopes are proportional to a censored
    regression's (Greene, 1981), so that regression needs only this one predictor.
    """
    under, scores, predictor = values == values.min(), normal_scores(values), standardised(fitted)[:, None]
    scores[under] = limit = scores[~under].min()
    fit = CensoredRegression(predictor, scores, under, np.ones(len(values))).fit()
    return standardised(np.column_stack([under, under * fit.predict(predictor).moments_under(limit)[0]]))


def as_if_left_out(contrasts: Floats, left_out: Bools, precision: Floats) -> Floats:
    """The contrasts (contrast, term) of a regression's slopes that estimate what these would without some terms.

    With V the `precision_of` the design, a slope b becomes b - V[b, out] V[out, out]⁻¹ b[out].
    """
    changed = contrasts.copy()
    own = precision[np.ix_(left_out, left_out)]
    changed[:, left_out] = -np.linalg.solve(own, precision[left_out] @ contrasts.T).T
    return changed
