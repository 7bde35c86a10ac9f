"""The posterior that is sampled, with Gibbs updates of the clusters' variance and a binary outcome's latent values."""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats
from mixfw_bkmr.model.data import KernelData, RandomIntercepts, Response
from mixfw_bkmr.model.likelihood import EXACT_TOLERANCE, KernelFit, LowRankFit, exact_fit
from mixfw_bkmr.model.priors import GammaDistribution, KernelPrior, KernelState

# Latent values and h hold each other back, and a round costs far less than a new factor.
BINARY_ROUNDS = 5
# The steps on log lambda_cluster grow geometrically, from so many of its standard errors to the longest.
CLUSTER_STEPS, SHORTEST_STEP_SES, LONGEST_STEP = 8, 3, 2
LOWEST_LOG = -600
"""Short of where exp underflows."""


class ChainPosition(NamedTuple):
    """Where one Markov chain stands."""

    state: KernelState
    response: Response


class BkmrModel(NamedTuple):
    """The data and the priors, which together state the posterior. A binary `outcome` is above 0 for an event."""

    data: KernelData
    outcome: Floats
    prior: KernelPrior
    cluster_prior: GammaDistribution

    @property
    def has_latent(self) -> bool:
        """Whether the response changes between sweeps, as it does with clusters or a binary outcome."""
        return self.data.precision_prior is None or self.data.clusters is not None

    def at(self, state: KernelState, response: Response) -> KernelFit:
        """The exact likelihood of a state, with the distribution of h and beta given it."""
        r, lambda_h = self.prior.parameters(state)
        return exact_fit(self.data.rounded_within(EXACT_TOLERANCE, lambda_h), r, lambda_h, response)

    def first_response(self, rng: np.random.Generator) -> Response:
        """A random start for the latent values and lambda_cluster, where the model has them."""
        outcome, events = self.outcome, self.outcome > 0
        if self.data.precision_prior is None:
            outcome = _draw_latent(events, np.full(len(outcome), special.ndtri(events.mean())), rng)
        return self.data.response(outcome, exp(rng.normal(-0.5, 1)) if self.data.clusters else 0.0)

    def update_latent(self, fit: LowRankFit, rng: np.random.Generator) -> LowRankFit:
        """The same kernel, after Gibbs updates of lambda_cluster and a binary outcome's latent values."""
        data, binary = fit.data, self.data.precision_prior is None
        for _ in range(BINARY_ROUNDS if binary else 1):
            sigma, lambda_cluster = data.draw_sigma(fit.sum_squares, rng), fit.response.lambda_cluster
            # Liu and Wu's parameter expansion: the signs of the latent values say nothing about their scale.
            scale = sqrt(2 * rng.gamma(data.n_rows / 2) / fit.sum_squares) if binary else 1.0
            errors = scale * draw_errors(fit, sigma / scale, rng)[1]
            if data.clusters:
                sums = data.clusters.sums(errors) / sigma
                lambda_cluster = _draw_lambda_cluster(lambda_cluster, data.clusters, sums, self.cluster_prior, rng)
            response = fit.response._replace(lambda_cluster=lambda_cluster)
            if binary:
                intercepts = draw_intercepts(data.clusters, lambda_cluster, errors, rng)
                mean = scale * data.outcome(response) - errors + intercepts
                response = data.response(_draw_latent(self.outcome > 0, mean, rng), lambda_cluster)
            fit = LowRankFit(fit.expansion, fit.anchors, fit.lambda_h, response)
        return fit


def draw_errors(fit: LowRankFit, sigma: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Draw h and beta. Returns the weights of h's factor, and y - h - X beta."""
    terms = len(fit.data.basis)
    coordinates = fit.coordinates(sigma * rng.standard_normal(terms + len(fit.expansion.rows)))
    return coordinates[terms:], fit.errors(coordinates)


def draw_intercepts(
    clusters: RandomIntercepts | None, lambda_cluster: float, errors: Floats, rng: np.random.Generator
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
    current: float, clusters: RandomIntercepts, sums: Floats, prior: GammaDistribution, rng: np.random.Generator
) -> float:
    """Metropolis steps on its logarithm, with the intercepts integrated out."""
    counts = np.bincount(clusters.sizes)
    sizes = np.flatnonzero(counts)
    counts, squares = counts[sizes], np.bincount(clusters.sizes, sums**2)[sizes]

    def log_density(log_lambda: float) -> float:
        inflation = 1 + exp(log_lambda) * sizes
        explained = exp(log_lambda) * squares @ (1 / inflation)
        return prior.log_density_of_log(log_lambda) + float(explained - counts @ np.log(inflation)) / 2

    here = float(np.log(current))
    density = log_density(here)
    scales = np.geomspace(SHORTEST_STEP_SES / sqrt(len(sums)), LONGEST_STEP, CLUSTER_STEPS)
    for step in scales * rng.standard_normal(CLUSTER_STEPS):
        if here + step > LOWEST_LOG and (proposed := log_density(here + step)) > density - rng.standard_exponential():
            here, density = here + step, proposed
    return exp(here)
