"""The prior of (r, lambda), on the scale that the sampler moves in."""

from dataclasses import dataclass
from math import exp, lgamma, log, log1p

import numpy as np

from mixfw.numerics.arrays import Floats

LOWEST_R = 0.01
LAMBDA_MEAN = 10.0
SIGMA2_SHAPE = SIGMA2_RATE = 0.001

State = tuple[float | None, ...]
"""log lambda, then for each feature None if it is out, or else the logit of its r's prior quantile.

On that scale the prior of r is the standard logistic.
"""


def logistic_log_density(x: float) -> float:
    return -abs(x) - 2 * log1p(exp(-abs(x)))


@dataclass(frozen=True)
class Prior:
    """1/r is uniform on (0, 100), lambda is exponential with mean 10, and every model size is equally likely."""

    n_features: int

    def parameters(self, state: State) -> tuple[Floats, float]:
        r = np.array([0.0 if x is None else LOWEST_R * (1 + exp(x)) for x in state[1:]])
        return r, exp(state[0] or 0.0)

    def log_density(self, state: State) -> float:
        log_lambda, *included = (x for x in state if x is not None)
        size = lgamma(1 + len(included)) + lgamma(1 + self.n_features - len(included))
        return log_lambda - exp(log_lambda) / LAMBDA_MEAN + size + sum(map(logistic_log_density, included))

    def dispersed_start(self, rng: np.random.Generator) -> State:
        share = rng.random()
        slots = (rng.normal() if rng.random() < share else None for _ in range(self.n_features))
        return (log(LAMBDA_MEAN) + rng.normal(-1, 1), *slots)
