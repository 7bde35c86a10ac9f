"""The prior of (r, lambda_h), on the scales on which the sampler moves.

Each r is 0, or else comes from a continuous *slab* (Bobb and others, 2015). The number that are above 0 is
beta-binomial.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, lgamma, log, log1p
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

# A vague prior lets log lambda_h wander to where exp underflows. The likelihood is long flat by then.
LOWEST_LOG_LAMBDA = -60.0
# Beyond this the noise is lost in rounding, so the prior ends there.
HIGHEST_LAMBDA = 1e8
# r times the features' variance, for a gentle curve.
GENTLE_ROUGHNESS = 0.03


class KernelState(NamedTuple):
    """One point (r, lambda_h), on the scales on which the sampler moves."""

    log_lambda: float
    logits: tuple[float | None, ...]
    """For each slot, None if it is out, or else the logit of its r's prior quantile.

    On this scale every prior of r is the standard logistic, so one set of moves serves them all.
    """

    @property
    def size(self) -> int:
        """The number of slots that are in."""
        return len(self.logits) - self.logits.count(None)

    def with_logit(self, slot: int, logit: float | None) -> "KernelState":
        """The same state with one slot changed."""
        return KernelState(self.log_lambda, (*self.logits[:slot], logit, *self.logits[slot + 1 :]))


def logistic_log_density(x: float) -> float:
    """The log density of the standard logistic distribution."""
    return -abs(x) - 2 * log1p(exp(-abs(x)))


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
        """The log density of the variable's logarithm, up to a constant, and cut off at `HIGHEST_LAMBDA`."""
        return self.shape * log_value - self.rate * exp(log_value) if log_value < log(HIGHEST_LAMBDA) else -inf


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


@dataclass(frozen=True)
class KernelPrior:
    """The joint prior of lambda_h, of which slots are in, and of their r."""

    slots: Sequence[Slot]
    fixed_r: Floats
    """By feature; 0 unless it is forced in with a stated r."""
    lambda_h: GammaDistribution
    inclusion: tuple[float, float]
    """Of the beta distribution of the share of groups that are in."""

    @cached_property
    def group_sizes(self) -> list[int]:
        """The number of slots in each group."""
        return np.bincount([slot.group for slot in self.slots if slot.group is not None]).tolist()

    def parameters(self, state: KernelState) -> tuple[Floats, float]:
        """The r of every feature, and lambda_h, in a state."""
        r = self.fixed_r.tolist()
        for slot, logit in zip(self.slots, state.logits, strict=True):
            if logit is not None:
                for feature in slot.features:
                    r[feature] = slot.slab.quantile(logit)
        return np.array(r), exp(max(state.log_lambda, LOWEST_LOG_LAMBDA))

    def log_density(self, state: KernelState) -> float:
        """The log prior of a state, up to a constant. It is -inf if two slots of one group are in.

        With k of G groups in, and a beta(a, b) prior on their share, the choice of groups has the weight Gamma(a + k)
        Gamma(b + G - k). The members of a group are equally likely.
        """
        total, groups, sizes = self.lambda_h.log_density_of_log(state.log_lambda), set(), self.group_sizes
        for slot, logit in zip(self.slots, state.logits, strict=True):
            if logit is None:
                continue
            total += logistic_log_density(logit)
            if slot.group is not None:
                if slot.group in groups:
                    return -inf
                groups.add(slot.group)
                total -= log(sizes[slot.group])
        return total + lgamma(self.inclusion[0] + len(groups)) + lgamma(self.inclusion[1] + len(sizes) - len(groups))

    def dispersed_start(self, points: Floats, rng: np.random.Generator) -> KernelState:
        """A random state to start a chain from, with any number of slots in and gentle curves."""
        share, taken = rng.random(), set()
        state = KernelState(log(self.lambda_h.mean) + rng.normal(-1, 1), (None,) * len(self.slots))
        for index in rng.permutation(len(self.slots)).tolist():
            slot = self.slots[index]
            if slot.group is None or (slot.group not in taken and rng.random() < share):
                state = state.with_logit(index, slot.gentle_logit(points) + rng.normal())
                taken.add(slot.group)
        return state
