"""What warm-up decides: how fine the surrogate must be, and how long a sweep on it."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.model.data import Response
from mixfw_bkmr.model.likelihood import RankTooHigh, highest_rank, low_rank_cost
from mixfw_bkmr.model.moves import Schedule
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.priors import KernelState
from mixfw_bkmr.model.surrogates import TRUNCATED_RANK, LandmarkSurrogate, Surrogate, TruncatedSurrogate, landmark_cost

LANDMARK_COUNTS = (32, 48, 64, 96, 128, 176, 240, 320, 440)
FIRST_LANDMARK_COUNT = 128
# A surrogate gets more landmarks below the first acceptance, never above the second, and between them if they pay.
LOWEST_ACCEPTANCE, AMPLE_ACCEPTANCE = 0.75, 0.9
MANY_ROWS = 5000
MOST_KERNELS = 20
MOST_TESTED_STATES, MOST_TESTED_WITH_MANY_ROWS = 80, 12
# Warm-up gives up where this share of the states, from the first on, are all out of reach.
HOPELESS_SHARE = 1 / 3
# A kernel that no chain has tried has this weight, which falls by the power below beyond so many rows.
UNTRIED_WEIGHT, UNTRIED_ROWS, UNTRIED_POWER = 0.1, 1000, 1.5

MOST_MOVES = 300
UNCHECKED_SWEEPS = 4
# The interpolation is blind to kernels much rougher than warm-up saw. These sweeps keep them within reach.
TRUNCATED_SHARE = 0.1
POOR_ACCEPTANCE, TRUNCATED_SHARE_IF_POOR = 0.5, 0.5
FEWEST_TRUNCATED_MOVES, TRUNCATED_BUDGETS = 2, 3
ITERATION_COST = 5e5
"""Of all but the likelihoods, in their unit."""


class Sweep(NamedTuple):
    """One kind of sweep: a run of Metropolis moves on a surrogate likelihood."""

    surrogate: Surrogate
    length: float
    """The mean number of moves."""
    share: float
    """Of the iterations."""


class Tuning(NamedTuple):
    """The sampler's settings: the main sweep and any fallback, the moves, and the main surrogate's landmarks."""

    sweeps: Sequence[Sweep]
    schedule: Schedule
    landmark_count: int = 0


class _Trial(NamedTuple):
    size: int
    surrogate: Surrogate
    acceptance: float
    rate: float
    """Proportional to the effective draws per second."""


def initial_tuning(model: BkmrModel, start: KernelState) -> Tuning:
    """The tuning for a chain's first sweeps, before any state but `start` is known."""
    schedule = Schedule(model, [start])
    return Tuning([Sweep(TruncatedSurrogate(), schedule.length, 1)], schedule)


def provisional_tuning(model: BkmrModel, visited: Sequence[KernelState]) -> Tuning:
    """A tuning that needs no exact likelihood, for states that may hold features which all the rows would expel."""
    schedule = Schedule(model, visited)
    kernels = list(_likely_kernels(model, _spaced(visited, MOST_KERNELS)))
    surrogate = LandmarkSurrogate(model.data, kernels, min(FIRST_LANDMARK_COUNT, _most_landmarks(model)))
    fixed = surrogate if model.has_latent else surrogate.given(model.data, model.data.response(model.outcome))
    return Tuning([Sweep(fixed, UNCHECKED_SWEEPS * schedule.length, 1)], schedule)


def tune(
    model: BkmrModel, visited: Sequence[KernelState], tried: Sequence[KernelState], response: Response, fewest: int
) -> Tuning:
    """Choose the surrogate and the sweeps' lengths, by comparing surrogates with the exact likelihood.

    `tried` are the ends of sweeps, including the rejected ones, which show where the surrogate was too hopeful. The
    surrogate gets `fewest` landmarks, or as many more as pay for themselves.
    """
    data, fitted = model.data, _spaced(tried, MOST_KERNELS)
    kernels = list(_likely_kernels(model, fitted))
    most_tested = MOST_TESTED_WITH_MANY_ROWS if data.n_rows > MANY_ROWS else MOST_TESTED_STATES
    tested = _spaced([state for state in tried if state not in fitted] or fitted, most_tested)
    parameters, log_likelihoods = [], []
    costs: list[float] = []
    for index, state in enumerate(tested):
        try:
            fit = model.at(state, response)
        except RankTooHigh:
            if not costs and index >= int(HOPELESS_SHARE * len(tested)):
                raise
            continue
        parameters.append(model.prior.parameters(state))
        log_likelihoods.append(fit.log_likelihood)
        costs.append(fit.cost)
        del fit  # a factor can be large
    schedule = Schedule(model, visited)
    budget, length = float(np.mean(costs)) + ITERATION_COST, schedule.length

    def trial(count: int) -> _Trial:
        interpolated = LandmarkSurrogate(data, kernels, count)
        reduced = interpolated.given(data, response)
        error = np.subtract(log_likelihoods, [reduced(*each) for each in parameters])
        acceptance = float(np.exp(np.minimum(error - error[:, None], 0)).mean())
        rate = acceptance / (2 - acceptance) / (budget + length * landmark_cost(count))
        return _Trial(count, interpolated if model.has_latent else reduced, acceptance, rate)

    counts = sorted({min(count, _most_landmarks(model)) for count in LANDMARK_COUNTS if count >= fewest})
    best = trial(counts[0])
    for count in counts[1:]:
        if best.acceptance > AMPLE_ACCEPTANCE:
            break
        if (finer := trial(count)).rate < best.rate and best.acceptance > LOWEST_ACCEPTANCE:
            break
        best = finer
    # A sweep should cost about as much as the correction that follows it, but try each uncertain feature.
    long = max(min(budget / landmark_cost(best.size), MOST_MOVES), length)
    short = np.clip(TRUNCATED_BUDGETS * budget / low_rank_cost(data, TRUNCATED_RANK), FEWEST_TRUNCATED_MOVES, length)
    share = TRUNCATED_SHARE if best.acceptance > POOR_ACCEPTANCE else TRUNCATED_SHARE_IF_POOR
    sweeps = [Sweep(best.surrogate, long, 1 - share), Sweep(TruncatedSurrogate(), short, share)]
    return Tuning(sweeps, schedule, best.size)


def _most_landmarks(model: BkmrModel) -> int:
    n_rows = model.data.n_rows
    return n_rows if n_rows <= MANY_ROWS // 2 else max(highest_rank(n_rows) // 2, 1)


def _spaced(states: Sequence[KernelState], most: int) -> list[KernelState]:
    distinct = list(dict.fromkeys(states))
    return distinct[:: ceil(len(distinct) / most)]


def _likely_kernels(model: BkmrModel, chosen: Sequence[KernelState]) -> Iterator[tuple[Floats, float]]:
    """Those of the states, and for each feature that they all lack, one that adds it."""
    for r, lambda_h in map(model.prior.parameters, chosen):
        yield r, lambda_h**0.5
    for index, slot in enumerate(model.prior.slots):
        if all(state.logits[index] is None for state in chosen):
            grown = chosen[(index + 1) % len(chosen)].with_logit(index, slot.gentle_logit(model.data.points))
            r, lambda_h = model.prior.parameters(grown)
            # With many rows, a greater weight would blur the interpolation of the features that are in.
            yield r, UNTRIED_WEIGHT * min(UNTRIED_ROWS / model.data.n_rows, 1) ** UNTRIED_POWER * lambda_h**0.5
