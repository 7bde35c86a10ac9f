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
from mixfw_backwash.prior import best_weights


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
