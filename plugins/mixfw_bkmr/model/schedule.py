"""Where the Metropolis moves aim, and how often a sweep makes each. Any choice leaves the posterior as it is.

A *rate* is the mean number of tries in a sweep.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.sweeps import FLIP, REDRAW, RESIZE, SLIDE, SWAP, WALK, Proposals

SCALE_PER_SD, SMALLEST_SCALE, FEWEST_VALUES = 0.6, 0.03, 6
LAMBDA_WALK_RATE, LAMBDA_REDRAW_RATE, RIDGE_RATE, RIDGE_STEP = 1.0, 0.5, 1.5, 2.2
# An r is moved at the first rate, plus the second times this power of the share of states that hold it.
R_RATE, R_RATE_IF_IN, R_RATE_POWER = 0.05, 0.5, 4
FLIPS_PER_VARIANCE, LOWEST_FLIP_RATE = 12, 0.35
# A slot that is in for a lower share of the states than this may join or leave with others.
SETTLED_SHARE, FEWEST_TO_RESIZE, RESIZES_PER_SD = 0.8, 4, 1.2
# The slope of log lambda_h on the log of the model's size is shrunk by this ridge, and kept above this bound.
TREND_RIDGE, STEEPEST_TREND = 0.5, -3
SWAP_PARTNERS, SWAPS_PER_SQUARED_CORRELATION, SWAPS_PER_GROUP = 2, 0.5, 2
ROWS_FOR_CORRELATIONS = 5000


class Schedule:
    """The moves of a sweep, suited to the states (state, entry) that warm-up has `visited`.

    Attributes:
        proposals: Where the moves aim.
        length: The mean number of moves in a sweep.
    """

    def __init__(self, model: BkmrModel, visited: Floats) -> None:
        self.proposals = _proposals(model, visited)
        *moves, rates = zip(*_moves(model, visited, self.proposals), *_swaps(model), strict=True)
        self._moves, self._rates, self.length = np.array(moves).T.copy(), np.array(rates), float(np.sum(rates))

    def draw(self, sweeps: int, rng: np.random.Generator) -> Ints:
        """(move, 3): the moves of so many sweeps. Each sweep has a choice and an order of its own."""
        counts = (self._rates + rng.random((sweeps, len(self._rates)))).astype(int)
        sweep, move = np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(self._rates))
        return self._moves.take(move[np.argsort(sweep + rng.random(len(move)))], axis=0)


def _proposals(model: BkmrModel, visited: Floats) -> Proposals:
    is_in, log_lambda = ~np.isnan(visited), visited[:, -1]
    wide_centres = np.append(model.gentle_logits, log_lambda.mean())
    centres, scales = wide_centres.copy(), np.ones(len(wide_centres))
    for entry, values in enumerate(visited.T):
        if len(np.unique(seen := values[is_in[:, entry]])) >= FEWEST_VALUES:
            centres[entry], scales[entry] = seen.mean(), max(SCALE_PER_SD * seen.std(), SMALLEST_SCALE)
    log_sizes = np.log(is_in.sum(axis=1))
    log_sizes -= log_sizes.mean()
    trend = float(np.clip(log_sizes @ log_lambda / (log_sizes @ log_sizes + TREND_RIDGE), STEEPEST_TREND, 0))
    is_settled = is_in.mean(axis=0) > SETTLED_SHARE
    centred = np.nan_to_num(visited - centres) * is_settled
    centred[:, -1] -= trend * log_sizes
    ridge = RIDGE_STEP * centred.T @ centred[:, -1] / np.sqrt(len(visited) * np.square(centred[:, -1]).sum() + 1e-9)
    is_alone = (model.prior.table.groups >= 0) & (model.prior.table.log_shares == 0)
    return Proposals(centres, scales, wide_centres, ridge, trend, np.flatnonzero(is_alone & ~is_settled[:-1]))


def _moves(model: BkmrModel, visited: Floats, proposals: Proposals) -> Iterator[tuple[int, int, int, float]]:
    """Each move's kind, its two entries of the state, and its rate."""
    is_in, last = ~np.isnan(visited[:, :-1]), visited.shape[1] - 1
    yield WALK, last, 0, LAMBDA_WALK_RATE
    yield REDRAW, last, 0, LAMBDA_REDRAW_RATE
    if proposals.ridge[:-1].any():
        yield SLIDE, last, 0, RIDGE_RATE
    for index, (slot, share) in enumerate(zip(model.prior.slots, is_in.mean(axis=0), strict=True)):
        for kind in (REDRAW, WALK):
            yield kind, index, 0, R_RATE + R_RATE_IF_IN * share**R_RATE_POWER
        if slot.group is not None:
            yield FLIP, index, 0, np.clip(FLIPS_PER_VARIANCE * share * (1 - share), LOWEST_FLIP_RATE, 1)
    if len(proposals.uncertain) >= FEWEST_TO_RESIZE:
        yield RESIZE, 0, 0, RESIZES_PER_SD * is_in.sum(axis=1).std()


def _swaps(model: BkmrModel) -> list[tuple[int, int, int, float]]:
    """Between slots that could stand in for each other: those of a group, and each with its closest."""
    slots, table = model.prior.slots, model.prior.table
    optional = np.flatnonzero(table.groups >= 0).tolist()
    if len(optional) < 2:
        return []
    points = model.points[
        [slots[index].features[0] for index in optional], :: model.n_rows // ROWS_FOR_CORRELATIONS + 1
    ]
    with np.errstate(invalid="ignore"):
        likeness = np.nan_to_num(np.corrcoef(points)) ** 2
    np.fill_diagonal(likeness, -1)
    rates = {
        (optional[min(one, other)], optional[max(one, other)]): SWAPS_PER_SQUARED_CORRELATION * row[other]
        for one, row in enumerate(likeness)
        for other in np.argsort(-row)[:SWAP_PARTNERS]
        if other != one
    }
    for first, second in combinations(optional, 2):
        if slots[first].group == slots[second].group:
            rates[first, second] = SWAPS_PER_GROUP * np.exp(table.log_shares[first])
    return [(SWAP, *pair, rate) for pair, rate in rates.items()]
