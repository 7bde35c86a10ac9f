"""Fine-mapping: which features act, given the others and the rows' relatedness.

A variational fit gives one of several close correlates all the probability. Draws from the posterior share it out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Floats
from mixfw_vigor.model.gibbs import draw_effects
from mixfw_vigor.model.mixed import MixedModel

CHAINS, WARMUP, DRAWS, THIN = 4, 100, 250, 3
MOST_ACTING = 200
NO_FEATURE = -1


class FineMap(NamedTuple):
    """The posterior of the effects, over all the features, the constant ones included."""

    acting: NDArray[np.int32]
    """(chain, draw, slot): the positions of the features that act, padded with `NO_FEATURE`."""
    pip: Floats
    sign: Floats
    """That of the posterior mean."""


def fine_map(model: MixedModel, rng: np.random.Generator, inflation: float = 1.0) -> FineMap:
    """Draw which features act. An `inflation` above 1 discounts all the evidence by that factor."""
    matrix = model.design.features
    slots = min(len(matrix.values), MOST_ACTING)
    acting = np.full((CHAINS, DRAWS, slots), NO_FEATURE, dtype=np.int32)
    pip, total = np.zeros((2, len(matrix.values)))
    if not model.usable.size:
        return FineMap(acting, pip, total)
    candidates, products = model.candidates()
    products[:-1, :-1] *= inflation
    positions, most = matrix.columns[candidates], min(slots, max(1, model.df // 2))
    for chain in acting:
        effects = draw_effects(products, model.df, len(model.usable), most, WARMUP, DRAWS, THIN, rng)
        draw, candidate = np.nonzero(effects)
        chain[draw, np.arange(len(draw)) - np.searchsorted(draw, draw)] = positions[candidate]
        pip[positions] += np.count_nonzero(effects, axis=0)
        total[positions] += effects.sum(axis=0)
    return FineMap(acting, pip / (CHAINS * DRAWS), np.sign(total))
