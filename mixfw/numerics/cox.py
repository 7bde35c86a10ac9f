"""Cox's partial likelihood, with Efron's rule for ties. Every sum over a risk set is a cumulative sum."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.matched import within_sets
from mixfw.numerics.newton import Surface

NO_RISK = 1e-12


class RiskSets:
    """The d events at one time have d risk sets, in which those rows count 1, 1 - 1/d, ..., 1/d.

    A row is at risk after its `entry`, up to and at its time, and only for the events of its own matched set. Matrices
    have rows, or risk sets, on their first axis.
    """

    def __init__(self, time: Floats, event: Floats, entry: Floats | None = None, sets: Ints | None = None) -> None:
        if sets is not None:  # each set gets a stretch of time to itself
            distinct, ranks = np.unique(
                [time, np.full(len(time), -np.inf) if entry is None else entry], return_inverse=True
            )
            time, entry = ranks.reshape(2, -1) + 1.0 * len(distinct) * sets
        events = np.flatnonzero(event == 1)[::-1]
        self.events = events[np.argsort(time[events], kind="stable")]
        self.times, self.first, self.time_index, self.ties = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.gone = (np.arange(len(events)) - self.first[self.time_index]) / self.ties[self.time_index]
        self.matched, count, rows = sets, len(self.times), np.arange(len(time))

        # Going back in time, a row joins the running total at its last event time, and leaves it before its entry.
        # The totals stand in the places 1 to `count`, and the sums over each time's own events stand after them.
        own_events = count + 1 + self.time_index
        gather = [(1.0, np.searchsorted(self.times, time, side="right"), rows), (1.0, own_events, self.events)]
        if entry is not None:
            gather.append((-1.0, np.searchsorted(self.times, entry, side="right"), rows))
        each = np.arange(len(events))
        spread: list[tuple[Floats | float, Ints, Ints]] = [
            (1.0, each, 1 + self.time_index),
            (-self.gone, each, own_events),
        ]
        self._gather = _sparse(gather, (2 * count + 1, len(time)))
        self._spread = _sparse(spread, (len(events), 2 * count + 1))
        self._gather_back, self._spread_back = self._gather.T.tocsr(), self._spread.T.tocsr()

    def over_rows(self, values: Floats) -> Floats:
        """For each risk set, the sum over its rows."""
        sums = self._gather @ values
        latest_first = sums[len(self.times) : 0 : -1]
        np.cumsum(latest_first, axis=0, out=latest_first)
        return self._spread @ sums

    def over_sets(self, values: Floats) -> Floats:
        """For each row, the sum over its risk sets. It is the transpose of `over_rows`."""
        sums = self._spread_back @ values
        earliest_first = sums[1 : len(self.times) + 1]
        np.cumsum(earliest_first, axis=0, out=earliest_first)
        return self._gather_back @ sums

    def tied_mean(self, values: Floats) -> Floats:
        """For each event, the mean of the values over the events at its time."""
        if len(self.times) == len(self.events):
            return values
        return (np.add.reduceat(values, self.first) / self.ties[:, None])[self.time_index]


def _sparse(entries: Sequence[tuple[Floats | float, Ints, Ints]], shape: tuple[int, int]) -> sparse.csr_array:
    """The sum of some (values, rows, columns)."""
    values, rows, columns = map(np.concatenate, zip(*(np.broadcast_arrays(*own) for own in entries), strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=shape)


class Hazards:
    """The partial likelihood at one linear predictor. Its arrays are columns, shifted so that the largest eta is 0.

    `eta` may be (row, fit). `values`, `scores`, `means` and `curvature` then have an entry or a column for each fit.
    """

    def __init__(self, sets: RiskSets, eta: Floats, weights: Floats) -> None:
        self.sets, self.weights, self.shift = sets, weights[:, None], eta.max(axis=0)
        self.eta = eta.reshape(len(eta), -1) - self.shift
        if sets.matched is not None:  # the sets' sums are differences, so all must be of one size
            highest = np.full((sets.matched.max() + 1, *eta.shape[1:]), -np.inf)
            np.maximum.at(highest, sets.matched, eta)
            self.eta = (eta - highest[sets.matched]).reshape(len(eta), -1)
        self.risk = self.weights * np.exp(self.eta)
        self.total = sets.over_rows(self.risk)
        self._count_events(self.weights[sets.events])

    def _count_events(self, observed: Floats) -> None:
        self.observed, self.event_weight = observed, self.sets.tied_mean(observed)
        self.steps = self.event_weight / self.total
        self.expected = self.risk * self.sets.over_sets(self.steps)

    def weighted(self, by_event: Floats) -> Self:
        """With each event's term multiplied by a number (event, 1), such as a function of its time."""
        other = copy(self)
        other._count_events(self.observed * by_event)
        return other

    @property
    def value(self) -> float:
        """The log partial likelihood: over the events, the sum of w (eta - log of the risk set's sum of w e^eta)."""
        return self.values.item()

    @property
    def values(self) -> Floats:
        """`value` for each fit."""
        return np.sum(self.observed * self.eta[self.sets.events] - self.event_weight * np.log(self.total), axis=0)

    @property
    def score(self) -> Floats:
        """The derivative in each row's eta."""
        return self.scores[:, 0]

    @property
    def scores(self) -> Floats:
        """`score` as (row, fit)."""
        scores = -self.expected
        scores[self.sets.events] += self.observed
        return scores

    def curvature(self, x: Floats, means: Floats | None = None) -> Floats:
        """The information in the rows' etas, times x. `means` are those of x, if they are at hand."""
        means = self.means(x) if means is None else means
        return self.expected * x - self.risk * self.sets.over_sets(self.steps * means)

    def information(self, x: Floats) -> Floats:
        """The observed information for the coefficients of x (row, term)."""
        means = self.means(x)
        return (self.expected * x).T @ x - (self.event_weight * means).T @ means

    def row_scores(self, x: Floats) -> Floats:
        """(row, term): the weighted score residuals, which a sandwich needs (Lin and Wei, 1989)."""
        means, events = self.means(x), self.sets.events
        scores = -self.curvature(x, means)
        scores[events] += self.observed * (x[events] - self.sets.tied_mean(means))
        return scores

    def roots(self, x: Floats) -> Floats:
        """Each row's distance from the means of its risk sets, weighted by its expected number of events."""
        has_risk = self.expected > NO_RISK
        return has_risk * self.curvature(x) / np.sqrt(np.where(has_risk, self.expected, 1))

    def information_slope(self, x: Floats, inverse: Floats) -> Floats:
        """The risk sets' third central moments of x, summed over two of their indices with `inverse`."""
        means, scaled = self.means(x), x @ inverse
        size = np.vecdot(scaled, x)[:, None]
        across = np.vecdot(scaled, self.risk * self.sets.over_sets(self.steps * means))
        by_set = self.event_weight[:, 0] * (2 * np.vecdot(means @ inverse, means) - self.means(size)[:, 0])
        return ((self.expected * size)[:, 0] - 2 * across) @ x + by_set @ means

    def means(self, x: Floats) -> Floats:
        """The mean of x in each risk set, weighted by the rows' risks."""
        return self.sets.over_rows(self.risk * x) / self.total


class Cox(Likelihood):
    """The likelihood of the model hazard(t) = baseline(t) exp(design @ coef + offset) (Cox, 1972; Efron, 1977)."""

    def __init__(self, sets: RiskSets, design: Floats, offset: Floats, terms: Sequence[str]) -> None:
        self.centre = design.mean(axis=0)
        super().__init__([design - self.centre if sets.matched is None else within_sets(design, sets.matched)], terms)
        self.sets, self.offset = sets, offset

    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    def surface(self, position: Floats, weights: Floats) -> Surface:
        x = self.columns[0]
        fits = [(each.value, each.score @ x, each.information(x)) for each in map(self._hazards, position, weights)]
        return Surface(*map(np.array, zip(*fits, strict=True)))

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        return self._hazards(position, weights).row_scores(self.columns[0])

    def roots(self, position: Floats, weights: Floats) -> Floats:
        return self._hazards(position, weights).roots(self.columns[0])[:, None]

    def information_slope(self, position: Floats, weights: Floats, inverse: Floats) -> Floats:
        return self._hazards(position, weights).information_slope(self.columns[0], inverse)

    def log_baseline(self, coef: Floats, weights: Floats) -> Floats:
        """The log cumulative hazard at each event time, where the design and offset are 0. Not for matched sets."""
        hazards = self._hazards(np.linalg.solve(self.basis, coef), weights)
        steps = np.add.reduceat(hazards.steps[:, 0], self.sets.first)
        return np.log(np.cumsum(steps)) - hazards.shift - self.centre @ coef

    def _hazards(self, position: Floats, weights: Floats) -> Hazards:
        return Hazards(self.sets, self.columns[0] @ position + self.offset, weights)
