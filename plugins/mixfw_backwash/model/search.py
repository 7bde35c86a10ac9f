"""The likelihood of MOUTHWASH and the evidence bound of BACKWASH, and the search for their maximum.

Both are functions of the confounding and the variance inflation (Gerard and Stephens, 2020). They are computed in units
of each estimate's standard error. The confounding is a `shift` along orthonormal directions, so that the curvature is
near 1 whatever the features' units.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_backwash.model.prior import best_weights, effect_posterior, first_weights

LEAST_INFLATION = 1e-4
GREATEST_INFLATION = 1e100
"""Only keeps a trial step from overflowing."""
MOST_RESTARTS = 3
SAME_HEIGHT = 1e-6


class ObjectivePoint(NamedTuple):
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
        """The penalised log likelihood, or for BACKWASH the evidence bound."""
        return float(self.log_densities.sum()) + self.penalties

    @property
    def has_least_inflation(self) -> bool:
        """Whether the inflation is on its lower bound."""
        return bool(np.isclose(self.inflation, LEAST_INFLATION))


@dataclass(frozen=True)
class WashObjective:
    """The model b ~ N(effects + A t, xi S), for `estimates` b, `variances` S and an inflation xi.

    A is an orthonormal basis of the `loadings`. The effects are drawn from centred normal distributions with the
    variances `grid` and the weights pi. With g the eigenvalues of A' diag(1 / S) A, the two objectives are

        L    = sum_j log sum_l pi_l N(b_j - (A t)_j; 0, xi S_j + grid_l)
               + sum_l pseudocounts_l log pi_l - inflation_penalty / xi
        ELBO = L - t't / (2 phi²) - sum_i log(1 + phi² g_i / xi) / 2
    """

    estimates: Floats
    variances: Floats
    loadings: Floats
    grid: Floats
    pseudocounts: Floats
    inflation_penalty: float
    random_confounding: bool
    """Whether t has BACKWASH's normal prior, or is a parameter as in MOUTHWASH."""

    @cached_property
    def errors(self) -> Floats:
        """The estimates' standard errors, before inflation."""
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

    def at(self, shift: Floats, inflation: float, start: Floats) -> ObjectivePoint:
        """Evaluate the objective and its slopes. `start` is a guess at the prior's weights."""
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
        penalties = float(self.pseudocounts[penalised] @ np.log(weights[penalised]))
        penalties -= self.inflation_penalty / inflation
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
        return ObjectivePoint(
            shift, inflation, weights, converged, phi, log_densities, penalties, shift_slope, inflation_slope
        )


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


class SearchStart(NamedTuple):
    """Where one climb begins, with a guess at the prior's weights."""

    shift: Floats
    inflation: float
    weights: Floats


def starting_points(objective: WashObjective, count: int, rng: np.random.Generator) -> list[SearchStart]:
    """The first start takes every effect as zero, the second uses a fit without confounding, and the rest scatter."""
    weights = first_weights(objective.grid)
    all_null = objective.shift_of(objective.estimates)
    starts = [SearchStart(all_null, 1, weights)]
    spread = 0.0
    if all_null.size:
        weights = objective.at(np.zeros_like(all_null), 1, weights).weights
        effects = effect_posterior(objective.estimates, objective.variances, objective.grid, weights).mean
        starts.append(SearchStart(objective.shift_of(objective.estimates - effects), 1, weights))
        spread = max(1, np.sqrt(np.mean((starts[0].shift - starts[1].shift) ** 2)))
    for centre in islice(cycle(starts.copy()), count - 2):
        starts.append(SearchStart(rng.normal(centre.shift, spread), rng.lognormal(), centre.weights))
    return starts


@dataclass(frozen=True)
class WashSearch:
    """Maximises the objective over the shift and the log inflation, until no scaled slope exceeds `tol`."""

    objective: WashObjective
    estimate_inflation: bool
    tol: float
    max_iter: int

    def climb(self, start: SearchStart) -> ObjectivePoint:
        """Climb by L-BFGS. Where rounding stalls the line search, restart and measure heights from the new start."""
        inflation = start.inflation if self.estimate_inflation else 1
        point = self.objective.at(start.shift, inflation, start.weights)
        steps_left = self.max_iter
        for _ in range(MOST_RESTARTS):
            if steps_left <= 0 or self._is_flat(point):
                break
            point, steps = self._ascend(point, steps_left)
            steps_left -= steps
        return point

    def has_converged(self, point: ObjectivePoint) -> bool:
        """Whether the point meets the stopping rule, and its prior weights were solved for."""
        return point.weights_converged and self._is_flat(point)

    def highest(self, ends: list[ObjectivePoint]) -> ObjectivePoint:
        """The highest of several climbs' ends. Among ends that differ by rounding alone, one that converged wins."""
        return max(ends, key=lambda point: point.value + SAME_HEIGHT * self.has_converged(point))

    @property
    def _inflation_unit(self) -> float:
        """About the standard error of the log inflation."""
        return np.sqrt(2 / len(self.objective.estimates))

    def _slope(self, point: ObjectivePoint) -> Floats:
        slope = _slope_in_position(_position_of(point.shift), point.shift_slope)
        return np.append(slope, point.log_inflation_slope * self._inflation_unit if self.estimate_inflation else 0)

    def _is_flat(self, point: ObjectivePoint) -> bool:
        slope = self._slope(point)
        if point.has_least_inflation:
            slope[-1] = max(slope[-1], 0)
        return bool(np.abs(slope).max() <= self.tol)

    def _ascend(self, origin: ObjectivePoint, most_steps: int) -> tuple[ObjectivePoint, int]:
        from scipy.optimize import minimize  # slow to import

        first = np.append(_position_of(origin.shift), np.log(origin.inflation) / self._inflation_unit)
        latest, latest_position = origin, first

        def visit(position: Floats) -> ObjectivePoint:
            nonlocal latest, latest_position
            if not np.array_equal(position, latest_position):
                inflation = np.exp(position[-1] * self._inflation_unit)
                latest = self.objective.at(_shift_at(position[:-1]), inflation, latest.weights)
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


# BACKWASH's bound has the tip of a cone at a shift of zero, which is its maximum where nothing is confounded. The
# search runs over u, with shift = u |u| / (1 + |u|): that rounds the tip off, and changes little far from it.


def _shift_at(position: Floats) -> Floats:
    length = np.linalg.norm(position)
    return position * length / (1 + length)


def _position_of(shift: Floats) -> Floats:
    length = np.linalg.norm(shift)
    return shift * (1 + np.sqrt(1 + 4 / length)) / 2 if length else shift


def _slope_in_position(position: Floats, slope: Floats) -> Floats:
    if not (length := np.linalg.norm(position)):
        return np.zeros_like(slope)
    return (length * slope + position * (position @ slope) / (length * (1 + length))) / (1 + length)
