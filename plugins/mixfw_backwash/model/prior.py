"""The effects' prior, a mixture of a point mass at zero and normal distributions, and their posterior."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from mixfw.numerics.arrays import Bools, Floats, Ints

NARROWEST = 0.01
"""Times the least sampling variance."""
WIDEST = 16
"""Times the greatest excess of a squared estimate over its sampling variance."""
SPAN_WITHOUT_EXCESS = 64

FIRST_NULL_SHARE = 0.9
UNIFORM_SHARE = 0.01
TOLERANCE = 1e-9
MOST_STEPS = 200
RIDGE = 1e-11
SUFFICIENT_DECREASE = 1e-4
DEEPEST_FALL = 0.9
"""Of any density in one step, since Newton's method only doubles a density that has fallen too far."""
SHORTEST_STEP = 1e-10

TAIL = 0.025
REACH = 10
"""Standard deviations, beyond which a component has no mass to speak of."""
QUANTILE_TOLERANCE = 1e-10


def default_grid(estimates: Floats, variances: Floats) -> Floats:
    """The variances of the prior's components: zero, then doubling until they pass what the largest estimate needs."""
    lowest = NARROWEST * variances.min()
    highest = WIDEST * (estimates**2 - variances).max()
    span = SPAN_WITHOUT_EXCESS if highest < 0 else highest / lowest
    doublings = int(np.log2(span)) + 1 if span >= 1 else 0
    return np.append(0, lowest * 2.0 ** np.arange(doublings + 1))


def first_weights(grid: Floats) -> Floats:
    """The prior weights to start from: `FIRST_NULL_SHARE` on zero, and the rest spread evenly."""
    return np.where(grid == 0, FIRST_NULL_SHARE, (1 - FIRST_NULL_SHARE) / (len(grid) - 1))


def best_weights(densities: Floats, pseudocounts: Floats, start: Floats) -> tuple[Floats, bool]:
    """Maximise sum(log(weights @ densities)) + pseudocounts @ log(weights), and say whether the maximum was reached.

    `densities` is (component, feature), and each feature's greatest is 1. The weights are only kept non-negative:
    with their sum added to the loss, the optimum sums to 1 by itself.
    """
    from scipy.optimize import nnls  # slow to import

    # A pseudocount is so many observations that only its component can explain.
    penalised = pseudocounts > 0
    counts = np.append(np.ones(densities.shape[1]), pseudocounts[penalised])
    densities = np.hstack([densities, np.eye(len(start))[:, penalised]])
    shares = counts / counts.sum()
    weights = start
    if (weights @ densities < UNIFORM_SHARE * shares).any():  # at the optimum, no density is below its share
        weights = (1 - UNIFORM_SHARE) * weights + UNIFORM_SHARE / len(weights)
    for _ in range(MOST_STEPS):
        mixed = weights @ densities
        gradient = 1 - densities @ (shares / mixed)
        if gradient.min() > -TOLERANCE and np.abs(weights * gradient).max() < TOLERANCE:
            return weights / weights.sum(), True
        scaled = densities * (np.sqrt(shares) / mixed)
        hessian = scaled @ scaled.T
        # Newton's step under the bounds is a non-negative least-squares problem in the Hessian's Cholesky factor.
        root = np.linalg.cholesky(hessian + RIDGE * np.diag(1 + hessian.diagonal()))
        target = weights @ root - solve_triangular(root, gradient, lower=True, check_finite=False)
        direction = nnls(root.T, target, maxiter=MOST_STEPS * len(weights))[0] - weights
        if not (length := _step_length(direction, direction @ densities / mixed, shares, gradient)):
            break
        weights = weights + length * direction
    return weights / weights.sum(), False


def _step_length(direction: Floats, growth: Floats, shares: Floats, gradient: Floats) -> float:
    """Backtrack, or give 0. The change of the loss comes from each density's relative `growth`, free of rounding."""
    length = DEEPEST_FALL / max(DEEPEST_FALL, -growth.min())
    slope = float(gradient @ direction)
    while length > SHORTEST_STEP:
        curvature = shares @ (length * growth - np.log1p(length * growth))
        if curvature <= (1 - SUFFICIENT_DECREASE) * length * max(-slope, TOLERANCE**2):
            return float(length)
        length /= 2
    return 0.0


class EffectPrior(NamedTuple):
    """A mixture of normal distributions. The component of variance 0 is the point mass at zero."""

    means: Floats
    variances: Floats
    weights: Floats

    @property
    def null_share(self) -> float:
        """The weight on an effect of zero, pi0."""
        return self.weights[self.variances == 0].item()


@dataclass(frozen=True)
class EffectPosterior:
    """Each effect's posterior: a mixture with arrays (feature, component), where `is_null` marks the point mass."""

    weights: Floats
    means: Floats
    variances: Floats
    is_null: Bools

    @property
    def mean(self) -> Floats:
        """Each effect's posterior mean."""
        return (self.weights * self.means).sum(axis=1)

    @property
    def sd(self) -> Floats:
        """Each effect's posterior standard deviation."""
        return np.sqrt((self.weights * (self.variances + (self.means - self.mean[:, None]) ** 2)).sum(axis=1))

    @property
    def lfdr(self) -> Floats:
        """The local false discovery rate: the probability that each effect is zero."""
        return self.weights[:, self.is_null].sum(axis=1)

    @property
    def prob_negative(self) -> Floats:
        """The probability that each effect is below zero."""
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


def effect_posterior(estimates: Floats, variances: Floats, grid: Floats, prior_weights: Floats) -> EffectPosterior:
    """The posterior of effects whose estimates b have normal errors with these variances s.

    The component with prior variance t and weight w gets a weight in proportion to w N(b; 0, s + t), the mean
    b t / (s + t), and the variance s t / (s + t).
    """
    totals = variances[:, None] + grid
    used = prior_weights > 0
    logs = np.log(prior_weights[used]) - (np.log(totals[:, used]) + estimates[:, None] ** 2 / totals[:, used]) / 2
    weights = np.zeros_like(totals)
    weights[:, used] = special.softmax(logs, axis=1)
    kept = grid / totals
    return EffectPosterior(weights, estimates[:, None] * kept, variances[:, None] * kept, grid == 0)


def tail_means(rates: Floats) -> Floats:
    """For each local error rate, the mean of those no greater: the q-value from lfdr, the s-value from lfsr."""
    ordered = np.sort(rates)
    counts = np.searchsorted(ordered, rates, side="right")
    return np.cumsum(ordered)[counts - 1] / counts
