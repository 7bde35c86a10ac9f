"""One chain: a sweep of cheap steps on a surrogate likelihood, then one exact correction.

A sweep makes its moves in random order, so it is reversible for the surrogate's posterior. Accepting its end
by the ratio of exact to surrogate likelihood then leaves the exact posterior invariant.
"""

from collections.abc import Iterator
from itertools import islice
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.model.data import KernelData
from mixfw_bkmr.model.likelihood import KernelFit, LowRankFit, RankTooHigh, changes_from_first
from mixfw_bkmr.model.moves import Schedule
from mixfw_bkmr.model.posterior import BkmrModel, ChainPosition
from mixfw_bkmr.model.priors import KernelPrior, KernelState
from mixfw_bkmr.model.surrogates import LogLikelihood
from mixfw_bkmr.model.tuning import Tuning, initial_tuning

SEARCH_ROWS = 1500


class ChainDraws(NamedTuple):
    """The kept draws, in the model's units. Each has the leading axis `draw`, or `chain` and `draw`."""

    r: Floats
    lambda_h: Floats
    lambda_cluster: Floats
    sigma2: Floats
    coef: Floats
    watched: Floats
    """The changes `overall`, at each level."""
    accepted: Floats
    out_of_reach: Floats


class Iteration(NamedTuple):
    """Where one sweep and its correction left the chain. `tried` is the sweep's end, accepted or not."""

    chain: ChainPosition
    fit: KernelFit
    tried: KernelState
    accepted: bool
    out_of_reach: bool
    """Whether the proposal was refused because its factor would not fit in memory."""


class Exploration(NamedTuple):
    """A stretch of warm-up: where the chain ended, and the states that it visited after settling."""

    chain: ChainPosition
    visited: list[KernelState]
    tried: list[KernelState]
    """The ends of its sweeps, rejected or not."""


def search(model: BkmrModel, iterations: int, rng: np.random.Generator) -> Exploration:
    """Move from a dispersed start toward the posterior, on a sample of the rows and without the clusters."""
    data, rows = model.data, slice(None, None, ceil(model.data.n_rows / SEARCH_ROWS))
    response = model.first_response(rng)
    few = KernelData(data.points.T[rows], data.basis.T[rows], data.precision_prior, knots=data.knots)
    start = ChainPosition(model.prior.dispersed_start(data.points, rng), few.response(response.residual[rows]))
    found = approach(model._replace(data=few), initial_tuning(model, start.state), iterations, start, rng)
    return found._replace(chain=ChainPosition(found.chain.state, response))


def approach(
    model: BkmrModel, tuning: Tuning, iterations: int, chain: ChainPosition, rng: np.random.Generator
) -> Exploration:
    """Sweeps with no correction. Far from the posterior, corrections would be costly and would hold the chain."""
    sweep, states = tuning.sweeps[0], [chain.state]
    surrogate = sweep.surrogate.given(model.data, chain.response)
    for _ in range(iterations):
        states.append(_sweep(model.prior, tuning.schedule, surrogate, sweep.length, states[-1], rng)[0])
    return Exploration(ChainPosition(states[-1], chain.response), states[iterations // 2 :], states[iterations // 2 :])


def explore(
    model: BkmrModel, tuning: Tuning, iterations: int, chain: ChainPosition, rng: np.random.Generator
) -> Exploration:
    """Corrected iterations whose draws are not kept."""
    visited, tried = [], []
    for step in islice(iterate(model, tuning, chain, rng), iterations):
        chain = step.chain
        visited.append(chain.state)
        tried.append(step.tried)
    return Exploration(chain, visited[iterations // 5 :], tried[iterations // 5 :])


def iterate(model: BkmrModel, tuning: Tuning, chain: ChainPosition, rng: np.random.Generator) -> Iterator[Iteration]:
    """The Markov chain without end. Each iteration is a sweep, its correction, and any Gibbs updates."""
    state, fit = chain.state, model.at(chain.state, chain.response)
    while True:
        sweep = tuning.sweeps[0] if rng.random() < tuning.sweeps[0].share else tuning.sweeps[1]
        surrogate = sweep.surrogate.given(model.data, fit.response)
        tried, surrogate_gain = _sweep(model.prior, tuning.schedule, surrogate, sweep.length, state, rng)
        accepted = out_of_reach = False
        if tried != state:
            try:
                proposed = model.at(tried, fit.response)
                if accepted := _accept(proposed.log_likelihood - fit.log_likelihood - surrogate_gain, rng):
                    state, fit = tried, proposed
                del proposed  # a factor can be large
            except RankTooHigh:
                out_of_reach = True
        if model.has_latent and isinstance(fit, LowRankFit):
            fit = model.update_latent(fit, rng)
        yield Iteration(ChainPosition(state, fit.response), fit, tried, accepted, out_of_reach)


def sample(
    model: BkmrModel,
    tuning: Tuning,
    watched: Floats,
    draws: range,
    stride: int,
    chain: ChainPosition,
    rng: np.random.Generator,
) -> tuple[ChainPosition, ChainDraws, dict[int, Floats]]:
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
    return chain, ChainDraws(*map(np.array, zip(*rows, strict=True))), latent


def _sweep(
    prior: KernelPrior,
    schedule: Schedule,
    surrogate: LogLikelihood,
    length: float,
    state: KernelState,
    rng: np.random.Generator,
) -> tuple[KernelState, float]:
    """Returns the last state, and what the surrogate's log likelihood gained."""
    counts = (length * schedule.shares + rng.random(len(schedule.moves))).astype(int)
    log_prior = prior.log_density(state)
    first = log_likelihood = surrogate(*prior.parameters(state))
    for index in rng.permutation(np.repeat(np.arange(len(counts)), counts)).tolist():
        if (proposal := schedule.moves[index](state, rng)) is None:
            continue
        new, log_ratio = proposal
        if (new_prior := prior.log_density(new)) == -inf:
            continue
        new_likelihood = surrogate(*prior.parameters(new))
        if _accept(new_likelihood + new_prior + log_ratio - log_likelihood - log_prior, rng):
            state, log_likelihood, log_prior = new, new_likelihood, new_prior
    return state, log_likelihood - first


def _accept(log_ratio: float, rng: np.random.Generator) -> bool:
    return bool(log_ratio >= 0 or -rng.standard_exponential() < log_ratio)
