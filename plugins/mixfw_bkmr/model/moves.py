"""Metropolis moves on a state.

Each returns a proposal and the log of the ratio of proposal densities, or None where it does not apply.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb, exp, log, log1p
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.model.posterior import Model
from mixfw_bkmr.model.priors import State, logistic_log_density

Proposal = tuple[State, float] | None
Move = Callable[[State, np.random.Generator], Proposal]

SHARE_FROM_PRIOR = 0.2
SCALE_PER_SD, SMALLEST_SCALE = 0.6, 0.02

Rated = tuple[Move, float]

FEWEST_VALUES_FOR_GUESS = 6
# Steps are in units of the spread that warm-up saw.
LAMBDA_STEP, R_STEP, RIDGE_STEP = 2.5, 3, 2.2
LAMBDA_WALK_RATE, LAMBDA_REDRAW_RATE, RIDGE_RATE = 2.0, 0.5, 2.5
# An r is moved at the first rate, plus the second times this power of the share of states that hold it.
R_RATE, R_RATE_IF_IN, R_RATE_POWER = 0.03, 0.6, 6
FLIPS_PER_VARIANCE, LOWEST_FLIP_RATE, HIGHEST_FLIP_RATE = 12, 0.35, 1
# A slot that is in for a lower share of the states than this may join or leave with others.
SETTLED_SHARE = 0.8
FEWEST_TO_RESIZE, RESIZES_PER_SD = 4, 1.5
# The slope of log lambda_h on the log of the model's size is shrunk by this ridge, and kept above this bound.
TREND_RIDGE, STEEPEST_TREND = 0.5, -3
RIDGE_MOST_OUT, FEWEST_STATES_FOR_RIDGE = 0.2, 10
SWAP_PARTNERS, SWAPS_PER_SQUARED_CORRELATION, SWAPS_PER_GROUP = 2, 0.5, 2


@dataclass(frozen=True)
class Guess:
    """A logistic law fitted to a slot's values in warm-up, mixed with the standard one to keep its reach."""

    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fitted_to(cls, values: Sequence[float]) -> Self:
        return cls(float(np.mean(values)), max(SCALE_PER_SD * float(np.std(values)), SMALLEST_SCALE))

    def draw(self, rng: np.random.Generator) -> float:
        x = rng.logistic()
        return x if rng.random() < SHARE_FROM_PRIOR else self.centre + self.scale * x

    def log_density(self, x: float) -> float:
        plain = log(SHARE_FROM_PRIOR) + logistic_log_density(x)
        fitted = log((1 - SHARE_FROM_PRIOR) / self.scale) + logistic_log_density((x - self.centre) / self.scale)
        return max(plain, fitted) + log1p(exp(-abs(plain - fitted)))


def flip(slot: int, guess: Guess, trend: float, state: State, rng: np.random.Generator) -> Proposal:
    return _flipped({slot: guess}, trend, state, rng)


def resize(guesses: Mapping[int, Guess], trend: float, state: State, rng: np.random.Generator) -> Proposal:
    """Add or remove several features at once. Single flips cross a wide range of model sizes only slowly."""
    count, growing = int(rng.integers(2, len(guesses) // 2 + 2)), rng.random() < 0.5
    candidates = [slot for slot in guesses if (state[slot] is None) == growing]
    if count > len(candidates):
        return None
    chosen = rng.permutation(candidates)[:count].tolist()
    proposal, log_ratio = _flipped({slot: guesses[slot] for slot in chosen}, trend, state, rng)
    ways_back = comb(len(guesses) - len(candidates) + count, count)
    return proposal, log_ratio + log(comb(len(candidates), count)) - log(ways_back)


def _flipped(guesses: Mapping[int, Guess], trend: float, state: State, rng: np.random.Generator) -> tuple[State, float]:
    """log lambda moves too, by `trend` for each unit of `log_size`: more features each need less of it."""
    flipped, log_ratio = state, 0.0
    for slot, guess in guesses.items():
        if (old := state[slot]) is None:
            new = guess.draw(rng)
            flipped, log_ratio = with_value(flipped, slot, new), log_ratio - guess.log_density(new)
        else:
            flipped, log_ratio = with_value(flipped, slot, None), log_ratio + guess.log_density(old)
    return with_value(flipped, 0, (state[0] or 0.0) + trend * (log_size(flipped) - log_size(state))), log_ratio


def swap(first: int, second: int, state: State, rng: np.random.Generator) -> Proposal:
    if (state[first] is None) == (state[second] is None):
        return None
    return with_value(with_value(state, first, state[second]), second, state[first]), 0.0


def redraw(slot: int, guess: Guess, state: State, rng: np.random.Generator) -> Proposal:
    if (old := state[slot]) is None:
        return None
    new = guess.draw(rng)
    return with_value(state, slot, new), guess.log_density(old) - guess.log_density(new)


def walk(slot: int, step: float, state: State, rng: np.random.Generator) -> Proposal:
    if (old := state[slot]) is None:
        return None
    return with_value(state, slot, old + step * rng.normal()), 0.0


def slide(direction: Sequence[float], state: State, rng: np.random.Generator) -> Proposal:
    """Along a ridge, such as that where a smoother surface makes up for a larger lambda."""
    step = rng.normal()
    return tuple(x if x is None else x + step * slope for x, slope in zip(state, direction, strict=True)), 0.0


def log_size(state: State) -> float:
    return log(len(state) - state.count(None))


def with_value(state: State, slot: int, value: float | None) -> State:
    return (*state[:slot], value, *state[slot + 1 :])


@dataclass(frozen=True)
class Schedule:
    moves: Sequence[Move]
    shares: Floats
    length: float
    """That of a sweep which tries each uncertain feature once."""

    @classmethod
    def suited_to(cls, model: Model, visited: Sequence[State]) -> Self:
        rated = [*_moves_from_states(model, visited), *_swaps(model)]
        rates = np.array([rate for _, rate in rated])
        return cls([move for move, _ in rated], rates / rates.sum(), rates.sum())


def _moves_from_states(model: Model, visited: Sequence[State]) -> Iterator[Rated]:
    values = [[x for state in visited if (x := state[index]) is not None] for index in range(len(visited[0]))]
    defaults = [0.0, *(slot.typical(model.data.points) for slot in model.prior.slots)]
    guesses = [
        Guess.fitted_to(seen) if len(set(seen)) >= FEWEST_VALUES_FOR_GUESS else Guess(default)
        for seen, default in zip(values, defaults, strict=True)
    ]
    yield partial(walk, 0, LAMBDA_STEP * guesses[0].scale), LAMBDA_WALK_RATE
    yield partial(redraw, 0, guesses[0]), LAMBDA_REDRAW_RATE
    if ridge := _ridge(visited):
        yield partial(slide, ridge), RIDGE_RATE
    trend, uncertain = _trend(visited, values[0]), {}
    for index, slot in enumerate(model.prior.slots, start=1):
        guess, share = guesses[index], len(values[index]) / len(visited)
        staying = R_RATE + R_RATE_IF_IN * share**R_RATE_POWER
        yield partial(redraw, index, guess), staying
        yield partial(walk, index, R_STEP * guess.scale), staying
        if slot.group is not None:
            rate = np.clip(FLIPS_PER_VARIANCE * share * (1 - share), LOWEST_FLIP_RATE, HIGHEST_FLIP_RATE)
            yield partial(flip, index, guess, trend), rate
            if share < SETTLED_SHARE and model.prior.group_sizes[slot.group] == 1:
                uncertain[index] = guess
    if len(uncertain) >= FEWEST_TO_RESIZE:
        spread = float(np.std([state.count(None) for state in visited]))
        yield partial(resize, uncertain, trend), RESIZES_PER_SD * spread


def _trend(visited: Sequence[State], log_lambdas: Sequence[float]) -> float:
    sizes = np.array([log_size(state) for state in visited])
    sizes -= sizes.mean()
    return float(np.clip(sizes @ log_lambdas / (sizes @ sizes + TREND_RIDGE), STEEPEST_TREND, 0))


def _ridge(visited: Sequence[State]) -> list[float]:
    """How the r that are mostly in move with log lambda_h, for one step of it."""
    states = np.array(visited, dtype=float)
    steady = np.isnan(states).mean(axis=0) < RIDGE_MOST_OUT
    if not steady[1:].any() or len(set(visited)) < FEWEST_STATES_FOR_RIDGE:
        return []
    centred = np.zeros(states.shape)
    centred[:, steady] = np.nan_to_num(states[:, steady] - np.nanmean(states[:, steady], axis=0))
    scale = np.sqrt(len(states) * (centred[:, 0] @ centred[:, 0]) + 1e-12)  # lambda_h may never have moved
    return (RIDGE_STEP * centred.T @ centred[:, 0] / scale).tolist()


def _swaps(model: Model) -> Iterator[Rated]:
    for (first, second), rate in _stand_ins(model).items():
        yield partial(swap, first + 1, second + 1), rate


def _stand_ins(model: Model) -> Mapping[tuple[int, int], float]:
    """Pairs of slots that could stand in for each other: those of a group, and each with its closest."""
    slots = model.prior.slots
    optional = [index for index, slot in enumerate(slots) if slot.group is not None]
    if len(optional) < 2:
        return {}
    with np.errstate(invalid="ignore"):
        likeness = np.nan_to_num(np.corrcoef(model.data.points[[slots[index].features[0] for index in optional]])) ** 2
    np.fill_diagonal(likeness, -1)
    rates = {
        (optional[min(one, other)], optional[max(one, other)]): SWAPS_PER_SQUARED_CORRELATION * row[other]
        for one, row in enumerate(likeness)
        for other in np.argsort(-row)[:SWAP_PARTNERS]
        if other != one
    }
    for first, second in combinations(optional, 2):
        if (group := slots[first].group) is not None and group == slots[second].group:
            rates[first, second] = SWAPS_PER_GROUP / model.prior.group_sizes[group]
    return rates
