"""What warm-up decides: how rough the surrogate may be, and which moves to make how often."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr import moves
from mixfw_bkmr.kernel import surrogate_terms
from mixfw_bkmr.likelihood import EXACT_TOLERANCE, Data, exact, low_rank_cost
from mixfw_bkmr.moves import Guess, Move
from mixfw_bkmr.priors import Prior, State

RANKS = (32, 44, 62, 86, 122, 170, 239, 335)
SURROGATE_TOLERANCE = 1.0
# An error in the log likelihood with this spread lets about five corrections in six pass.
ERROR_SD = 0.35
FEWEST_MOVES, MOST_MOVES = 16, 200
STATES_TO_TRY = 40


@dataclass(frozen=True)
class Surrogate:
    """A cheap likelihood. Its errors cost speed, never correctness."""

    rank: int = 44
    trusted_shortfall: float = np.inf
    """Where its factor leaves more of lambda K than this, each step is corrected at once."""

    def __call__(self, data: Data, r: Floats, lambda_h: float) -> tuple[float, float]:
        """The log likelihood, and the shortfall."""
        data = data.resolving(SURROGATE_TOLERANCE, lambda_h)
        half_log_det, sum_squares, shortfall = surrogate_terms(
            data.points, data.outcome, data.basis, r, lambda_h, SURROGATE_TOLERANCE, self.rank
        )
        return data.log_likelihood(half_log_det, sum_squares), shortfall


@dataclass(frozen=True)
class Tuning:
    surrogate: Surrogate
    schedule: Sequence[tuple[Move, float]]
    """Each move, with the mean number of times that a sweep makes it."""


def tune(data: Data, prior: Prior, visited: Sequence[State]) -> Tuning:
    tried = [prior.parameters(state) for state in visited[:: -(-len(visited) // STATES_TO_TRY)]]
    fits = (exact(data.resolving(EXACT_TOLERANCE, lambda_h), r, lambda_h) for r, lambda_h in tried)
    log_likelihoods, costs = np.array([(fit.log_likelihood, fit.cost) for fit in fits]).T
    surrogate = _choose_surrogate(data, tried, log_likelihoods)
    # A sweep should cost about as much as the correction that follows it.
    affordable = costs.mean() / low_rank_cost(data.resolving(SURROGATE_TOLERANCE, tried[0][1]), surrogate.rank)
    return Tuning(surrogate, choose_moves(data, visited, float(np.clip(affordable, FEWEST_MOVES, MOST_MOVES))))


def _choose_surrogate(data: Data, tried: Sequence[tuple[Floats, float]], log_likelihoods: Floats) -> Surrogate:
    """The lowest rank that follows the exact log likelihood."""
    for rank in RANKS:
        rough, shortfall = np.array([Surrogate(rank)(data, *parameters) for parameters in tried]).T
        error = log_likelihoods - rough
        spread = np.quantile(np.abs(error - np.median(error)), 0.9) / 1.64
        if (spread < ERROR_SD and abs(np.median(error)) < 1) or rank > data.n_rows / 3:
            break
    return Surrogate(rank, max(4 * float(np.quantile(shortfall, 0.85)), 60 * SURROGATE_TOLERANCE))


def choose_moves(data: Data, visited: Sequence[State], length: float = FEWEST_MOVES) -> list[tuple[Move, float]]:
    """Flip the uncertain features, and move the r of those that stay in. A sweep has `length` moves or more."""
    values = [[x for state in visited if (x := state[slot]) is not None] for slot in range(len(visited[0]))]
    guesses = [Guess.fitted_to(seen) if len(set(seen)) >= 6 else Guess() for seen in values]
    sizes = np.array([moves.log_size(state) for state in visited])
    sizes -= sizes.mean()
    trend = float(np.clip(sizes @ values[0] / (sizes @ sizes + 0.5), -3, 0))
    schedule: list[tuple[Move, float]] = [
        (partial(moves.walk, 0, 2.5 * guesses[0].scale), 2.0),
        (partial(moves.redraw, 0, guesses[0]), 0.5),
        (partial(moves.slide, guesses[0].scale), 0.5),
    ]
    uncertain = {slot: guess for slot, guess in enumerate(guesses) if len(values[slot]) < 0.8 * len(visited)}
    spread = float(np.std([state.count(None) for state in visited]))
    for slot, guess in enumerate(guesses[1:], start=1):
        share = len(values[slot]) / len(visited)
        staying = 0.03 + 0.6 * share**4
        schedule += [
            (partial(moves.flip, slot, guess, trend), float(np.clip(12 * share * (1 - share), 0.35, 1))),
            (partial(moves.redraw, slot, guess), staying),
            (partial(moves.walk, slot, 3 * guess.scale), staying),
        ]
    schedule += [(partial(moves.swap, first + 1, second + 1), often) for first, second, often in _partners(data)]
    if len(uncertain) > 3:
        schedule.append((partial(moves.resize, uncertain, trend), 2 * spread))
    scale = max(1, length / sum(often for _, often in schedule))
    return [(move, often * scale) for move, often in schedule]


def _partners(data: Data) -> list[tuple[int, int, float]]:
    """Each feature with the two that correlate most with it, and could so stand in for it."""
    with np.errstate(invalid="ignore"):
        correlation = np.nan_to_num(np.abs(np.atleast_2d(np.corrcoef(data.points))))
    np.fill_diagonal(correlation, 0)
    pairs = {
        tuple(sorted((first, int(second)))) for first, row in enumerate(correlation) for second in np.argsort(-row)[:2]
    }
    return [
        (first, second, 0.5 * correlation[first, second] ** 2) for first, second in sorted(pairs) if first != second
    ]
