"""The distributions of an outcome, each as a row's log likelihood in one or more linear predictors.

A predictor has rows on its last axis, and may have fits before it. Means also take complex predictors,
so that callers can differentiate them by a complex step.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

LARGEST_THETA = 1e6
LARGEST_LOG = 700

Role = Literal["mean", "dispersion", "zero"]


class RowTerms(NamedTuple):
    """Each row's log likelihood l, with its derivatives in the linear predictors eta.

    `score[j]` is dl / d eta_j, and `information[j][k]` is -d²l / (d eta_j d eta_k), for k <= j.
    """

    value: Floats
    score: Sequence[Floats]
    information: Sequence[Sequence[Floats]]


class Distribution(ABC):
    """The distribution of one row's outcome, given its linear predictors."""

    quadratic = False
    """Whether the likelihood is a sum of squares."""
    dispersion_name, dispersion_meaning = "dispersion", "dispersion of the outcome"
    largest_dispersion = np.inf

    @property
    def roles(self) -> tuple[Role, ...]:
        """What each predictor is for. That of a dispersion is its logarithm, the same in all rows."""
        return ("mean",)

    def coded(self, outcome: Floats) -> Floats:
        """The outcome as `terms` and `start` take it."""
        return outcome

    @abstractmethod
    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        """Each row's log likelihood and its derivatives. `eta` has an array for each of `roles`."""

    @abstractmethod
    def mean(self, eta: Sequence[Floats]) -> Floats:
        """Each row's expected outcome."""

    def link(self, mean: Floats) -> Floats:
        """The linear predictor that gives this mean, where there is only one."""
        return mean

    @abstractmethod
    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        """A rough value of each predictor."""

    def count_events(self, outcome: Floats) -> float:
        """The total count or the rows of the rarest outcome, where few bias the estimates. Otherwise infinite."""
        return np.inf

    @property
    def for_the_mean(self) -> "Distribution":
        """The simplest distribution with the same link, whose fit estimates the mean rightly whatever the spread."""
        return self


class Gaussian(Distribution):
    """l = -(y - eta)² / 2. The coefficients do not depend on the variance, which a fit estimates afterwards."""

    quadratic = True

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        residual = outcome - eta[0]
        return RowTerms(-0.5 * residual**2, [residual], [[np.ones(1)]])

    def mean(self, eta: Sequence[Floats]) -> Floats:
        return eta[0]

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [outcome]


class Binomial(Distribution):
    """l = y eta - log(1 + exp(eta)), for y of 0 or 1. The predictor is the log odds."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        log_odds = np.minimum(eta[0], LARGEST_LOG)
        odds = np.exp(log_odds)
        failure = 1 / (1 + odds)
        success = odds * failure
        return RowTerms(outcome * log_odds + np.log(failure), [outcome - success], [[success * failure]])

    def mean(self, eta: Sequence[Floats]) -> Floats:
        return 1 / (1 + np.exp(-eta[0]))

    def link(self, mean: Floats) -> Floats:
        return special.logit(mean)

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [special.logit((outcome.sum() + 0.5) / (outcome.size + 1))]

    def count_events(self, outcome: Floats) -> float:
        return float(min(outcome.sum(), outcome.size - outcome.sum()))


class Poisson(Distribution):
    """l = y eta - exp(eta) - log(y!). The predictor is the log of the mean."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        mean = np.exp(eta[0])
        return RowTerms(outcome * eta[0] - mean - special.loggamma(outcome + 1), [outcome - mean], [[mean]])

    def mean(self, eta: Sequence[Floats]) -> Floats:
        return np.exp(eta[0])

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [np.log((outcome + outcome.mean()) / 2 + 1e-8)]

    def count_events(self, outcome: Floats) -> float:
        return float(outcome.sum())


class NegativeBinomial(Poisson):
    """Counts with the variance mean + mean² / theta. The predictors are the logs of the mean and of theta.

    Counts with no excess variance leave theta at its cap.
    """

    dispersion_name, dispersion_meaning = "theta", "negative binomial theta: the variance is mean + mean² / theta"
    largest_dispersion = LARGEST_THETA

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("mean", "dispersion")

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        mean, theta = np.exp(eta[0]), np.exp(eta[1])
        counts, position = np.unique(outcome, return_inverse=True)
        constant, digamma, trigamma = (part[..., position] for part in _gamma_differences(counts, theta))
        share, log_ratio = mean / (theta + mean), np.log1p(mean / theta)
        rest = theta / (theta + mean)
        score = (outcome - mean) * rest
        spread = theta * (digamma - log_ratio)
        return RowTerms(
            constant + outcome * eta[0] - (theta + outcome) * log_ratio,
            [score, spread - score],
            [
                [(theta + outcome) * share * rest],
                [-score * share, (score - theta) * share - spread - theta**2 * trigamma],
            ],
        )

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [*super().start(outcome), 1.0]

    @property
    def for_the_mean(self) -> Distribution:
        return Poisson()


def _gamma_differences(counts: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """log[Γ(θ + y) / (Γ(θ) θ^y y!)], and the changes in digamma and trigamma from θ to θ + y.

    Stirling's leading terms are subtracted by hand: for a large θ, rounding would swamp the plain differences.
    """

    def beyond_stirling(x: Floats) -> Floats:
        series = [np.log(2 * np.pi) / 2 + 1 / (12 * x) - 1 / (360 * x**3), (1 / (120 * x**2) - 1 / 12 - x / 2) / x**2]
        return np.where(x > 300, series, [special.gammaln(x) - (x - 0.5) * np.log(x) + x, special.psi(x) - np.log(x)])

    log_gamma, digamma = beyond_stirling(theta + counts) - beyond_stirling(theta)
    growth = np.log1p(counts / theta)
    return (
        log_gamma + (theta + counts - 0.5) * growth - counts - special.gammaln(counts + 1),
        digamma + growth,
        special.zeta(2, theta + counts) - special.zeta(2, theta),
    )


@dataclass(frozen=True)
class Multinomial(Distribution):
    """One predictor for each category but the first. Means and coded outcomes are (..., other category, row)."""

    categories: int

    @property
    def roles(self) -> tuple[Role, ...]:
        return super().roles * (self.categories - 1)

    def coded(self, outcome: Floats) -> Floats:
        return (outcome == np.arange(1, self.categories)[:, None]).astype(float) if outcome.ndim == 1 else outcome

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        top = np.max(eta, axis=0, initial=0)
        odds = np.exp(eta - top)
        total = np.exp(-top) + odds.sum(axis=0)
        chance, observed = odds / total, np.moveaxis(outcome, -2, 0)
        return RowTerms(
            sum(map(np.multiply, observed, eta)) - top - np.log(total),
            list(map(np.subtract, observed, chance)),
            [[own * ((j == k) - chance[k]) for k in range(j + 1)] for j, own in enumerate(chance)],
        )

    def mean(self, eta: Sequence[Floats]) -> Floats:
        odds = np.exp(np.stack(eta, axis=-2))
        return odds / (1 + odds.sum(axis=-2, keepdims=True))

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [0.0] * (self.categories - 1)

    def count_events(self, outcome: Floats) -> float:
        return float(np.bincount(outcome.astype(int), minlength=self.categories).min())


@dataclass(frozen=True)
class TwoPart(Distribution):
    """Counts whose zeros have a model of their own. Its predictor, the log odds of a zero, comes last."""

    count: Distribution
    dispersion_name, dispersion_meaning = NegativeBinomial.dispersion_name, NegativeBinomial.dispersion_meaning
    largest_dispersion = LARGEST_THETA

    @property
    def roles(self) -> tuple[Role, ...]:
        return (*self.count.roles, "zero")

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [*self.count.start(outcome), *Binomial().start(0.75 * (outcome == 0))]

    def count_events(self, outcome: Floats) -> float:
        return float(np.count_nonzero(outcome))


class ZeroInflated(TwoPart):
    """A zero with the chance p, and otherwise a count, which may be zero too (Lambert, 1992)."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        count = self.count.terms(outcome, eta[:-1])
        excess = (outcome == 0) * special.expit(eta[-1] - count.value)  # the chance that the row is an added zero
        doubt = excess * (1 - excess)
        chance = special.expit(eta[-1])
        within = [
            [(1 - excess) * entry - doubt * count.score[j] * count.score[k] for k, entry in enumerate(row)]
            for j, row in enumerate(count.information)
        ]
        return RowTerms(
            np.where(outcome == 0, np.logaddexp(eta[-1], count.value), count.value) + special.log_expit(-eta[-1]),
            [*((1 - excess) * score for score in count.score), excess - chance],
            [*within, [*(doubt * score for score in count.score), chance * (1 - chance) - doubt]],
        )

    def mean(self, eta: Sequence[Floats]) -> Floats:
        return np.exp(eta[0]) / (1 + np.exp(eta[-1]))


class Hurdle(TwoPart):
    """A zero with the chance p, and otherwise a count that is truncated to be positive (Mullahy, 1986)."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        count, at_zero = self.count.terms(outcome, eta[:-1]), self.count.terms(np.zeros(1), eta[:-1])
        positive = outcome > 0
        zero = Binomial().terms(1.0 - positive, eta[-1:])
        above = -np.expm1(at_zero.value)
        odds = np.exp(at_zero.value) / above
        truncated = [
            [
                positive * (entry + odds * (at_zero.information[j][k] - at_zero.score[j] * at_zero.score[k] / above))
                for k, entry in enumerate(row)
            ]
            for j, row in enumerate(count.information)
        ]
        return RowTerms(
            zero.value + positive * (count.value - np.log(above)),
            [*(positive * (own + odds * at_zero.score[j]) for j, own in enumerate(count.score)), *zero.score],
            [*truncated, [*(np.zeros(1) for _ in count.score), zero.information[0][0]]],
        )

    def mean(self, eta: Sequence[Floats]) -> Floats:
        mean = np.exp(eta[0])
        log_zero = -np.exp(eta[1]) * np.log1p(mean / np.exp(eta[1])) if "dispersion" in self.roles else -mean
        return mean / (1 + np.exp(eta[-1])) / -np.expm1(log_zero)
