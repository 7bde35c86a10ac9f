"""How far near copies among the features blur their separate effects."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin import listing

UNSTABLE_VIF = 5
BLOCK_CORRELATION = 0.8


@dataclass(frozen=True)
class Collinearity:
    correlation: Floats
    vif: Floats
    unstable: Bools
    block: Ints
    """Features linked by a chain of strong correlations share a number, counted from 1."""

    def warning(self, names: list[str]) -> str:
        """Names each unstable feature with its closest partner."""

        def with_partner(feature: int) -> str:
            partner = int(np.argmax(np.abs(self.correlation[feature]) - 2 * (np.arange(len(names)) == feature)))
            if partner == feature:
                return names[feature]
            return f"{names[feature]} (r = {self.correlation[feature, partner]:.2f} with {names[partner]})"

        unstable = listing(map(with_partner, np.flatnonzero(self.unstable).tolist()), most=len(names))
        return f"Collinearity makes these weights and signs unstable: {unstable}. Their sum, psi, is not harmed."


def diagnose(scores: Floats, covariates: Floats, covers_zero: Bools) -> Collinearity:
    count = scores.shape[1]
    everything = np.atleast_2d(np.corrcoef(np.column_stack([scores, covariates]), rowvar=False))
    vif = np.diag(np.linalg.inv(everything))[:count]
    correlation = everything[:count, :count]
    unstable = (vif > UNSTABLE_VIF) & covers_zero
    _, block = connected_components(np.abs(correlation) >= BLOCK_CORRELATION, directed=False)
    return Collinearity(correlation, vif, unstable, block + 1)
