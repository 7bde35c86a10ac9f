"""Maximum likelihood for any model that is linear in its designs: the fit, its refits, and its failures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from mixfw.base.errors import FitError
from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED, r_factor
from mixfw.numerics.newton import CONVERGED, Optimum, Surface, held_at_ceiling, maximise
from mixfw.numerics.shared_work import shareable

DIFFERENCE_STEP = 1e-5


class NoMaximum(FitError):
    """Separation, collinearity or no convergence. The message names the terms."""


class Likelihood(ABC):
    """The coefficients are those of each design in turn.

    The optimiser works on `columns`, the designs made orthogonal with unit mean square, so that neither units nor
    correlations slow it. `basis` takes its positions back to coefficients.
    """

    quadratic = False
    absorbed = 0
    """The parameters that it has eliminated, such as the intercepts of matched sets."""

    def __init__(self, designs: Sequence[Floats], terms: Sequence[str] | None) -> None:
        edges = [0, *accumulate(design.shape[1] for design in designs)]
        self.n_rows = len(designs[0])
        self.parts = [slice(*pair) for pair in pairwise(edges)]
        self.terms = terms or [f"coefficient {index + 1}" for index in range(edges[-1])]
        self.ceiling = np.full(edges[-1], np.inf)
        self.basis = np.zeros((edges[-1], edges[-1]))
        self.columns: list[Floats] = []
        for index, (design, part) in enumerate(zip(designs, self.parts, strict=True)):
            if index and design is designs[0]:
                self.basis[part, part] = self.basis[self.parts[0], self.parts[0]]
                self.columns.append(self.columns[0])
            else:
                self.basis[part, part], columns = _whitened(design, tuple(self.terms[part]))
                self.columns.append(columns)

    @abstractmethod
    def start(self) -> Floats:
        """A position to climb from."""

    @abstractmethod
    def surface(self, position: Floats, weights: Floats) -> Surface:
        """At each position (fit, parameter), with its own weights (fit, row)."""

    @abstractmethod
    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        """(row, parameter): each row's share of the gradient at one position."""

    def roots(self, position: Floats, weights: Floats) -> Floats:
        """(row, root, parameter): vectors whose cross-product is each row's share of the information."""
        raise NotImplementedError

    def penalized_surface(self, position: Floats, weights: Floats) -> Surface:
        """With Firth's (1993) penalty, half the log determinant of the information.

        The penalty removes the estimates' bias of order 1 / n, and keeps them finite where terms separate the outcome.
        """
        plain = self.surface(position, weights)
        fits = [self._penalty(*fit) for fit in zip(position, weights, plain.information, strict=True)]
        return Surface(*(own + np.array(added) for own, added in zip(plain, zip(*fits, strict=True), strict=True)))

    def _penalty(self, position: Floats, weights: Floats, information: Floats) -> tuple[float, Floats, Floats]:
        """Its value and its gradient, and a curvature near enough to its own for Newton's method."""
        value, inverse = half_log_determinant(information)
        roots = self.roots(position, weights).reshape(-1, len(position))
        curvature = (np.vecdot(roots @ inverse, roots)[:, None] * roots).T @ roots
        return float(value), self.information_slope(position, weights, inverse) / 2, curvature

    def information_slope(self, position: Floats, weights: Floats, inverse: Floats) -> Floats:
        """The derivative of trace(inverse @ information) in the position, by central differences."""
        steps = DIFFERENCE_STEP * np.eye(len(position))
        each = np.broadcast_to(weights, (len(steps), len(weights)))
        above, below = (self.surface(position + side * steps, each).information for side in (1, -1))
        return np.sum((above - below) * inverse, axis=(1, 2)) / (2 * DIFFERENCE_STEP)

    def fit(self, weights: Floats | None = None, start: Floats | None = None, penalized: bool = False) -> "Maximum":
        """The weights are scaled to mean 1, and `start` holds coefficients. Raises `NoMaximum`."""
        weights = np.ones(self.n_rows) if weights is None else weights / weights.mean()
        (position,), (drift,) = self._maximise(start, [weights[None]], penalized)
        if np.isnan(position).any():
            raise NoMaximum(
                f"the likelihood has no maximum: the estimates for {listing(self._drifting(drift))} diverge or are "
                "not determined. This happens when terms separate the outcome, as a level with no events does. "
                "Merge rare levels, remove those terms, or fit a simpler model."
            )
        return Maximum(self, weights, position, penalized)

    def refit(
        self, start: Floats, weights: Floats, *data: Floats, penalized: bool = False, tolerance: float = CONVERGED
    ) -> Floats:
        """Coefficients (fit, parameter) for each row of `weights`, as they are; NaN where there is no maximum."""
        return self._maximise(start, [weights, *data], penalized, tolerance).position @ self.basis.T

    def _maximise(
        self, start: Floats | None, data: Sequence[Floats], penalized: bool, tolerance: float = CONVERGED
    ) -> Optimum:
        position = self.start() if start is None else np.linalg.solve(self.basis, start)
        positions = np.tile(position, (len(data[0]), 1))
        surface = self.penalized_surface if penalized else self.surface
        return maximise(surface, positions, data, self.ceiling, self.quadratic, tolerance)

    def _drifting(self, drift: Floats) -> list[str]:
        """The terms that move their predictor the most. An intercept answers for the move of its mean."""
        moves = []
        for columns, part in zip(self.columns, self.parts, strict=True):
            design = columns @ np.linalg.inv(self.basis[part, part])
            change, spread = self.basis[part, part] @ drift[part], np.ptp(design, axis=0)
            constant = spread <= ALIASED * np.abs(design[0])
            moves.append(np.abs(np.where(constant, design.mean(axis=0) @ change, change * spread)))
        move = np.concatenate(moves)
        return [term for term, own in zip(self.terms, move, strict=True) if not own < 0.1 * move.max()]


def half_log_determinant(information: Floats) -> tuple[Floats, Floats]:
    """Half the log determinant of each matrix, and its inverse. A matrix with no positive determinant gives NaN."""
    sign, logarithm = np.linalg.slogdet(information)
    is_sound = (sign > 0) & np.isfinite(logarithm)
    inverse = np.linalg.inv(np.where(is_sound[..., None, None], information, np.eye(information.shape[-1])))
    return np.where(is_sound, logarithm / 2, np.nan), inverse


@shareable
def _whitened(design: Floats, terms: Sequence[str]) -> tuple[Floats, Floats]:
    """The matrix that makes the design orthogonal, and the design times it."""
    triangle = r_factor(design)
    own = np.zeros(design.shape[1])
    own[: len(triangle)] = np.abs(np.diagonal(triangle))
    if (aliased := np.flatnonzero(own <= ALIASED**1.5 * np.linalg.norm(triangle, axis=0))).size:
        raise NoMaximum(
            f"in the rows fitted, {listing(np.array(terms)[aliased])} is constant or follows exactly "
            "from the terms before it. Merge rare levels, or remove it."
        )
    basis = np.linalg.inv(triangle * np.sign(np.diagonal(triangle))[:, None]) * np.sqrt(len(design))
    return basis, design @ basis


@dataclass(frozen=True)
class Maximum:
    """A likelihood at its maximum. All but the position is computed when first asked for."""

    model: Likelihood
    weights: Floats
    position: Floats
    penalized: bool = False
    """Whether it is that of the likelihood with Firth's penalty. All else here is of the likelihood itself."""

    @cached_property
    def coef(self) -> Floats:
        """The estimates, in the units of the designs."""
        return self.model.basis @ self.position

    @property
    def df(self) -> float:
        """The degrees of freedom of the t distribution that goes with `covariance`."""
        return self.model.n_rows - self.model.absorbed - len(self.position) if self.model.quadratic else np.inf

    @property
    def inverse_information(self) -> Floats:
        """The inverse of the observed information for `coef`."""
        return self._response @ self.model.basis.T

    @property
    def covariance(self) -> Floats:
        """The inverse of the observed information; for least squares, times the residual variance."""
        return self.inverse_information * (-2 * self._surface.value[0] / self.df if self.model.quadratic else 1)

    @cached_property
    def influence(self) -> Floats:
        """(row, parameter): what each row adds to the coefficients' error, for `sandwich`."""
        return self.model.row_scores(self.position, self.weights) @ self._response.T

    @property
    def log_likelihood(self) -> float:
        """Its height. For least squares, the variance is at its own maximum, RSS / n."""
        value, rows = float(self._surface.value[0]), self.model.n_rows
        return -rows / 2 * (np.log(-4 * np.pi * value / rows) + 1) if self.model.quadratic else value

    @property
    def aic(self) -> float:
        """As in R, the Gaussian variance counts as a parameter."""
        return 2 * (len(self.position) + self.model.quadratic - self.log_likelihood)

    @cached_property
    def _surface(self) -> Surface:
        return self.model.surface(self.position[None], self.weights[None])

    @property
    def _response(self) -> Floats:
        return self.model.basis @ self.position_inverse

    @cached_property
    def position_inverse(self) -> Floats:
        """How the position moves with the gradient. A parameter that stands at its ceiling does not."""
        held = self.position >= self.model.ceiling
        information = held_at_ceiling(self._surface, held[None]).information[0]
        return np.linalg.inv(information) * np.outer(~held, ~held)
