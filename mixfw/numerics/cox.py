"""Cox's partial likelihood, with Efron's rule for ties. Every sum over a risk set is a cumulative sum."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.matched import within_sets
from mixfw.numerics.newton import Surface

NO_RISK = 1e-12


class _LateEntry(NamedTuple):
    order: Ints
    """The rows, with the latest to enter first."""
    still_out: Ints
    """For each risk set, how many rows have not yet entered."""
    sets_missed: Ints
    """For each row, how many risk sets come no later than its entry."""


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
        self.latest_first = np.argsort(-time, kind="stable")
        self.events = self.latest_first[event[self.latest_first] == 1][::-1]
        self.times, self.first, self.time_index, self.ties = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.at_risk = np.searchsorted(-time[self.latest_first], -time[self.events], side="right")
        self.sets_reached = np.searchsorted(time[self.events], time, side="right")
        self.gone = (np.arange(len(self.events)) - self.first[self.time_index]) / self.ties[self.time_index]
        self.tied = len(self.times) < len(self.events)
        self.matched, self.late = sets, None
        if entry is not None:
            order = np.argsort(-entry, kind="stable")
            still_out = np.searchsorted(-entry[order], -time[self.events], side="right")
            self.late = _LateEntry(order, still_out, np.searchsorted(time[self.events], entry, side="right"))

    def over_rows(self, values: Floats) -> Floats:
        """For each risk set, the sum over its rows."""
        everyone = values.take(self.latest_first, axis=0).cumsum(axis=0).take(self.at_risk - 1, axis=0)
        if late := self.late:
            everyone -= np.cumulative_sum(values[late.order], axis=0, include_initial=True)[late.still_out]
        return everyone - self.gone[:, None] * self._tied_sum(values[self.events]) if self.tied else everyone

    def over_sets(self, values: Floats) -> Floats:
        """For each row, the sum over its risk sets."""
        running = np.cumulative_sum(values, axis=0, include_initial=True)
        sums = running.take(self.sets_reached, axis=0)
        if self.late:
            sums -= running[self.late.sets_missed]
        if self.tied:
            sums[self.events] -= self._tied_sum(self.gone[:, None] * values)
        return sums

    def tied_mean(self, values: Floats) -> Floats:
        """For each event, the mean of the values over the events at its time."""
        return self._tied_sum(values) / self.ties[self.time_index, None] if self.tied else values

    def _tied_sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.first)[self.time_index]


class Hazards:
    """The partial likelihood at one linear predictor. Its arrays are columns, shifted so that the largest eta is 0.

    Without matched sets, `eta` may be (row, fit). `scores`, `means` and `curvature` then have a column for each fit.
    """

    def __init__(self, sets: RiskSets, eta: Floats, weights: Floats) -> None:
        self.sets, self.weights, self.shift = sets, weights[:, None], eta.max(axis=0)
        self.eta = eta.reshape(len(eta), -1) - self.shift
        if sets.matched is not None:  # the sets' sums are differences, so all must be of one size
            highest = np.full(sets.matched.max() + 1, -np.inf)
            np.maximum.at(highest, sets.matched, eta)
            self.eta = (eta - highest[sets.matched])[:, None]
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
        return float(np.sum(self.observed * self.eta[self.sets.events] - self.event_weight * np.log(self.total)))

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
