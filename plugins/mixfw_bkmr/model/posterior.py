"""Gibbs updates of what a sweep holds fixed: the clusters' variance, and a binary outcome's latent values."""

from dataclasses import dataclass, replace
from math import exp, sqrt

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats
from mixfw_bkmr.model.data import Clusters, Data, Response
from mixfw_bkmr.model.likelihood import EXACT_TOLERANCE, Conditional, LowRank, exact
from mixfw_bkmr.model.priors import GammaLaw, Prior, State

# Latent values and h hold each other back, and a round costs far less than a new factor.
BINARY_ROUNDS = 5
# The steps on log lambda_cluster grow geometrically, from so many of its standard errors to the longest.
CLUSTER_STEPS, SHORTEST_STEP_SES, LONGEST_STEP = 8, 3, 2
LOWEST_LOG = -600
"""Short of where exp underflows."""


@dataclass(frozen=True)
class Latent:
    events: Bools | None
    cluster_prior: GammaLaw

    def start(self, data: Data, outcome: Floats, rng: np.random.Generator) -> Response:
        if self.events is not None:
            outcome = _draw_latent(self.events, np.full(len(outcome), special.ndtri(self.events.mean())), rng)
        return data.response(outcome, exp(rng.normal(-0.5, 1)) if data.clusters else 0.0)

    def refresh(self, fit: LowRank, rng: np.random.Generator) -> LowRank:
        for _ in range(1 if self.events is None else BINARY_ROUNDS):
            fit = replace(fit, response=self._next_response(fit, rng))
        return fit

    def _next_response(self, fit: LowRank, rng: np.random.Generator) -> Response:
        data, response = fit.expansion.data, fit.response
        sigma = data.draw_sigma(fit.sum_squares, rng)
        # Liu and Wu's parameter expansion: the signs of the latent values say nothing about their scale.
        scale = 1.0 if self.events is None else sqrt(2 * rng.gamma(data.n_rows / 2) / fit.sum_squares)
        errors = scale * draw_errors(fit, sigma / scale, rng)[1]
        lambda_cluster = response.lambda_cluster
        if data.clusters:
            sums = data.clusters.sums(errors) / sigma
            lambda_cluster = _draw_lambda_cluster(lambda_cluster, data.clusters, sums, self.cluster_prior, rng)
        if self.events is None:
            return replace(response, lambda_cluster=lambda_cluster)
        mean = scale * data.outcome(response) - errors + draw_intercepts(data.clusters, lambda_cluster, errors, rng)
        return data.response(_draw_latent(self.events, mean, rng), lambda_cluster)


def draw_errors(fit: LowRank, sigma: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Draw h and beta. Returns the weights of h's factor, and y - h - X beta."""
    terms = len(fit.expansion.data.basis)
    coordinates = fit.coordinates(sigma * rng.standard_normal(terms + len(fit.expansion.rows)))
    return coordinates[terms:], fit.errors(coordinates)


def draw_intercepts(
    clusters: Clusters | None, lambda_cluster: float, errors: Floats, rng: np.random.Generator
) -> Floats | float:
    """Each row's random intercept, given y - h - X beta, where sigma2 is 1."""
    if clusters is None:
        return 0.0
    variance = clusters.shrinkage(lambda_cluster)
    return rng.normal(variance * clusters.sums(errors), np.sqrt(variance))[clusters.codes]


def _draw_latent(events: Bools, mean: Floats, rng: np.random.Generator) -> Floats:
    """Normal, above 0 for an event and below it otherwise. Logarithms keep the far tails exact."""
    side = np.where(events, 1, -1)
    return mean - side * special.ndtri_exp(special.log_ndtr(side * mean) - rng.standard_exponential(len(mean)))


def _draw_lambda_cluster(
    current: float, clusters: Clusters, sums: Floats, prior: GammaLaw, rng: np.random.Generator
) -> float:
    """Metropolis steps on its logarithm, with the intercepts integrated out."""
    counts = np.bincount(clusters.sizes)
    sizes = np.flatnonzero(counts)
    counts, squares = counts[sizes], np.bincount(clusters.sizes, sums**2)[sizes]

    def log_density(log_lambda: float) -> float:
        inflation = 1 + exp(log_lambda) * sizes
        explained = exp(log_lambda) * squares @ (1 / inflation)
        return prior.of_log(log_lambda) + float(explained - counts @ np.log(inflation)) / 2

    here = float(np.log(current))
    density = log_density(here)
    scales = np.geomspace(SHORTEST_STEP_SES / sqrt(len(sums)), LONGEST_STEP, CLUSTER_STEPS)
    for step in scales * rng.standard_normal(CLUSTER_STEPS):
        if here + step > LOWEST_LOG and (proposed := log_density(here + step)) > density - rng.standard_exponential():
            here, density = here + step, proposed
    return exp(here)


@dataclass(frozen=True)
class Chain:
    state: State
    response: Response


@dataclass(frozen=True)
class Model:
    data: Data
    outcome: Floats
    prior: Prior
    latent: Latent | None
    """None for a Gaussian outcome without clusters, whose response never changes."""

    def at(self, state: State, response: Response) -> Conditional:
        r, lambda_h = self.prior.parameters(state)
        return exact(self.data.resolving(EXACT_TOLERANCE, lambda_h), r, lambda_h, response)
