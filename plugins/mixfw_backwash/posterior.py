"""Each effect's posterior, a point mass at zero beside normal components, and its summaries."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints

TAIL = 0.025
REACH = 10
"""Standard deviations, beyond which a component has no mass to speak of."""
QUANTILE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Components:
    """The arrays are (feature, component)."""

    weights: Floats
    means: Floats
    variances: Floats
    is_null: Bools

    @property
    def mean(self) -> Floats:
        return (self.weights * self.means).sum(axis=1)

    @property
    def sd(self) -> Floats:
        return np.sqrt((self.weights * (self.variances + (self.means - self.mean[:, None]) ** 2)).sum(axis=1))

    @property
    def lfdr(self) -> Floats:
        return self.weights[:, self.is_null].sum(axis=1)

    @property
    def prob_negative(self) -> Floats:
        weights, means, sds = self._slabs()
        return (weights * special.ndtr(-means / sds)).sum(axis=1)

    def mirrored(self) -> Self:
        """The posterior of minus each effect."""
        return replace(self, means=-self.means)

    def lower_limit(self) -> Floats:
        """The `TAIL` quantile, which is exactly 0 where it falls within the point mass."""
        from scipy.optimize.elementwise import find_root  # slow to import

        weights, means, sds = self._slabs()
        negative, null = self.prob_negative, self.lfdr
        slab_mass_below = np.where(negative > TAIL, TAIL, TAIL - null)

        def excess(limit: Floats, at: Ints) -> Floats:
            return (weights[at] * special.ndtr((limit[:, None] - means[at]) / sds[at])).sum(1) - slab_mass_below[at]

        limits = np.zeros(len(null))
        if (away := np.flatnonzero((negative > TAIL) | (negative + null < TAIL))).size:
            bracket = (means - REACH * sds)[away].min(axis=1), (means + REACH * sds)[away].max(axis=1)
            limits[away] = find_root(excess, bracket, args=(away,), tolerances={"fatol": QUANTILE_TOLERANCE}).x
        return limits

    def _slabs(self) -> tuple[Floats, Floats, Floats]:
        """The weights, means and standard deviations of the normal components in use."""
        used = ~self.is_null & self.weights.any(axis=0)
        return self.weights[:, used], self.means[:, used], np.sqrt(self.variances[:, used])


def components(estimates: Floats, variances: Floats, grid: Floats, prior_weights: Floats) -> Components:
    totals = variances[:, None] + grid
    used = prior_weights > 0
    logs = np.log(prior_weights[used]) - (np.log(totals[:, used]) + estimates[:, None] ** 2 / totals[:, used]) / 2
    weights = np.zeros_like(totals)
    weights[:, used] = special.softmax(logs, axis=1)
    kept = grid / totals
    return Components(weights, estimates[:, None] * kept, variances[:, None] * kept, grid == 0)


def tail_means(rates: Floats) -> Floats:
    """For each local error rate, the mean of those no greater: the q-value from lfdr, the s-value from lfsr."""
    ordered = np.sort(rates)
    counts = np.searchsorted(ordered, rates, side="right")
    return np.cumsum(ordered)[counts - 1] / counts
