"""Each kind of outcome as a log likelihood in the rows' linear predictor eta, and as a quadratic that is close to it.

Under the quadratic, h and beta are normal and can be integrated out. For a Gaussian outcome it is exact. The
likelihoods are those of the core's regressions. Here eta is counted from the fit of the covariates alone.

A *nuisance* is the log of one further parameter: the negative binomial's theta, or the random intercepts' variance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import exp, inf
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.cox import Hazards, RiskSets
from mixfw.numerics.distributions import LARGEST_THETA, Binomial, Distribution, RowTerms
from mixfw.numerics.matched import CaseChoices, within_sets
from mixfw.numerics.regression import CoxRegression, GlmRegression, MatchedRegression, Regression
from mixfw_bkmr.model.kernel import log_product, sums_by_code

NODES, NODE_WEIGHTS = special.roots_hermitenorm(9)
SMALLEST = 1e-300


class Probit(Binomial):
    """l = log Phi(eta) for an event, and log Phi(-eta) otherwise."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        side = 2 * outcome - 1
        signed = side * eta[0]
        value = special.log_ndtr(signed)
        ratio = np.exp(-(signed**2) / 2 - value) / np.sqrt(2 * np.pi)
        return RowTerms(value, [side * ratio], [[ratio * (ratio + signed)]])

    def mean(self, eta: Sequence[Floats]) -> Floats:
        return special.ndtr(eta[0])

    def link(self, mean: Floats) -> Floats:
        return special.ndtri(mean)


class Quadratic(NamedTuple):
    """The log likelihood -half_log_det - (squares - 2 linear'eta + eta'H eta) / 2, with H = diag(curvature) - S'S.

    `shared` applies S to functions (function, row). It is there where rows share a set, a cluster or a risk set.
    """

    linear: Floats
    curvature: Floats
    shared: Callable[[Floats], Floats] | None = None
    squares: float = 0.0
    half_log_det: float = 0.0

    def gram(self, functions: Floats) -> Floats:
        """F H F', for functions F (function, row)."""
        is_plain = self.curvature.min() == self.curvature.max() == 1
        scaled = functions if is_plain else functions * np.sqrt(self.curvature, dtype=functions.dtype)
        gram = (scaled @ scaled.T).astype(float, copy=False)
        if self.shared:
            shared = self.shared(functions)
            gram -= shared @ shared.T
        return gram

    def intercepts(self, codes: Ints, precision: float, eta: Floats) -> tuple[Floats, Floats]:
        """The mean (draw, set) and the sd (set) of each set's intercept given eta, under a prior of this precision."""
        totals = np.bincount(codes, self.curvature) + precision + SMALLEST
        unexplained = np.bincount(codes, self.linear) - sums_by_code(eta, self.curvature, codes, len(totals))
        return unexplained / totals, totals**-0.5

    def absorbing(self, codes: Ints, precision: float) -> "Quadratic":
        """With a normal intercept for each set of rows integrated out. A precision of 0 gives them a flat prior."""
        sums, curvatures = np.bincount(codes, self.linear), np.bincount(codes, self.curvature)
        totals = curvatures + precision + SMALLEST
        return Quadratic(
            self.linear - self.curvature * (sums / totals)[codes],
            self.curvature,
            partial(sums_by_code, weights=self.curvature / np.sqrt(totals)[codes], codes=codes, n_codes=len(totals)),
            self.squares - float(sums**2 @ (1 / totals)),
            log_product(1 + curvatures / precision) / 2 if precision else 0.0,
        )


@dataclass(frozen=True)
class Outcome(ABC):
    """The outcome's side of the model."""

    values: Floats
    base: Floats
    """Each row's offset, plus its predictor in the fit of the covariates alone."""
    weights: Floats
    """The power to which each row's likelihood is raised."""

    has_intercept: ClassVar[bool] = False
    """Whether the likelihood tells the level of eta."""

    @property
    def is_gaussian(self) -> bool:
        """Whether the likelihood is a sum of squares, divided by an unknown variance."""
        return False

    @property
    def has_dispersion(self) -> bool:
        """Whether the likelihood has a nuisance of its own."""
        return False

    @property
    def n_free(self) -> int:
        """The number of rows, less the intercepts that are conditioned away."""
        return len(self.values)

    def tempered(self, design_effect: float) -> Self:
        """With every row counting for less, by this factor."""
        return replace(self, weights=self.weights / design_effect)

    @abstractmethod
    def log_likelihood(self, eta: Floats, nuisance: float) -> Floats:
        """At each of the predictors (draw, row)."""

    @abstractmethod
    def quadratic(self, predictors: Iterable[Floats], nuisance: float) -> Quadratic:
        """The quadratic that has the likelihood's mean slope and curvature over these predictors (row)."""

    @abstractmethod
    def influence(self, columns: Floats, eta: Floats, nuisance: float) -> tuple[Floats, Floats]:
        """For the coefficients of columns (row, term): each row's score, and a root of its information."""


@dataclass(frozen=True)
class IndependentRows(Outcome):
    """A generalised linear model."""

    distribution: Distribution

    has_intercept: ClassVar[bool] = True

    @property
    def is_gaussian(self) -> bool:
        return self.distribution.quadratic

    @property
    def has_dispersion(self) -> bool:
        return "dispersion" in self.distribution.roles

    def log_likelihood(self, eta: Floats, nuisance: float) -> Floats:
        return self._terms(eta, nuisance).value @ self.weights

    def quadratic(self, predictors: Iterable[Floats], nuisance: float) -> Quadratic:
        if self.is_gaussian:
            residual = self.values - self.base
            return Quadratic(self.weights * residual, self.weights, squares=float(self.weights @ residual**2))
        centre, score, curvature = _mean(np.array([eta, *self._derivatives(eta, nuisance)]) for eta in predictors)
        return Quadratic(score + curvature * centre, curvature)

    def influence(self, columns: Floats, eta: Floats, nuisance: float) -> tuple[Floats, Floats]:
        score, curvature = self._derivatives(eta, nuisance)
        return score[:, None] * columns, np.sqrt(curvature)[:, None] * columns

    def integrated(self, eta: Floats, clusters: Ints, log_variance: float, near: Quadratic) -> tuple[Floats, Floats]:
        """Integrate normal random intercepts out, by Gauss-Hermite quadrature about their place under `near`.

        Returns the nodes (node, draw, cluster), and the log of what each adds to its cluster's likelihood.
        """
        mean, sd = near.intercepts(clusters, exp(-log_variance), eta)
        nodes = mean + sd * NODES[:, None, None]
        given = [
            sums_by_code(self._terms(eta + own[:, clusters], 0).value, self.weights, clusters, len(sd)) for own in nodes
        ]
        log_weights = (np.log(NODE_WEIGHTS) + NODES**2 / 2)[:, None, None] + np.log(sd)
        return nodes, np.array(given) + log_weights - (nodes**2 * exp(-log_variance) + log_variance) / 2

    def _terms(self, eta: Floats, nuisance: float) -> RowTerms:
        return self.distribution.terms(self.values, [self.base + eta, np.array([nuisance])])

    def _derivatives(self, eta: Floats, nuisance: float) -> tuple[Floats, Floats]:
        terms = self._terms(eta, nuisance)
        return self.weights * terms.score[0], self.weights * terms.information[0][0]


@dataclass(frozen=True)
class WithinSets(IndependentRows):
    """A linear or Poisson model with each matched set's intercept at its best value."""

    sets: Ints

    has_intercept: ClassVar[bool] = False

    @property
    def n_free(self) -> int:
        return len(self.values) - int(self.sets.max()) - 1

    def quadratic(self, predictors: Iterable[Floats], nuisance: float) -> Quadratic:
        return super().quadratic(predictors, nuisance).absorbing(self.sets, 0)

    def influence(self, columns: Floats, eta: Floats, nuisance: float) -> tuple[Floats, Floats]:
        return super().influence(within_sets(columns, self.sets, self._derivatives(eta, nuisance)[1]), eta, nuisance)

    def _terms(self, eta: Floats, nuisance: float) -> RowTerms:
        sizes, link = np.bincount(self.sets, self.weights), self.distribution.link
        observed, expected = (
            sums_by_code(np.atleast_2d(own), self.weights, self.sets, len(sizes)) / sizes + SMALLEST
            for own in (self.values, self.distribution.mean([self.base + eta]))
        )
        return super()._terms(eta + (link(observed) - link(expected))[:, self.sets].reshape(eta.shape), nuisance)


@dataclass(frozen=True)
class MatchedCases(WithinSets):
    """Conditional logistic regression. The curvature is exact for sets with one case, and otherwise close."""

    def log_likelihood(self, eta: Floats, nuisance: float) -> Floats:
        return self._choices.log_likelihood(self.base + eta, self.weights)

    @cached_property
    def _choices(self) -> CaseChoices:
        return CaseChoices(self.values, self.sets)

    def _derivatives(self, eta: Floats, nuisance: float) -> tuple[Floats, Floats]:
        chance = self._choices.chances(self.base + eta)
        sizes, cases = np.bincount(self.sets)[self.sets], np.bincount(self.sets, self.values)[self.sets]
        several = chance * (1 - chance) * sizes / np.maximum(sizes - 1, 1)
        return self.weights * (self.values - chance), self.weights * np.where(cases == 1, chance, several)


@dataclass(frozen=True)
class EventTimes(Outcome):
    """Cox's partial likelihood."""

    risk_sets: RiskSets

    def log_likelihood(self, eta: Floats, nuisance: float) -> Floats:
        return np.array([self._hazards(own).value for own in eta])

    def quadratic(self, predictors: Iterable[Floats], nuisance: float) -> Quadratic:
        centre, score = _mean(np.array([eta, self._hazards(eta).score]) for eta in predictors)
        hazards = self._hazards(centre)
        curved = hazards.roots(centre[:, None]) * np.sqrt(np.maximum(hazards.expected, 0))
        return Quadratic(score + curved[:, 0], np.maximum(hazards.expected[:, 0], 0), partial(_risk_means, hazards))

    def influence(self, columns: Floats, eta: Floats, nuisance: float) -> tuple[Floats, Floats]:
        hazards = self._hazards(eta)
        return hazards.row_scores(columns), hazards.roots(columns)

    def _hazards(self, eta: Floats) -> Hazards:
        return Hazards(self.risk_sets, self.base + eta, self.weights)


def outcome_of(regression: Regression, fitted: Floats) -> Outcome:
    """The outcome of one of the core's regressions, whose covariates alone give the predictor `fitted`."""
    rows = regression.outcome, regression.offset + fitted, regression.sampling.weights
    if isinstance(regression, CoxRegression):
        return EventTimes(*rows, regression.risk_sets)
    assert isinstance(regression, GlmRegression | MatchedRegression)
    if regression.sets is None:
        return IndependentRows(*rows, regression.distribution)
    kind = MatchedCases if isinstance(regression.distribution, Binomial) else WithinSets
    return kind(*rows, regression.distribution, regression.sets)


def theta_log_prior(log_theta: float) -> float:
    """The log density of the negative binomial's log theta, where 1 / sqrt(theta) is exponential with mean 1."""
    return -log_theta / 2 - exp(-log_theta / 2) if abs(log_theta) < np.log(LARGEST_THETA) else -inf


def _risk_means(hazards: Hazards, functions: Floats) -> Floats:
    return (hazards.sets.over_rows(hazards.risk * functions.T) * (np.sqrt(hazards.event_weight) / hazards.total)).T


def _mean(arrays: Iterable[Floats]) -> Floats:
    """One array at a time, since each may have a million rows."""
    total, count = np.zeros(()), 0
    for array in arrays:
        total, count = total + array, count + 1
    return total / count
