"""One chain: sweeps of cheap moves on a surrogate likelihood, each run of them followed by one correction.

A sweep makes its moves in random order, so it is reversible for the surrogate's posterior. The ratio of the model's
likelihood to the surrogate's then corrects it, in one of two ways. As a Metropolis step, it accepts or rejects the
sweeps' end. As an importance weight, it lets the chain go on, so that every sweep counts toward the inclusion
probabilities and far fewer corrections are needed. That pays if the rows are many and the surrogate is close.
"""

from collections.abc import Iterator
from itertools import islice
from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw_bkmr.model.posterior import Basis, BkmrModel, ConditionalPosterior, NormalFit
from mixfw_bkmr.model.schedule import Schedule
from mixfw_bkmr.model.surfaces import ChainPosition
from mixfw_bkmr.model.sweeps import Surrogate, propose, sweep

SWEEPS_IF_TESTED, SWEEPS_IF_WEIGHED, MOST_SWEEPS = 0.7, 2.5, 20
LEAST_WASTE, MOST_WASTE = 0.15, 4
NUISANCE_STEP, NUISANCE_DF = 2.4, 4


class Tuning(NamedTuple):
    """The sampler's settings."""

    surrogate: Surrogate
    schedule: Schedule
    sweep_cost: float
    """Of one sweep, as a share of the cost of one of the model's own likelihoods."""
    direct_moves: float
    """The mean number in an iteration. They pass the surrogate by, and so reach the kernels that it misses."""
    nuisance_guess: tuple[float, float]
    """About the nuisance's posterior mean and sd."""
    acceptance: float = 0.0
    """The share of Metropolis corrections that the sweeps can be expected to pass, or 0 before it is measured."""
    weighs: bool = False
    """Whether corrections are importance weights. There are then no direct moves, and there is no nuisance."""

    @property
    def waste(self) -> float:
        """About the further draws that the surrogate's errors cost for each effective one."""
        return 1 / max(self.acceptance**2, 1 / (1 + MOST_WASTE)) - 1

    @property
    def sweeps(self) -> int:
        """The number before each correction.

        The best number grows with the root of the ratio of their costs, and falls with the sd of any weights.
        """
        factor = SWEEPS_IF_WEIGHED / max(self.waste, LEAST_WASTE) if self.weighs else SWEEPS_IF_TESTED
        best = sqrt(factor / self.sweep_cost)
        return min(max(round(best), 1), MOST_SWEEPS)

    @property
    def likelihoods(self) -> float:
        """The cost of an iteration, in the model's own likelihoods."""
        return 1 + self.sweeps * self.sweep_cost + self.direct_moves


class Swept(NamedTuple):
    """Where a run of sweeps ended, the surrogate's log likelihood at both ends, and how often each slot was in."""

    state: Floats
    first: float
    last: float
    shares: Floats


class Comparison(NamedTuple):
    """The states before and after a run of sweeps, and what the model's own log likelihood gained between them."""

    before: Floats
    after: Floats
    gain: float
    accepted: bool


class Iteration(NamedTuple):
    """Where one iteration left the chain, and how."""

    chain: ChainPosition
    posterior: ConditionalPosterior
    comparison: Comparison
    swept: Swept
    cost: float


class ChainDraws(NamedTuple):
    """The kept draws. Each has the leading axis `draw`, or `chain` and `draw`."""

    state: Floats
    r: Floats
    lambda_h: Floats
    nuisance: Floats
    sigma2: Floats
    coef: Floats
    """The weights of the model's orthogonal covariates."""
    watched: Floats
    """The changes `overall`, at each level."""
    shares: Floats
    """How often each slot was in, during the sweeps."""
    log_likelihood: Floats
    log_surrogate: Floats
    accepted: Bools
    left_out: Floats
    """What the basis left out of the kernel."""
    cost: Floats


def run_sweeps(model: BkmrModel, tuning: Tuning, count: int, state: Floats, rng: np.random.Generator) -> Swept:
    """So many sweeps on the surrogate."""
    moves = tuning.schedule.draw(count, rng)
    return Swept(*sweep(tuning.surrogate, model.prior.table, tuning.schedule.proposals, moves, state, rng))


def iterate(model: BkmrModel, tuning: Tuning, chain: ChainPosition, rng: np.random.Generator) -> Iterator[Iteration]:
    """The Markov chain without end. An iteration is the sweeps and their correction, and then any direct moves."""
    state, cost = chain.state, 0.0
    current = ConditionalPosterior(NormalFit(model, model.basis(state), chain.nuisance), rng)

    def tried(basis: Basis, nuisance: float, log_ratio: float) -> tuple[bool, float]:
        """One Metropolis-Hastings step. Returns whether it was accepted, and the log likelihood's gain."""
        nonlocal current, cost
        cost += basis.cost
        try:
            proposed = ConditionalPosterior(NormalFit(model, basis, nuisance), rng)
        except np.linalg.LinAlgError:  # a variance so absurd that rounding swamps what the data say of an intercept
            return False, -inf
        gain = proposed.log_likelihood - current.log_likelihood
        if accepted := gain + log_ratio > -rng.standard_exponential():
            current = proposed
        return accepted, gain

    while True:
        swept = run_sweeps(model, tuning, tuning.sweeps, state, rng)
        basis = model.basis(swept.state)
        cost = tuning.sweeps * tuning.sweep_cost * basis.cost
        accepted, gain = tried(basis, current.fit.nuisance, inf if tuning.weighs else swept.first - swept.last)
        comparison, state = Comparison(state, swept.state, gain, accepted), swept.state if accepted else state
        for _ in range(int(tuning.direct_moves + rng.random())):
            move = tuning.schedule.draw(1, rng)[0]
            proposal, log_ratio = propose(model.prior.table, tuning.schedule.proposals, move, state, rng)
            if log_ratio > -inf and tried(model.basis(proposal), current.fit.nuisance, log_ratio)[0]:
                state = proposal
        for is_walk in (True, False) if model.has_nuisance else ():
            nuisance, log_ratio = _propose_nuisance(model, current.fit.nuisance, tuning.nuisance_guess, is_walk, rng)
            if log_ratio > -inf:
                tried(current.fit.basis, nuisance, log_ratio)
        yield Iteration(ChainPosition(state, current.fit.nuisance), current, comparison, swept, cost)


def sample(
    model: BkmrModel, tuning: Tuning, watched: Floats, count: int, chain: ChainPosition, rng: np.random.Generator
) -> ChainDraws:
    """Continue a chain. Given each state, sigma2, beta and h(watched) - h(watched[:, 0]) are drawn afresh."""
    rows, n_terms, basis = [], len(model.covariates), None
    for (state, nuisance), posterior, comparison, swept, cost in islice(iterate(model, tuning, chain, rng), count):
        if posterior.fit.basis is not basis:
            basis, parameters = posterior.fit.basis, model.prior.parameters(state)
            functions = basis.at(watched)
            changes = functions[:, 1:] - functions[:, :1]
        (weights,), (sigma,) = posterior.draw(1, rng)
        drawn = sigma**2, weights[:n_terms], weights[n_terms:] @ changes
        correction = swept.shares, posterior.log_likelihood, swept.last, comparison.accepted
        rows.append((state, *parameters, nuisance, *drawn, *correction, posterior.fit.basis.left_out, cost))
    return ChainDraws(*map(np.array, zip(*rows, strict=True)))


def _propose_nuisance(
    model: BkmrModel, old: float, guess: tuple[float, float], is_walk: bool, rng: np.random.Generator
) -> tuple[float, float]:
    """A normal step of random length or an independent draw from Student's t, with the log ratio but the likelihood."""
    centre, sd = guess
    if is_walk:
        new, log_ratio = old + NUISANCE_STEP * sd * exp(rng.uniform(-2, 1)) * rng.standard_normal(), 0.0
    else:
        new = centre + sd * rng.standard_t(NUISANCE_DF)
        at_old, at_new = np.log1p(((np.array([old, new]) - centre) / sd) ** 2 / NUISANCE_DF)
        log_ratio = (NUISANCE_DF + 1) / 2 * (at_new - at_old)
    return new, log_ratio + model.nuisance_log_prior(new) - model.nuisance_log_prior(old)
