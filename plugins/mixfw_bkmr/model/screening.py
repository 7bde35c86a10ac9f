"""Each feature's evidence without a chain, for rules that refit many times."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.model.posterior import BkmrModel, NormalFit, highest_rank
from mixfw_bkmr.model.warmup import first_fit

# For standardised features: the r of a surface that bends once at most, and of one that may bend again.
GENTLE_R, WAVY_R = 0.05, 0.3
LAMBDA_H, TOLERANCE, MOST_RANK = 2.0, 0.5, 80


def log_bayes_factors(model: BkmrModel, nuisance: float, forced: Sequence[int]) -> Floats:
    """Each feature's log Bayes factor for being in, at a few fixed kernels and under the first fit's quadratic.

    The other features are in if they are forced, or if the model of all features is likelier with them. Unlike a PIP,
    the factor does not round to 1. The prior's options play no part.
    """
    if not model.outcome.is_gaussian:
        model = first_fit(model, nuisance).model
    lambda_h = LAMBDA_H * model.n_rows / model.information  # relative to a row's noise

    @cache
    def at(r: tuple[float, ...]) -> float:
        basis = model.factor(np.array(r), lambda_h, TOLERANCE, min(MOST_RANK, highest_rank(model.n_rows)))
        return NormalFit(model, basis, nuisance).log_likelihood

    def gains(r: tuple[float, ...], value: float) -> Floats:
        return np.array([at((*r[:j], value, *r[j + 1 :])) - at((*r[:j], 0.0, *r[j + 1 :])) for j in range(len(r))])

    needed = gains((GENTLE_R,) * len(model.points), GENTLE_R) > 0
    needed[list(forced)] = True
    chosen = tuple((GENTLE_R * needed).tolist())
    return np.logaddexp(gains(chosen, GENTLE_R), gains(chosen, WAVY_R)) - np.log(2)
