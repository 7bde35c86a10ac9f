"""The prior of (r, lambda_h), on the scales on which the sampler moves.

Each r is 0, or else comes from a continuous *slab* (Bobb and others, 2015). The number that are above 0 is
beta-binomial.

A *state* is an array with one entry for each `Slot`, and then log lambda_h. A slot's entry is NaN if it is out, and
otherwise the logit of its r's prior quantile. On that scale every slab is the standard logistic distribution, so one
set of moves serves them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, isnan, log
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints

# A vague prior lets log lambda_h wander to where exp underflows. The likelihood is long flat by then.
LOWEST_LOG_LAMBDA = -60.0
# Beyond this the noise is lost in rounding, so the prior ends there.
HIGHEST_LOG_LAMBDA = log(1e8)
# r times the features' variance, for a gentle curve.
GENTLE_ROUGHNESS = 0.03


def _upper_tail(logit: float) -> float:
    return 1 / (1 + exp(min(logit, 200)))


@dataclass(frozen=True)
class InverseUniformSlab:
    """The distribution of r when 1 / r is uniform from `lower` to `upper`."""

    lower: float
    upper: float

    def quantile(self, logit: float) -> float:
        """The quantile at the probability that has this logit."""
        return 1 / (self.lower + _upper_tail(logit) * (self.upper - self.lower))

    def cdf(self, r: float) -> float:
        """The distribution function, not clipped to lie between 0 and 1."""
        return (self.upper - 1 / r) / (self.upper - self.lower)


@dataclass(frozen=True)
class UniformSlab:
    """The uniform distribution from `lower` to `upper`."""

    lower: float
    upper: float

    def quantile(self, logit: float) -> float:
        """The quantile at the probability that has this logit."""
        return self.lower + _upper_tail(-logit) * (self.upper - self.lower)

    def cdf(self, r: float) -> float:
        """The distribution function, not clipped to lie between 0 and 1."""
        return (r - self.lower) / (self.upper - self.lower)


@dataclass(frozen=True)
class GammaDistribution:
    """The gamma distribution with this mean and standard deviation."""

    mean: float
    sd: float

    @property
    def shape(self) -> float:
        """(mean / sd)^2"""
        return (self.mean / self.sd) ** 2

    @property
    def rate(self) -> float:
        """mean / sd^2"""
        return self.mean / self.sd**2

    def quantile(self, logit: float) -> float:
        """The quantile at the probability that has this logit."""
        invert = special.gammainccinv if logit > 0 else special.gammaincinv
        return max(float(invert(self.shape, _upper_tail(abs(logit)))) / self.rate, 1e-300)

    def cdf(self, r: float) -> float:
        """The distribution function."""
        return float(special.gammainc(self.shape, r * self.rate))

    def log_density_of_log(self, log_value: float) -> float:
        """The log density of the variable's logarithm, up to a constant, and cut off at 1e8."""
        return self.shape * log_value - self.rate * exp(log_value) if log_value < HIGHEST_LOG_LAMBDA else -inf


def fixed_slab(r: float) -> UniformSlab:
    """The prior that holds r at one value."""
    return UniformSlab(r, r * (1 + 1e-12))


Slab = InverseUniformSlab | UniformSlab | GammaDistribution
"""The prior of an r that is in the model. `quantile` takes the logit of a probability."""


class Slot(NamedTuple):
    """One r that is sampled: a single feature's, or the one that the forced features share."""

    features: tuple[int, ...]
    slab: Slab
    group: int | None
    """At most one slot of a group is in. None for a slot that is forced in."""

    def gentle_logit(self, points: Floats) -> float:
        """The logit of an r that gives a gentle curve. A wide prior puts most of its mass on far rougher ones."""
        variance = float(points[list(self.features)].var(axis=1).sum())
        share = self.slab.cdf(GENTLE_ROUGHNESS / variance) if variance else 0
        return float(special.logit(share)) if 0 < share < 0.5 else 0.0


class PriorTable(NamedTuple):
    """A `KernelPrior` as arrays, for compiled code."""

    groups: Ints
    """Each slot's group, or -1 if it is forced in."""
    log_shares: Floats
    """The log of each slot's chance of being the member that stands for its group."""
    log_weights: Floats
    """The log weight of a choice of k groups: Gamma(a + k) Gamma(b + G - k), under a beta(a, b) prior on G groups."""
    lambda_shape: float
    lambda_rate: float


@dataclass(frozen=True)
class KernelPrior:
    """The joint prior of lambda_h, of which slots are in, and of their r. Every feature belongs to one slot."""

    slots: Sequence[Slot]
    lambda_h: GammaDistribution
    inclusion: tuple[float, float]
    """Of the beta distribution of the share of groups that are in."""

    @cached_property
    def slot_of_feature(self) -> Ints:
        """The slot whose r each feature takes."""
        owners = sorted((feature, index) for index, slot in enumerate(self.slots) for feature in slot.features)
        return np.array([index for _, index in owners])

    @cached_property
    def table(self) -> PriorTable:
        """The same prior as arrays."""
        groups = np.array([-1 if slot.group is None else slot.group for slot in self.slots])
        sizes = np.bincount(groups[groups >= 0])
        counts = np.arange(len(sizes) + 1)
        log_weights = special.gammaln(self.inclusion[0] + counts) + special.gammaln(self.inclusion[1] + counts[::-1])
        log_shares = -np.log(np.append(sizes, 1)[groups])
        return PriorTable(groups, log_shares, log_weights, self.lambda_h.shape, self.lambda_h.rate)

    def parameters(self, state: Floats) -> tuple[Floats, float]:
        """The r of every feature, and lambda_h, in a state."""
        *logits, log_lambda = state.tolist()
        r = [0.0 if isnan(logit) else slot.slab.quantile(logit) for slot, logit in zip(self.slots, logits, strict=True)]
        return np.array(r)[self.slot_of_feature], exp(max(log_lambda, LOWEST_LOG_LAMBDA))

    def dispersed_start(self, gentle_logits: Floats, rng: np.random.Generator) -> Floats:
        """A random state to start a chain from, with any number of slots in and gentle curves."""
        share, taken = rng.random(), set()
        state = np.append(np.full(len(self.slots), np.nan), log(self.lambda_h.mean) + rng.normal(-1, 1))
        for index in rng.permutation(len(self.slots)).tolist():
            group = self.slots[index].group
            if group is None or (group not in taken and rng.random() < share):
                state[index] = gentle_logits[index] + rng.normal()
                taken.add(group)
        return state
