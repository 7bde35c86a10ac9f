"""One chain: a sweep of cheap steps on a surrogate likelihood, then one exact correction.

A sweep makes its moves in random order, so it is reversible for the surrogate's posterior. Accepting its end
by the ratio of exact to surrogate likelihood then leaves the exact posterior invariant.
"""

from collections.abc import Iterator
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.model.data import Data
from mixfw_bkmr.model.likelihood import Conditional, LowRank, RankTooHigh, changes_from_first
from mixfw_bkmr.model.moves import Schedule
from mixfw_bkmr.model.posterior import Chain, Model
from mixfw_bkmr.model.priors import Prior, State
from mixfw_bkmr.model.surrogates import LogLikelihood
from mixfw_bkmr.model.tuning import Tuning, untuned

SEARCH_ROWS = 1500


class Draws(NamedTuple):
    """Each with the leading axis `draw`, or `chain` and `draw`."""

    r: Floats
    lambda_h: Floats
    lambda_cluster: Floats
    sigma2: Floats
    coef: Floats
    watched: Floats
    accepted: Floats
    out_of_reach: Floats


class Iteration(NamedTuple):
    chain: Chain
    fit: Conditional
    tried: State
    accepted: bool
    out_of_reach: bool
    """Whether the proposal was refused because its factor would not fit in memory."""


class Exploration(NamedTuple):
    chain: Chain
    visited: list[State]
    tried: list[State]
    """The ends of its sweeps, rejected or not."""


def search(model: Model, iterations: int, rng: np.random.Generator) -> Exploration:
    """From a dispersed start toward the posterior, on a sample of the rows and without the clusters."""
    data, rows = model.data, slice(None, None, -(-model.data.n_rows // SEARCH_ROWS))
    response = model.first_response(rng)
    few = Data(data.points.T[rows], data.basis.T[rows], data.precision_prior, knots=data.knots)
    start = Chain(model.prior.dispersed_start(data.points, rng), few.response(response.residual[rows]))
    found = approach(model._replace(data=few), untuned(model, start.state), iterations, start, rng)
    return found._replace(chain=Chain(found.chain.state, response))


def approach(model: Model, tuning: Tuning, iterations: int, chain: Chain, rng: np.random.Generator) -> Exploration:
    """Sweeps with no correction. Far from the posterior, corrections would be costly and would hold the chain."""
    sweep, states = tuning.sweeps[0], [chain.state]
    rough = sweep.surrogate.given(model.data, chain.response)
    for _ in range(iterations):
        states.append(_sweep(model.prior, tuning.schedule, rough, sweep.length, states[-1], rng)[0])
    return Exploration(Chain(states[-1], chain.response), states[iterations // 2 :], states[iterations // 2 :])


def explore(model: Model, tuning: Tuning, iterations: int, chain: Chain, rng: np.random.Generator) -> Exploration:
    """Corrected iterations whose draws are not kept."""
    visited, tried = [], []
    for step in islice(iterate(model, tuning, chain, rng), iterations):
        chain = step.chain
        visited.append(chain.state)
        tried.append(step.tried)
    return Exploration(chain, visited[iterations // 5 :], tried[iterations // 5 :])


def iterate(model: Model, tuning: Tuning, chain: Chain, rng: np.random.Generator) -> Iterator[Iteration]:
    state, fit = chain.state, model.at(chain.state, chain.response)
    while True:
        sweep = tuning.sweeps[0] if rng.random() < tuning.sweeps[0].share else tuning.sweeps[1]
        rough = sweep.surrogate.given(model.data, fit.response)
        tried, rough_gain = _sweep(model.prior, tuning.schedule, rough, sweep.length, state, rng)
        accepted = out_of_reach = False
        if tried != state:
            try:
                proposed = model.at(tried, fit.response)
                if accepted := _accept(proposed.log_likelihood - fit.log_likelihood - rough_gain, rng):
                    state, fit = tried, proposed
                del proposed  # a factor can be large
            except RankTooHigh:
                out_of_reach = True
        if model.has_latent and isinstance(fit, LowRank):
            fit = model.update_latent(fit, rng)
        yield Iteration(Chain(state, fit.response), fit, tried, accepted, out_of_reach)


def sample(
    model: Model, tuning: Tuning, watched: Floats, draws: range, stride: int, chain: Chain, rng: np.random.Generator
) -> tuple[Chain, Draws, dict[int, Floats]]:
    """Continue a chain. Given each state, sigma2, beta and h(watched) - h(watched[:, 0]) are drawn exactly.

    A binary outcome's latent values are kept too, at the draws that are multiples of `stride`.
    """
    rows: list[tuple[object, ...]] = []
    latent = {}
    iterations = iterate(model, tuning, chain, rng)
    for draw, (chain, fit, _, accepted, out_of_reach) in zip(draws, iterations, strict=False):
        if accepted or model.has_latent or not rows:
            parameters = model.prior.parameters(chain.state)
            coef_mean, coef_root = fit.coef()
            mean, variance = changes_from_first(fit, watched)
        sigma = model.data.draw_sigma(fit.sum_squares, rng)
        coef = coef_mean + sigma * rng.standard_normal(len(coef_root)) @ coef_root
        changes = rng.normal(mean, sigma * np.sqrt(variance))
        rows.append((*parameters, chain.response.lambda_cluster, sigma**2, coef, changes, accepted, out_of_reach))
        if model.data.precision_prior is None and draw % stride == 0:
            latent[draw] = model.data.outcome(chain.response).astype(np.float32)
    return chain, Draws(*map(np.array, zip(*rows, strict=True))), latent


def _sweep(
    prior: Prior, schedule: Schedule, rough: LogLikelihood, length: float, state: State, rng: np.random.Generator
) -> tuple[State, float]:
    """Returns the last state, and what the surrogate's log likelihood gained."""
    counts = (length * schedule.shares + rng.random(len(schedule.moves))).astype(int)
    log_prior = prior.log_density(state)
    first = log_likelihood = rough(*prior.parameters(state))
    for index in rng.permutation(np.repeat(np.arange(len(counts)), counts)).tolist():
        if (proposal := schedule.moves[index](state, rng)) is None:
            continue
        new, log_ratio = proposal
        if (new_prior := prior.log_density(new)) == -inf:
            continue
        new_likelihood = rough(*prior.parameters(new))
        if _accept(new_likelihood + new_prior + log_ratio - log_likelihood - log_prior, rng):
            state, log_likelihood, log_prior = new, new_likelihood, new_prior
    return state, log_likelihood - first


def _accept(log_ratio: float, rng: np.random.Generator) -> bool:
    return bool(log_ratio >= 0 or -rng.standard_exponential() < log_ratio)
