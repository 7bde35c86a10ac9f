"""Cox's partial likelihood, with Efron's rule for ties. Every sum over a risk set is a cumulative sum."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.newton import Surface


class RiskSets:
    """The d events at one time have d risk sets, in which those rows count 1, 1 - 1/d, ..., 1/d.

    Matrices have rows, or risk sets, on their first axis.
    """

    def __init__(self, time: Floats, event: Floats) -> None:
        self.latest_first = np.argsort(-time, kind="stable")
        self.events = self.latest_first[event[self.latest_first] == 1][::-1]
        self.times, self.first, self.time_index, self.ties = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.at_risk = np.searchsorted(-time[self.latest_first], -time[self.events], side="right")
        self.sets_reached = np.searchsorted(time[self.events], time, side="right")
        self.gone = (np.arange(len(self.events)) - self.first[self.time_index]) / self.ties[self.time_index]

    def over_rows(self, values: Floats) -> Floats:
        """For each risk set, the sum over its rows."""
        everyone = np.cumsum(values[self.latest_first], axis=0)[self.at_risk - 1]
        return everyone - self.gone[:, None] * self._tied_sum(values[self.events])

    def over_sets(self, values: Floats) -> Floats:
        """For each row, the sum over its risk sets."""
        sums = np.cumulative_sum(values, axis=0, include_initial=True)[self.sets_reached]
        sums[self.events] -= self._tied_sum(self.gone[:, None] * values)
        return sums

    def tied_mean(self, values: Floats) -> Floats:
        return self._tied_sum(values) / self.ties[self.time_index, None]

    def _tied_sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.first)[self.time_index]


class _State(NamedTuple):
    """Columns. The predictor is shifted so that its largest value is 0."""

    shift: float
    eta: Floats
    risk: Floats
    """Each row's weight times exp(eta)."""
    event_weight: Floats
    total: Floats
    """Each set's sum of `risk`."""

    @property
    def hazard(self) -> Floats:
        return self.event_weight / self.total


class Cox(Likelihood):
    def __init__(self, time: Floats, event: Floats, design: Floats, offset: Floats, terms: Sequence[str]) -> None:
        self.centre = design.mean(axis=0)
        super().__init__([design - self.centre], terms)
        self.sets, self.offset = RiskSets(time, event), offset

    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    def surface(self, position: Floats, weights: Floats) -> Surface:
        return Surface(*map(np.array, zip(*map(self._surface, position, weights), strict=True)))

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        state, x, events = self._state(position, weights), self.columns[0], self.sets.events
        means = self._means(state)
        scores = state.risk * (self.sets.over_sets(state.hazard * means) - x * self.sets.over_sets(state.hazard))
        scores[events] += weights[events, None] * (x[events] - self.sets.tied_mean(means))
        return scores

    def log_baseline(self, coef: Floats, weights: Floats) -> Floats:
        """The log cumulative hazard at each event time, of a row whose design and offset are 0."""
        state = self._state(np.linalg.solve(self.basis, coef), weights)
        steps = np.add.reduceat(state.hazard[:, 0], self.sets.first)
        return np.log(np.cumsum(steps)) - state.shift - self.centre @ coef

    def _surface(self, position: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        state, x, events = self._state(position, weights), self.columns[0], self.sets.events
        expected, means = state.risk * self.sets.over_sets(state.hazard), self._means(state)
        return (
            np.sum(weights[events, None] * state.eta[events] - state.event_weight * np.log(state.total)),
            weights[events] @ x[events] - expected[:, 0] @ x,
            (expected * x).T @ x - (state.event_weight * means).T @ means,
        )

    def _state(self, position: Floats, weights: Floats) -> _State:
        eta = (self.columns[0] @ position + self.offset)[:, None]
        shift = eta.max()
        risk = weights[:, None] * np.exp(eta - shift)
        event_weight = self.sets.tied_mean(weights[self.sets.events, None])
        return _State(shift, eta - shift, risk, event_weight, self.sets.over_rows(risk))

    def _means(self, state: _State) -> Floats:
        return self.sets.over_rows(state.risk * self.columns[0]) / state.total
