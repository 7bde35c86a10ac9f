"""What the quantile scores leave of the features.

Within a quantile group a feature still varies, and moves both the mediator and the outcome. Left out of the outcome's
regression, that part confounds the two, and a mediator that does nothing seems to act.
"""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import independent_columns
from mixfw.numerics.ranks import RAW, curve_terms

NOTHING_LEFT = 1e-4
"""The standard deviation, as a share of its term's, under which a remainder is none."""


def remainders(features: Floats, design: Floats, weights: Floats, most: int) -> Floats:
    """(row, term): the features' `curve_terms`, less their regression on `design`, the covariates and the scores.

    Being uncorrelated with those, they leave a linear model's total effect as it is. A kind of term enters for all
    the features or for none, while that makes no more than `most`.
    """
    terms = [term for values in features.T for term in curve_terms(values)]
    kinds = np.array([kind for kind, _ in terms])
    has_room = np.bincount(kinds, minlength=RAW + 1).cumsum() <= most
    values, roots = np.array([own for _, own in terms]).T[:, has_room[kinds]], np.sqrt(weights)[:, None]
    basis = np.linalg.qr(roots * design).Q
    left = values - basis @ (basis.T @ (roots * values)) / roots
    left = left[:, left.std(axis=0) > NOTHING_LEFT]
    return left[:, independent_columns(left)] if left.size else left
