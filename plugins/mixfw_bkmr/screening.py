"""Each feature's evidence without a chain: Bayes factors at a few fixed kernels."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.data import Data
from mixfw_bkmr.surrogates import Truncated

# For standardised features: the r of a surface that bends once at most, and of one that may bend again.
GENTLE_R, WAVY_R = 0.05, 0.3
LAMBDA_H, LAMBDA_CLUSTER = 2.0, 0.5


def log_bayes_factors(data: Data, outcome: Floats, forced: Sequence[int]) -> Floats:
    """For each feature in against out, given those others that the data would keep in the model of them all.

    Unlike a PIP, it does not round to 1. The prior's options play no part.
    """
    log_likelihood = Truncated().given(data, data.response(outcome, LAMBDA_CLUSTER if data.clusters else 0.0))

    @cache
    def at(r: tuple[float, ...]) -> float:
        return log_likelihood(np.array(r), LAMBDA_H)

    def gains(r: tuple[float, ...], value: float) -> Floats:
        return np.array([at((*r[:j], value, *r[j + 1 :])) - at((*r[:j], 0.0, *r[j + 1 :])) for j in range(len(r))])

    needed = gains((GENTLE_R,) * len(data.points), GENTLE_R) > 0
    needed[list(forced)] = True
    model = tuple((GENTLE_R * needed).tolist())
    return np.logaddexp(gains(model, GENTLE_R), gains(model, WAVY_R)) - np.log(2)
