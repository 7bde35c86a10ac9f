"""The search for the objective's maximum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_backwash.objective import Model, Point
from mixfw_backwash.posterior import components
from mixfw_backwash.prior import first_weights

LEAST_INFLATION = 1e-4
GREATEST_INFLATION = 1e100
"""Only keeps a trial step from overflowing."""
MOST_RESTARTS = 3
SAME_HEIGHT = 1e-6


class Start(NamedTuple):
    shift: Floats
    inflation: float
    weights: Floats


class Summit(NamedTuple):
    point: Point
    converged: bool


def starting_points(model: Model, count: int, rng: np.random.Generator) -> list[Start]:
    """One start takes every effect to be zero, and one takes them from a fit without confounding. The rest scatter."""
    weights = first_weights(model.grid)
    all_null = model.shift_of(model.estimates)
    starts = [Start(all_null, 1, weights)]
    spread = 0.0
    if all_null.size:
        weights = model.at(np.zeros_like(all_null), 1, weights).weights
        effects = components(model.estimates, model.variances, model.grid, weights).mean
        starts.append(Start(model.shift_of(model.estimates - effects), 1, weights))
        spread = max(1, np.sqrt(np.mean((starts[0].shift - starts[1].shift) ** 2)))
    centres = [starts[index % len(starts)] for index in range(count - 2)]
    return starts + [Start(rng.normal(centre.shift, spread), rng.lognormal(), centre.weights) for centre in centres]


def highest(summits: list[Summit]) -> Summit:
    """Among those that differ by rounding alone, the first that converged."""
    return max(summits, key=lambda summit: summit.point.value + SAME_HEIGHT * summit.converged)


@dataclass(frozen=True)
class Search:
    model: Model
    estimate_inflation: bool
    tol: float
    max_iter: int

    def climb(self, start: Start) -> Summit:
        """L-BFGS. Where rounding stalls its line search, it starts afresh, with heights measured from there."""
        inflation = start.inflation if self.estimate_inflation else 1
        point = self.model.at(start.shift, inflation, start.weights)
        steps_left = self.max_iter
        for _ in range(MOST_RESTARTS):
            if steps_left <= 0 or self._is_flat(point):
                break
            point, steps = self._ascend(point, steps_left)
            steps_left -= steps
        return Summit(point, point.weights_converged and self._is_flat(point))

    @property
    def _inflation_unit(self) -> float:
        """About the standard error of the log inflation."""
        return np.sqrt(2 / len(self.model.estimates))

    def _slope(self, point: Point) -> Floats:
        slope = _stretched_slope(_stretched(point.shift), point.shift_slope)
        return np.append(slope, point.log_inflation_slope * self._inflation_unit if self.estimate_inflation else 0)

    def _is_flat(self, point: Point) -> bool:
        slope = self._slope(point)
        if is_on_bound(point.inflation):
            slope[-1] = max(slope[-1], 0)
        return bool(np.abs(slope).max() <= self.tol)

    def _ascend(self, origin: Point, most_steps: int) -> tuple[Point, int]:
        from scipy.optimize import minimize  # slow to import

        first = np.append(_stretched(origin.shift), np.log(origin.inflation) / self._inflation_unit)
        latest, latest_position = origin, first

        def visit(position: Floats) -> Point:
            nonlocal latest, latest_position
            if not np.array_equal(position, latest_position):
                inflation = np.exp(position[-1] * self._inflation_unit)
                latest = self.model.at(_unstretched(position[:-1]), inflation, latest.weights)
                latest_position = position.copy()
            return latest

        def loss(position: Floats) -> tuple[float, Floats]:
            point = visit(position)
            gain = (point.log_densities - origin.log_densities).sum() + (point.penalties - origin.penalties)
            return -gain, -self._slope(point)

        limits = np.log([LEAST_INFLATION, GREATEST_INFLATION]) / self._inflation_unit
        bounds = [(None, None)] * len(origin.shift) + [tuple(limits)]
        options = {"gtol": self.tol, "ftol": 0, "maxiter": most_steps}
        found = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return visit(found.x), found.nit


def is_on_bound(inflation: float) -> bool:
    return bool(np.isclose(inflation, LEAST_INFLATION))


# BACKWASH's bound has the tip of a cone at a shift of zero, which is its maximum where nothing is confounded. The
# search runs over u, with shift = u |u| / (1 + |u|): that rounds the tip off, and changes little far from it.


def _unstretched(position: Floats) -> Floats:
    length = np.linalg.norm(position)
    return position * length / (1 + length)


def _stretched(shift: Floats) -> Floats:
    length = np.linalg.norm(shift)
    return shift * (1 + np.sqrt(1 + 4 / length)) / 2 if length else shift


def _stretched_slope(position: Floats, slope: Floats) -> Floats:
    if not (length := np.linalg.norm(position)):
        return np.zeros_like(slope)
    return (length * slope + position * (position @ slope) / (length * (1 + length))) / (1 + length)
