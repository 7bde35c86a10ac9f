"""What warm-up decides: how fine the surrogate must be, and which moves to make how often."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr import moves
from mixfw_bkmr.data import Response
from mixfw_bkmr.likelihood import RankTooHigh, highest_rank, low_rank_cost
from mixfw_bkmr.model import Model
from mixfw_bkmr.moves import Guess, Move
from mixfw_bkmr.priors import State
from mixfw_bkmr.surrogates import TRUNCATED_RANK, Interpolated, Surrogate, Truncated, interpolated_cost

LANDMARK_COUNTS = (32, 48, 64, 96, 128, 176, 240, 320, 440)
LOWEST_ACCEPTANCE = 0.75
MANY_ROWS = 5000
FIRST_LANDMARK_COUNT = 128
MOST_KERNELS = 20
FEWEST_MOVES, MOST_MOVES = 20, 300
# The interpolation is blind to kernels much rougher than warm-up saw. These sweeps keep them within reach.
TRUNCATED_SHARE = 0.1
ITERATION_COST = 5e5


@dataclass(frozen=True)
class Sweep:
    surrogate: Surrogate
    length: float
    """The mean number of moves."""
    share: float
    """Of the iterations."""


@dataclass(frozen=True)
class Tuning:
    sweeps: Sequence[Sweep]
    moves: Sequence[Move]
    frequencies: Floats
    """Each move's share of a sweep."""
    landmark_count: int = 0


class _Trial(NamedTuple):
    size: int
    surrogate: Surrogate
    acceptance: float
    rate: float
    """Proportional to the effective draws per second."""


def untuned(model: Model, start: State) -> Tuning:
    schedule, length = _schedule(model, [start])
    return Tuning([Sweep(Truncated(), max(length, FEWEST_MOVES), 1)], *schedule)


def unchecked(model: Model, visited: Sequence[State]) -> Tuning:
    """A guess that needs no exact likelihood: the states may still hold features that all the rows would expel."""
    schedule, length = _schedule(model, visited)
    kernels = list(_likely_kernels(model, _spaced(visited, MOST_KERNELS)))
    surrogate = Interpolated.suited_to(model.data, kernels, min(FIRST_LANDMARK_COUNT, _most_landmarks(model)))
    fixed = surrogate if model.latent else surrogate.given(model.data, model.data.response(model.outcome))
    return Tuning([Sweep(fixed, 4 * max(length, FEWEST_MOVES), 1)], *schedule)


def tune(model: Model, visited: Sequence[State], tried: Sequence[State], response: Response, fewest: int) -> Tuning:
    """`tried` are the ends of sweeps, the rejected ones too: those show where the surrogate was too hopeful.

    The surrogate gets `fewest` landmarks, or as many more as pay for themselves.
    """
    data, fitted = model.data, _spaced(tried, MOST_KERNELS)
    kernels = list(_likely_kernels(model, fitted))
    tested = _spaced([state for state in tried if state not in fitted] or fitted, 12 if data.n_rows > MANY_ROWS else 80)
    parameters, log_likelihoods, costs = zip(*_exact_values(model, tested, response), strict=True)
    schedule, length = _schedule(model, visited)
    budget, length = float(np.mean(costs)) + ITERATION_COST, max(length, FEWEST_MOVES)

    def trial(count: int) -> _Trial:
        interpolated = Interpolated.suited_to(data, kernels, count)
        reduced = interpolated.given(data, response)
        error = np.subtract(log_likelihoods, [reduced(*each) for each in parameters])
        acceptance = float(np.exp(np.minimum(error - error[:, None], 0)).mean())
        rate = acceptance / (2 - acceptance) / (budget + length * interpolated_cost(count))
        return _Trial(count, interpolated if model.latent else reduced, acceptance, rate)

    counts = sorted({min(count, _most_landmarks(model)) for count in LANDMARK_COUNTS if count >= fewest})
    best = trial(counts[0])
    for count in counts[1:]:
        if best.acceptance > 0.9 or ((finer := trial(count)).rate < best.rate and best.acceptance > LOWEST_ACCEPTANCE):
            break
        best = finer
    # A sweep should cost about as much as the correction that follows it, but try each uncertain feature.
    long = max(min(budget / interpolated_cost(best.size), MOST_MOVES), length)
    short = float(np.clip(3 * budget / low_rank_cost(data, TRUNCATED_RANK), 2, length))
    share = TRUNCATED_SHARE if best.acceptance > 0.5 else 0.5
    return Tuning([Sweep(best.surrogate, long, 1 - share), Sweep(Truncated(), short, share)], *schedule, best.size)


def _most_landmarks(model: Model) -> int:
    n_rows = model.data.n_rows
    return n_rows if n_rows <= MANY_ROWS // 2 else max(highest_rank(n_rows) // 2, 1)


def _spaced(states: Sequence[State], most: int) -> list[State]:
    distinct = list(dict.fromkeys(states))
    return distinct[:: -(-len(distinct) // most)]


def _exact_values(
    model: Model, states: Sequence[State], response: Response
) -> list[tuple[tuple[Floats, float], float, float]]:
    """For each state within reach: its parameters, its log likelihood, and what that cost."""
    values = []
    for index, state in enumerate(states):
        with suppress(RankTooHigh):
            fit = model.at(state, response)
            values.append((model.prior.parameters(state), fit.log_likelihood, fit.cost))
            del fit  # a factor can be large
        if not values and index >= len(states) // 3:
            raise RankTooHigh
    return values


def _likely_kernels(model: Model, chosen: Sequence[State]) -> Iterator[tuple[Floats, float]]:
    """Those of the states, and for each feature that they all lack, one that adds it."""
    for r, lambda_h in map(model.prior.parameters, chosen):
        yield r, lambda_h**0.5
    for index, slot in enumerate(model.prior.slots, start=1):
        if all(state[index] is None for state in chosen):
            grown = moves.with_value(chosen[index % len(chosen)], index, slot.typical(model.data.points))
            r, lambda_h = model.prior.parameters(grown)
            # With many rows, a greater weight would blur the interpolation of the features that are in.
            yield r, 0.1 * min(1000 / model.data.n_rows, 1) ** 1.5 * lambda_h**0.5


def _schedule(model: Model, visited: Sequence[State]) -> tuple[tuple[list[Move], Floats], float]:
    """The moves with their shares, and the length of a sweep that tries each uncertain feature once."""
    values = [[x for state in visited if (x := state[index]) is not None] for index in range(len(visited[0]))]
    defaults = [0.0, *(slot.typical(model.data.points) for slot in model.prior.slots)]
    guesses = [
        Guess.fitted_to(seen) if len(set(seen)) >= 6 else Guess(default)
        for seen, default in zip(values, defaults, strict=True)
    ]
    sizes = np.array([moves.log_size(state) for state in visited])
    sizes -= sizes.mean()
    trend = float(np.clip(sizes @ values[0] / (sizes @ sizes + 0.5), -3, 0))
    schedule: list[tuple[Move, float]] = [
        (partial(moves.walk, 0, 2.5 * guesses[0].scale), 2.0),
        (partial(moves.redraw, 0, guesses[0]), 0.5),
    ]
    if ridge := _ridge(visited):
        schedule.append((partial(moves.slide, ridge), 2.5))
    uncertain = {}
    for index, slot in enumerate(model.prior.slots, start=1):
        guess, share = guesses[index], len(values[index]) / len(visited)
        staying = 0.03 + 0.6 * share**6
        schedule += [
            (partial(moves.redraw, index, guess), staying),
            (partial(moves.walk, index, 3 * guess.scale), staying),
        ]
        if slot.group is not None:
            schedule.append((partial(moves.flip, index, guess, trend), np.clip(12 * share * (1 - share), 0.35, 1)))
            if share < 0.8 and model.prior.group_sizes[slot.group] == 1:
                uncertain[index] = guess
    if len(uncertain) > 3:
        spread = np.std([state.count(None) for state in visited])
        schedule.append((partial(moves.resize, uncertain, trend), 1.5 * float(spread)))
    schedule += [
        (partial(moves.swap, first + 1, second + 1), often) for (first, second), often in _swaps(model).items()
    ]
    frequencies = np.array([often for _, often in schedule])
    return ([move for move, _ in schedule], frequencies / frequencies.sum()), frequencies.sum()


def _ridge(visited: Sequence[State]) -> list[float]:
    """How the r that are mostly in move with log lambda_h, for a step of about twice its spread."""
    states = np.array(visited, dtype=float)
    steady = np.isnan(states).mean(axis=0) < 0.2
    if steady.sum() < 2 or len(set(visited)) < 10:
        return []
    centred = np.zeros(states.shape)
    centred[:, steady] = np.nan_to_num(states[:, steady] - np.nanmean(states[:, steady], axis=0))
    return (2.2 * centred.T @ centred[:, 0] / np.sqrt(len(states) * (centred[:, 0] @ centred[:, 0]) + 1e-12)).tolist()


def _swaps(model: Model) -> dict[tuple[int, int], float]:
    """Pairs of slots that could stand in for each other: those of a group, and each with its two closest."""
    slots = model.prior.slots
    optional = [index for index, slot in enumerate(slots) if slot.group is not None]
    if len(optional) < 2:
        return {}
    with np.errstate(invalid="ignore"):
        correlation = np.corrcoef(model.data.points[[slots[index].features[0] for index in optional]])
    likeness = np.nan_to_num(correlation) ** 2 - 2 * np.eye(len(optional))
    swaps = {
        (optional[min(one, other)], optional[max(one, other)]): 0.5 * row[other]
        for one, row in enumerate(likeness)
        for other in np.argsort(-row)[:2]
        if other != one
    }
    for first, second in combinations(optional, 2):
        if (group := slots[first].group) is not None and group == slots[second].group:
            swaps[first, second] = 2 / model.prior.group_sizes[group]
    return swaps
