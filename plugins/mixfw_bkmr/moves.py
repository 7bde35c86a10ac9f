"""Metropolis moves on a state.

Each returns a proposal and the log of the ratio of proposal densities, or None where it does not apply.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import comb, exp, log, log1p
from typing import Self

import numpy as np

from mixfw_bkmr.priors import State, logistic_log_density

Proposal = tuple[State, float] | None
Move = Callable[[State, np.random.Generator], Proposal]

SHARE_FROM_PRIOR = 0.2
SCALE_PER_SD, SMALLEST_SCALE = 0.6, 0.02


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
