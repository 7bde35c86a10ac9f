"""The Metropolis moves on a state, and how often a sweep makes each.

A move returns a proposal and the log of the ratio of proposal densities, or None where it does not apply. A *rate* is
the number of tries in a sweep of the usual length. Any rates leave the posterior as it is.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from math import comb, exp, log, log1p
from typing import NamedTuple, Self

import numpy as np

from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.priors import KernelState, logistic_log_density

Proposal = tuple[KernelState, float] | None
Move = Callable[[KernelState, np.random.Generator], Proposal]

SHARE_FROM_PRIOR = 0.2
SCALE_PER_SD, SMALLEST_SCALE = 0.6, 0.02


FEWEST_VALUES_FOR_GUESS = 6
FEWEST_MOVES = 20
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


class LogisticGuess(NamedTuple):
    """A logistic distribution fitted to one parameter in warm-up, mixed with the standard one to keep its reach."""

    centre: float
    scale: float

    @classmethod
    def fitted_to(cls, values: Sequence[float], default_centre: float) -> Self:
        """From the values that warm-up visited. With too few of them, the standard logistic about `default_centre`."""
        if len(set(values)) < FEWEST_VALUES_FOR_GUESS:
            return cls(default_centre, 1.0)
        return cls(float(np.mean(values)), max(SCALE_PER_SD * float(np.std(values)), SMALLEST_SCALE))

    def draw(self, rng: np.random.Generator) -> float:
        """One value from the mixture."""
        x = rng.logistic()
        return x if rng.random() < SHARE_FROM_PRIOR else self.centre + self.scale * x

    def log_density(self, x: float) -> float:
        """The mixture's log density."""
        plain = log(SHARE_FROM_PRIOR) + logistic_log_density(x)
        fitted = log((1 - SHARE_FROM_PRIOR) / self.scale) + logistic_log_density((x - self.centre) / self.scale)
        return max(plain, fitted) + log1p(exp(-abs(plain - fitted)))


def resize(
    guesses: Mapping[int, LogisticGuess], trend: float, state: KernelState, rng: np.random.Generator
) -> Proposal:
    """Add or remove several features at once. Single flips cross a wide range of model sizes only slowly."""
    count, growing = int(rng.integers(2, len(guesses) // 2 + 2)), rng.random() < 0.5
    candidates = [slot for slot in guesses if (state.logits[slot] is None) == growing]
    if count > len(candidates):
        return None
    chosen = rng.permutation(candidates)[:count].tolist()
    proposal, log_ratio = flip({slot: guesses[slot] for slot in chosen}, trend, state, rng)
    ways_back = comb(len(guesses) - len(candidates) + count, count)
    return proposal, log_ratio + log(comb(len(candidates), count)) - log(ways_back)


def flip(
    guesses: Mapping[int, LogisticGuess], trend: float, state: KernelState, rng: np.random.Generator
) -> tuple[KernelState, float]:
    """Bring in each slot of `guesses` that is out, and take out each that is in.

    log lambda_h moves too, by `trend` for each unit of log(1 + size): more features each need less of it.
    """
    flipped, log_ratio = state, 0.0
    for slot, guess in guesses.items():
        if (old := state.logits[slot]) is None:
            new = guess.draw(rng)
            flipped, log_ratio = flipped.with_logit(slot, new), log_ratio - guess.log_density(new)
        else:
            flipped, log_ratio = flipped.with_logit(slot, None), log_ratio + guess.log_density(old)
    shift = trend * (log(1 + flipped.size) - log(1 + state.size))
    return KernelState(state.log_lambda + shift, flipped.logits), log_ratio


def swap(first: int, second: int, state: KernelState, rng: np.random.Generator) -> Proposal:
    """Where just one of two slots is in, let the other take its place and its logit."""
    if (state.logits[first] is None) == (state.logits[second] is None):
        return None
    return state.with_logit(first, state.logits[second]).with_logit(second, state.logits[first]), 0.0


def redraw(slot: int | None, guess: LogisticGuess, state: KernelState, rng: np.random.Generator) -> Proposal:
    """An independent draw from `guess` for a slot that is in, or for log lambda_h if `slot` is None."""
    if (old := state.log_lambda if slot is None else state.logits[slot]) is None:
        return None
    new = guess.draw(rng)
    proposal = KernelState(new, state.logits) if slot is None else state.with_logit(slot, new)
    return proposal, guess.log_density(old) - guess.log_density(new)


def walk(slot: int | None, step: float, state: KernelState, rng: np.random.Generator) -> Proposal:
    """A normal step of sd `step` for a slot that is in, or for log lambda_h if `slot` is None."""
    if slot is None:
        return KernelState(state.log_lambda + step * rng.normal(), state.logits), 0.0
    if (old := state.logits[slot]) is None:
        return None
    return state.with_logit(slot, old + step * rng.normal()), 0.0


def slide(lambda_slope: float, slopes: Sequence[float], state: KernelState, rng: np.random.Generator) -> Proposal:
    """One normal step of everything along a ridge, as where a smoother surface makes up for a larger lambda_h."""
    step = rng.normal()
    logits = tuple(x if x is None else x + step * slope for x, slope in zip(state.logits, slopes, strict=True))
    return KernelState(state.log_lambda + step * lambda_slope, logits), 0.0


class Schedule:
    """The moves of a sweep, suited to the states that warm-up has `visited`.

    Attributes:
        shares: Each move's share of the tries.
        length: The number of tries in a sweep that tries each uncertain feature once.
    """

    def __init__(self, model: BkmrModel, visited: Sequence[KernelState]) -> None:
        swaps = [(partial(swap, *pair), rate) for pair, rate in _stand_ins(model).items()]
        self.moves, rates = zip(*_moves_from_states(model, visited), *swaps, strict=True)
        self.shares, self.length = np.divide(rates, np.sum(rates)), max(np.sum(rates), FEWEST_MOVES)


def _moves_from_states(model: BkmrModel, visited: Sequence[KernelState]) -> Iterator[tuple[Move, float]]:
    log_lambdas = [state.log_lambda for state in visited]
    guess = LogisticGuess.fitted_to(log_lambdas, 0.0)
    yield partial(walk, None, LAMBDA_STEP * guess.scale), LAMBDA_WALK_RATE
    yield partial(redraw, None, guess), LAMBDA_REDRAW_RATE
    if ridge := _ridge(visited):
        yield partial(slide, ridge[0], ridge[1:]), RIDGE_RATE
    log_sizes = np.array([log(1 + state.size) for state in visited])
    log_sizes -= log_sizes.mean()
    trend = float(np.clip(log_sizes @ log_lambdas / (log_sizes @ log_sizes + TREND_RIDGE), STEEPEST_TREND, 0))
    uncertain = {}
    for index, slot in enumerate(model.prior.slots):
        seen = [logit for state in visited if (logit := state.logits[index]) is not None]
        guess, share = LogisticGuess.fitted_to(seen, slot.gentle_logit(model.data.points)), len(seen) / len(visited)
        staying = R_RATE + R_RATE_IF_IN * share**R_RATE_POWER
        yield partial(redraw, index, guess), staying
        yield partial(walk, index, R_STEP * guess.scale), staying
        if slot.group is not None:
            rate = np.clip(FLIPS_PER_VARIANCE * share * (1 - share), LOWEST_FLIP_RATE, HIGHEST_FLIP_RATE)
            yield partial(flip, {index: guess}, trend), rate
            if share < SETTLED_SHARE and model.prior.group_sizes[slot.group] == 1:
                uncertain[index] = guess
    if len(uncertain) >= FEWEST_TO_RESIZE:
        spread = float(np.std([state.logits.count(None) for state in visited]))
        yield partial(resize, uncertain, trend), RESIZES_PER_SD * spread


def _ridge(visited: Sequence[KernelState]) -> list[float]:
    """One step of log lambda_h, then how far each slot that is mostly in moves with it. Empty without a ridge."""
    states = np.array([(state.log_lambda, *state.logits) for state in visited], dtype=float)
    steady = np.isnan(states).mean(axis=0) < RIDGE_MOST_OUT
    if not steady[1:].any() or len(set(visited)) < FEWEST_STATES_FOR_RIDGE:
        return []
    centred = np.zeros(states.shape)
    centred[:, steady] = np.nan_to_num(states[:, steady] - np.nanmean(states[:, steady], axis=0))
    scale = np.sqrt(len(states) * (centred[:, 0] @ centred[:, 0]) + 1e-12)  # lambda_h may never have moved
    return (RIDGE_STEP * centred.T @ centred[:, 0] / scale).tolist()


def _stand_ins(model: BkmrModel) -> Mapping[tuple[int, int], float]:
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
