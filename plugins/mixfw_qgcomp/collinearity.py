"""How far near copies among the features blur their separate effects."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.wald import Estimate

UNSTABLE_VIF = 5
BLOCK_CORRELATION = 0.8


@dataclass(frozen=True)
class Collinearity:
    correlation: Floats
    vif: Floats
    unstable: Bools
    block: Ints
    """Features linked by a chain of strong correlations share a number, counted from 1."""

    def closest_partner(self, feature: int) -> int:
        others = np.abs(self.correlation[feature])
        others[feature] = -1
        return int(others.argmax())


def diagnose(scores: Floats, covariates: Floats, effect: Estimate) -> Collinearity:
    count = scores.shape[1]
    everything = np.atleast_2d(np.corrcoef(np.column_stack([scores, covariates]), rowvar=False))
    vif = np.diag(np.linalg.inv(everything))[:count]
    correlation = everything[:count, :count]
    unstable = (vif > UNSTABLE_VIF) & (effect.lower <= 0) & (effect.upper >= 0)
    _, block = connected_components(np.abs(correlation) >= BLOCK_CORRELATION, directed=False)
    return Collinearity(correlation, vif, unstable, block + 1)
