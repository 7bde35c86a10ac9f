"""Receiver operating characteristic curves."""

import numpy as np

from mixfw.numerics.arrays import Bools, Floats


def roc_curve(scores: Floats, positive: Bools, weights: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """The false and the true positive rates as a cut on the scores falls. Ties enter together, and NaN last."""
    step = np.unique(np.where(np.isnan(scores), np.inf, -scores), return_inverse=True)[1] + 1
    false, true = (np.bincount(step, weights * side).cumsum() for side in (~positive, positive))
    return false / false[-1], true / true[-1]
