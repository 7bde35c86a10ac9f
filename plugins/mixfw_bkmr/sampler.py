"""One chain: a sweep of cheap steps on a surrogate likelihood, then one exact correction.

A sweep makes its moves in random order, so it is reversible for the surrogate's posterior. Accepting its end
by the ratio of exact to surrogate likelihood then leaves the exact posterior invariant.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.contrasts import contrast_moments
from mixfw_bkmr.likelihood import EXACT_TOLERANCE, Conditional, Data, exact
from mixfw_bkmr.priors import Prior, State
from mixfw_bkmr.tuning import Surrogate, Tuning, choose_moves, tune

WARMUP_STAGES = (0.2, 0.3, 0.5)


@dataclass(frozen=True)
class Model:
    data: Data
    prior: Prior
    watched: Floats
    """(feature, point): the draws of h at these points, less h at the first, must converge."""


@dataclass(frozen=True)
class Chain:
    state: State
    tuning: Tuning


class Draws(NamedTuple):
    """Each with the leading axis `draw`, or `chain` and `draw`."""

    r: Floats
    lambda_h: Floats
    sigma2: Floats
    coef: Floats
    watched: Floats
    accepted: Floats


class _Position(NamedTuple):
    state: State
    rough: float
    """The surrogate's log likelihood."""
    log_prior: float
    correction: float
    """Where the surrogate is not trusted, the exact log likelihood less `rough`; else 0."""


def warm_up(model: Model, iterations: int, rng: np.random.Generator) -> Chain:
    search, *stages = (max(round(share * iterations), 2) for share in WARMUP_STAGES)
    start = model.prior.dispersed_start(rng)
    chain = Chain(start, Tuning(Surrogate(), choose_moves(model.data, [start])))
    # Far from the posterior the surrogate errs so much that corrections would hold the chain there.
    states = list(islice(_uncorrected(model, chain, rng), search))
    for length in stages:
        chain = Chain(states[-1], tune(model.data, model.prior, states[len(states) // 3 :]))
        states += [state for state, _, _ in islice(_corrected(model, chain, rng), length)]
    return Chain(states[-1], tune(model.data, model.prior, states[len(states) // 3 :]))


def sample(model: Model, chain: Chain, count: int, rng: np.random.Generator) -> tuple[Chain, Draws]:
    """Continue a chain. Given each state, sigma2, beta and the watched contrasts are drawn exactly."""
    data, state = model.data, chain.state
    rows: list[tuple[object, ...]] = []
    for state, fit, accepted in islice(_corrected(model, chain, rng), count):
        if accepted or not rows:
            r, lambda_h = model.prior.parameters(state)
            coef_mean, coef_root = fit.coef()
            mean, variance = contrast_moments(fit, r, lambda_h, model.watched[:, 1:], model.watched[:, :1])
        sigma = np.sqrt((data.prior_rate + fit.sum_squares / 2) / rng.gamma(data.shape))
        coef = coef_mean + sigma * coef_root @ rng.standard_normal(coef_root.shape[1])
        rows.append((r, lambda_h, sigma**2, coef, rng.normal(mean, sigma * np.sqrt(variance)), accepted))
    return replace(chain, state=state), Draws(*map(np.array, zip(*rows, strict=True)))


def _corrected(model: Model, chain: Chain, rng: np.random.Generator) -> Iterator[tuple[State, Conditional, bool]]:
    here = _position(model, chain.tuning, chain.state)
    fit = _exact(model, here.state)
    while True:
        there, accepted = _sweep(model, chain.tuning, here, rng), False
        if there is not here:
            proposed = _exact(model, there.state)
            gain = proposed.log_likelihood - there.rough - there.correction
            if accepted := _accept(gain - (fit.log_likelihood - here.rough - here.correction), rng):
                here, fit = there, proposed
        yield here.state, fit, accepted


def _uncorrected(model: Model, chain: Chain, rng: np.random.Generator) -> Iterator[State]:
    here = _position(model, chain.tuning, chain.state)
    while True:
        here = _sweep(model, chain.tuning, here, rng)
        yield here.state


def _sweep(model: Model, tuning: Tuning, here: _Position, rng: np.random.Generator) -> _Position:
    counts = ([often for _, often in tuning.schedule] + rng.random(len(tuning.schedule))).astype(int)
    for index in rng.permutation(np.repeat(np.arange(len(counts)), counts)).tolist():
        if (proposal := tuning.schedule[index][0](here.state, rng)) is None:
            continue
        state, log_ratio = proposal
        rough, shortfall = tuning.surrogate(model.data, *model.prior.parameters(state))
        log_prior = model.prior.log_density(state)
        if _accept(rough + log_prior + log_ratio - here.rough - here.log_prior, rng):
            correction = _correction(model, tuning, state, rough, shortfall)
            if _accept(correction - here.correction, rng):
                here = _Position(state, rough, log_prior, correction)
    return here


def _position(model: Model, tuning: Tuning, state: State) -> _Position:
    rough, shortfall = tuning.surrogate(model.data, *model.prior.parameters(state))
    correction = _correction(model, tuning, state, rough, shortfall)
    return _Position(state, rough, model.prior.log_density(state), correction)


def _correction(model: Model, tuning: Tuning, state: State, rough: float, shortfall: float) -> float:
    """Without it, a chain sticks wherever the surrogate is far too low."""
    if shortfall <= tuning.surrogate.trusted_shortfall:
        return 0.0
    return _exact(model, state).log_likelihood - rough


def _exact(model: Model, state: State) -> Conditional:
    r, lambda_h = model.prior.parameters(state)
    return exact(model.data.resolving(EXACT_TOLERANCE, lambda_h), r, lambda_h)


def _accept(log_ratio: float, rng: np.random.Generator) -> bool:
    return bool(log_ratio >= 0 or -rng.standard_exponential() < log_ratio)
