"""The likelihood of MOUTHWASH and the evidence bound of BACKWASH, as functions of the confounding and the inflation.

All is in units of each estimate's standard error. The confounding is a `shift` along orthonormal directions, so the
curvature is near 1 whatever the features' units.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_backwash.model.factors import Factors
from mixfw_backwash.model.prior import Components, best_weights, components, first_weights

LEAST_INFLATION = 1e-4
GREATEST_INFLATION = 1e100
"""Only keeps a trial step from overflowing."""
MOST_RESTARTS = 3
SAME_HEIGHT = 1e-6


class Point(NamedTuple):
    """The objective at one shift and inflation, with the prior's weights and phi at their best."""

    shift: Floats
    inflation: float
    weights: Floats
    weights_converged: bool
    phi: float
    log_densities: Floats
    penalties: float
    shift_slope: Floats
    log_inflation_slope: float

    @property
    def value(self) -> float:
        return float(self.log_densities.sum()) + self.penalties


@dataclass(frozen=True)
class Model:
    """estimates ~ N(effects + loadings z, inflation * variances), with the effects from a mixture on `grid`."""

    estimates: Floats
    variances: Floats
    loadings: Floats
    grid: Floats
    pseudocounts: Floats
    inflation_penalty: float
    random_confounding: bool
    """Whether z has BACKWASH's normal prior, or is a parameter as in MOUTHWASH."""

    @cached_property
    def errors(self) -> Floats:
        return np.sqrt(self.variances)

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        """The shift's directions, and the information that the estimates hold along each."""
        basis = np.linalg.qr(self.loadings).Q
        directions, singular, _ = np.linalg.svd(basis / self.errors[:, None], full_matrices=False)
        return directions, singular**2

    @cached_property
    def _relative_grid(self) -> Floats:
        return self.grid[:, None] / self.variances

    def shift_of(self, values: Floats) -> Floats:
        """The shift that explains most of `values`, by weighted least squares."""
        return (values / self.errors) @ self._whitened[0]

    def confounded(self, shift: Floats) -> Floats:
        """The part of each estimate that is due to the confounders."""
        return self.errors * (self._whitened[0] @ shift)

    def at(self, shift: Floats, inflation: float, start: Floats) -> Point:
        """`start` is a guess at the prior's weights."""
        directions, information = self._whitened
        residuals = self.estimates / self.errors - directions @ shift
        precisions = 1 / (inflation + self._relative_grid)
        densities, log_scales = _scaled_densities(residuals, precisions, int(self.grid.argmax()))
        weights, converged = best_weights(densities, self.pseudocounts, start)

        mixed = weights @ densities
        densities *= precisions
        precision = weights @ densities / mixed
        densities *= precisions
        squared_precision = weights @ densities / mixed
        shift_slope = (precision * residuals) @ directions
        inflation_slope = inflation / 2 * (residuals**2 @ squared_precision - precision.sum())
        inflation_slope += self.inflation_penalty / inflation

        penalised = self.pseudocounts > 0
        penalties = (
            float(self.pseudocounts[penalised] @ np.log(weights[penalised])) - self.inflation_penalty / inflation
        )
        # The last bit of the weights' sum counts once for every feature, which can hide the final steps' gain.
        penalties -= len(mixed) * math.fsum([*weights, -1])
        phi_squared = 0.0
        if self.random_confounding and (size := float(shift**2 @ (1 / information))):
            phi_squared = _best_phi_squared(size, information / inflation)
            ratios = phi_squared * information / inflation
            penalties -= (size / phi_squared + np.log1p(ratios).sum()) / 2
            shift_slope -= shift / information / phi_squared
            inflation_slope += (ratios / (1 + ratios)).sum() / 2
        log_densities = np.log(mixed / self.errors) + log_scales
        phi = math.sqrt(phi_squared)
        return Point(shift, inflation, weights, converged, phi, log_densities, penalties, shift_slope, inflation_slope)


def _scaled_densities(residuals: Floats, precisions: Floats, widest: int) -> tuple[Floats, Floats]:
    """Normal densities (component, feature) with each feature's greatest at 1, and the logarithms of the divisors."""
    halved_squares = residuals**2 / 2
    densities = precisions[widest] - precisions  # against the widest component, which thus never underflows
    densities *= halved_squares
    np.exp(densities, out=densities)
    densities *= np.sqrt(precisions)
    greatest = densities.max(axis=0)
    densities /= greatest
    return densities, np.log(greatest / math.sqrt(2 * math.pi)) - halved_squares * precisions[widest]


def _best_phi_squared(size: float, information: Floats) -> float:
    """The prior variance that suits a confounding of this squared length."""
    from scipy.optimize import brentq  # slow to import

    mean_square = size / len(information)

    def excess(multiple: float) -> float:
        ratios = multiple * mean_square * information
        return multiple * (ratios / (1 + ratios)).sum() - len(information)

    return mean_square * brentq(excess, 0.5, 2 + 2 / math.sqrt(mean_square * information.min()))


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


@dataclass(frozen=True)
class Fit:
    """Over the tested features. `model` and `posterior` are in units of `scale`."""

    factors: Factors
    """With the variances as they were used."""
    prior_df: float
    errors: Floats
    scale: Floats
    model: Model
    point: Point
    converged: bool

    @property
    def adjusted(self) -> Floats:
        return self.model.estimates - self.model.confounded(self.point.shift)

    @property
    def confounding(self) -> Floats:
        """The factors' coordinates along the outcome."""
        return np.linalg.lstsq(self.model.loadings, self.model.confounded(self.point.shift))[0]

    @property
    def confounded_share(self) -> float:
        """The outcome is the first axis of these coordinates, so its R² on the factors is that row's leverage."""
        coordinates = np.vstack([self.confounding, self.factors.scores])
        return float(coordinates[0] @ np.linalg.pinv(coordinates)[:, 0])

    @cached_property
    def posterior(self) -> Components:
        variances = self.point.inflation * self.model.variances
        return components(self.adjusted, variances, self.model.grid, self.point.weights)
