"""Cox's partial likelihood, with Efron's rule for ties. Every sum over a risk set is a cumulative sum."""

from collections.abc import Sequence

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
        self.tied = len(self.times) < len(self.events)

    def over_rows(self, values: Floats) -> Floats:
        """For each risk set, the sum over its rows."""
        everyone = values.take(self.latest_first, axis=0).cumsum(axis=0).take(self.at_risk - 1, axis=0)
        return everyone - self.gone[:, None] * self._tied_sum(values[self.events]) if self.tied else everyone

    def over_sets(self, values: Floats) -> Floats:
        """For each row, the sum over its risk sets."""
        sums = np.cumulative_sum(values, axis=0, include_initial=True).take(self.sets_reached, axis=0)
        if self.tied:
            sums[self.events] -= self._tied_sum(self.gone[:, None] * values)
        return sums

    def tied_mean(self, values: Floats) -> Floats:
        """For each event, the mean of the values over the events at its time."""
        return self._tied_sum(values) / self.ties[self.time_index, None] if self.tied else values

    def _tied_sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.first)[self.time_index]


class Hazards:
    """The partial likelihood at one linear predictor. Its arrays are columns, shifted so that the largest eta is 0."""

    def __init__(self, sets: RiskSets, eta: Floats, weights: Floats) -> None:
        self.sets, self.weights, self.shift = sets, weights[:, None], eta.max()
        self.eta = eta[:, None] - self.shift
        self.risk = self.weights * np.exp(self.eta)
        self.event_weight = sets.tied_mean(self.weights[sets.events])
        self.total = sets.over_rows(self.risk)
        self.steps = self.event_weight / self.total
        self.expected = self.risk * sets.over_sets(self.steps)

    @property
    def value(self) -> float:
        """The log partial likelihood: over the events, the sum of w (eta - log of the risk set's sum of w e^eta)."""
        return float(np.sum((self.weights * self.eta)[self.sets.events] - self.event_weight * np.log(self.total)))

    @property
    def score(self) -> Floats:
        """The derivative in each row's eta."""
        score = -self.expected[:, 0]
        score[self.sets.events] += self.weights[self.sets.events, 0]
        return score

    def information(self, x: Floats) -> Floats:
        """The observed information for the coefficients of x (row, term)."""
        means = self._means(x)
        return (self.expected * x).T @ x - (self.event_weight * means).T @ means

    def row_scores(self, x: Floats) -> Floats:
        """(row, term): the weighted score residuals, which a sandwich needs (Lin and Wei, 1989)."""
        means, events = self._means(x), self.sets.events
        scores = self.risk * self.sets.over_sets(self.steps * means) - self.expected * x
        scores[events] += self.weights[events] * (x[events] - self.sets.tied_mean(means))
        return scores

    def _means(self, x: Floats) -> Floats:
        return self.sets.over_rows(self.risk * x) / self.total


class Cox(Likelihood):
    """The likelihood of the model hazard(t) = baseline(t) exp(design @ coef + offset) (Cox, 1972; Efron, 1977)."""

    def __init__(self, time: Floats, event: Floats, design: Floats, offset: Floats, terms: Sequence[str]) -> None:
        self.centre = design.mean(axis=0)
        super().__init__([design - self.centre], terms)
        self.sets, self.offset = RiskSets(time, event), offset

    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    def surface(self, position: Floats, weights: Floats) -> Surface:
        x = self.columns[0]
        fits = [(each.value, each.score @ x, each.information(x)) for each in map(self._hazards, position, weights)]
        return Surface(*map(np.array, zip(*fits, strict=True)))

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        return self._hazards(position, weights).row_scores(self.columns[0])

    def log_baseline(self, coef: Floats, weights: Floats) -> Floats:
        """The log cumulative hazard at each event time, of a row whose design and offset are 0."""
        hazards = self._hazards(np.linalg.solve(self.basis, coef), weights)
        steps = np.add.reduceat(hazards.steps[:, 0], self.sets.first)
        return np.log(np.cumsum(steps)) - hazards.shift - self.centre @ coef

    def _hazards(self, position: Floats, weights: Floats) -> Hazards:
        return Hazards(self.sets, self.columns[0] @ position + self.offset, weights)
