"""Which moves a sweep makes, and how often, given the states that warm-up has visited.

A rate is the number of tries in a sweep of the usual length. Any rates leave the posterior as it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr import moves
from mixfw_bkmr.model import Model
from mixfw_bkmr.moves import Guess, Move
from mixfw_bkmr.priors import State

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
    yield partial(moves.walk, 0, LAMBDA_STEP * guesses[0].scale), LAMBDA_WALK_RATE
    yield partial(moves.redraw, 0, guesses[0]), LAMBDA_REDRAW_RATE
    if ridge := _ridge(visited):
        yield partial(moves.slide, ridge), RIDGE_RATE
    trend, uncertain = _trend(visited, values[0]), {}
    for index, slot in enumerate(model.prior.slots, start=1):
        guess, share = guesses[index], len(values[index]) / len(visited)
        staying = R_RATE + R_RATE_IF_IN * share**R_RATE_POWER
        yield partial(moves.redraw, index, guess), staying
        yield partial(moves.walk, index, R_STEP * guess.scale), staying
        if slot.group is not None:
            rate = np.clip(FLIPS_PER_VARIANCE * share * (1 - share), LOWEST_FLIP_RATE, HIGHEST_FLIP_RATE)
            yield partial(moves.flip, index, guess, trend), rate
            if share < SETTLED_SHARE and model.prior.group_sizes[slot.group] == 1:
                uncertain[index] = guess
    if len(uncertain) >= FEWEST_TO_RESIZE:
        spread = float(np.std([state.count(None) for state in visited]))
        yield partial(moves.resize, uncertain, trend), RESIZES_PER_SD * spread


def _trend(visited: Sequence[State], log_lambdas: Sequence[float]) -> float:
    sizes = np.array([moves.log_size(state) for state in visited])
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
        yield partial(moves.swap, first + 1, second + 1), rate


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
