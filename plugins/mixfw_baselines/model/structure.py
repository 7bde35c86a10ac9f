"""Genomic control (Devlin and Roeder, 1999): kinship and ancestry inflate the tests of all markers about alike."""

from typing import Any

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.slopes import Slopes
from mixfw.numerics.wald import Estimate
from mixfw.plugin import Block
from mixfw_baselines.model.scan import absolute_z
from mixfw_baselines.model.shapes import Groups, JointTest, Modified, QuantileGroups, Spline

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
    ratio_p = _deflated_p(slopes.ratio_p, slopes.value.shape[1], factor)
    return slopes._replace(covariance=factor * slopes.covariance, ratio_p=ratio_p), factor, True


def widened(found: Any, factor: float) -> Any:
    """A feature's quantile groups, spline or strata, with every variance in them multiplied by the factor."""
    if isinstance(found, Estimate):
        return Estimate(found.value, found.se * np.sqrt(factor), found.df)
    if isinstance(found, JointTest):
        return found._replace(p=float(_deflated_p(found.p, found.constraints, factor)))
    if isinstance(found, Groups | QuantileGroups | Spline | Modified):
        return type(found)(*(widened(part, factor) for part in found))
    return found


def _deflated_p(p: Floats | float, df: int, factor: float) -> Floats:
    """The p-value of a chi-squared statistic, once that is divided by the factor."""
    return special.chdtrc(df, special.chdtri(df, p) / factor)
