"""Genomic control (Devlin and Roeder, 1999): kinship and ancestry inflate the tests of all markers about alike."""

import numpy as np
from scipy import special

from mixfw.numerics.slopes import Slopes
from mixfw.plugin import Block
from mixfw_baselines.model.scan import absolute_z

FEWEST_MARKERS = 50
CHANCE = 0.001
HARMLESS = 1.05


def are_markers(features: Block) -> bool:
    """Whether they are genotypes, as calls or as dosages from 0 to 2, and enough of them to show an inflation."""
    if len(features) < FEWEST_MARKERS or features.levels:
        return False
    return features.holds_calls or np.allclose((features.values.min(), features.values.max()), (0, 2), atol=0.05)


def controlled(slopes: Slopes) -> tuple[Slopes, float, bool]:
    """The slopes, the inflation factor, and whether their variances have been multiplied by it.

    The factor is the median of z² over that without any effect. It is applied where independent markers without an
    effect would reach it with a probability under `CHANCE`.
    """
    z = absolute_z(slopes)
    if not (count := np.count_nonzero(~np.isnan(z))):
        return slopes, np.nan, False
    median = np.nanmedian(z**2)
    factor, middle = float(median / special.chdtri(1, 0.5)), (count + 1) / 2
    if factor < HARMLESS or special.betainc(middle, middle, special.chdtrc(1, median)) > CHANCE:
        return slopes, factor, False
    df = slopes.value.shape[1]
    ratio_p = special.chdtrc(df, special.chdtri(df, slopes.ratio_p) / factor)
    return slopes._replace(covariance=factor * slopes.covariance, ratio_p=ratio_p), factor, True
