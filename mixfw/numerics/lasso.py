"""The lasso and the elastic net, by coordinate descent on the Gram matrix.

With the terms and the outcome centred and scaled (sd with divisor N), a fit minimises
RSS / 2N + (penalty / sd(y)) sum_j factor_j (mixing |b_j| + (1 - mixing) b_j² / 2).
So penalties are in the outcome's units, as glmnet's are, and no change of unit changes which terms are kept.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.jit import compiled

GRID_SIZE = 100
SMALLEST_SHARE, SMALLEST_SHARE_WIDE = 1e-4, 1e-2
LEAST_MIXING = 1e-3
"""No finite ridge penalty zeroes a term, so its grid starts where this mixing would."""
ROUNDING = 1e-10
"""Lifts the first penalty, so that rounding lets no term in there."""
TOLERANCE = 1e-12
"""A fit has converged when no step of a sweep changes the fitted values by this share of the outcome's variance."""
MOST_SWEEPS = 100_000
TERMS_PER_WAIT = 20
"""Newton's step costs about a sweep for every so many terms, and waits for as many sweeps."""
SHUFFLE_ABOVE = 40
"""Over many terms that share a factor, sweeps in one order crawl, and shuffled ones do not (Lee and Wright, 2019)."""
TERMS_AT_A_TIME = 500
"""Of a wider design, the Gram matrix holds only the terms that have asked to enter, taken this many at a time."""


@dataclass(frozen=True)
class Path:
    """One fit for each penalty, in the terms' own units."""

    penalties: Floats
    intercept: Floats
    coef: Floats
    """(penalty, term)"""
    scale: Floats
    """Each term's sd, 0 for a constant: `coef * scale` is the standardised coefficient."""
    converged: Bools

    def predict(self, terms: Floats) -> Floats:
        """(row, penalty)"""
        return self.intercept + terms @ self.coef.T


@dataclass(frozen=True)
class ErrorCurve:
    """The cross-validated error at each of a falling sequence of penalties."""

    mean: Floats
    se: Floats

    @classmethod
    def of(cls, errors: Floats, sizes: Floats | Ints) -> Self:
        """From the mean errors (fold, penalty) and the folds' sizes."""
        mean = np.average(errors, axis=0, weights=sizes)
        return cls(mean, np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=sizes) / (len(sizes) - 1)))

    @property
    def minimum(self) -> int:
        """The place of the penalty with the least error."""
        return int(np.argmin(self.mean))

    @property
    def one_se(self) -> int:
        """The place of the largest penalty whose error is within a standard error of the least."""
        return int(np.argmax(self.mean <= (self.mean + self.se)[self.minimum]))


@dataclass(frozen=True)
class CrossValidation:
    """A path, with its held-out error at each penalty."""

    path: Path
    """Fitted to all the rows."""
    error: ErrorCurve
    converged: Bools
    """By penalty: in that fit, and in every fold."""


@dataclass(frozen=True)
class ElasticNet:
    """By default the lasso. A term whose factor is 0 is not penalised; factors are used as given, not rescaled."""

    mixing: float = 1.0
    factors: Floats | None = None
    most_sweeps: int = MOST_SWEEPS

    def grid(self, terms: Floats, outcome: Floats, weights: Floats | None = None, size: int = GRID_SIZE) -> Floats:
        """Penalties equally spaced in logs, falling from the least at which every penalised term is 0."""
        x, y, factors = Scaled.of(terms, weights), Scaled.of(outcome[:, None], weights), self._factors(terms)
        residual = y.values[:, 0] - x.values @ _unpenalised_fit(x.values, y.values[:, 0], factors)
        pull = np.abs(residual @ x.values)[factors > 0] / factors[factors > 0]
        return y.scale[0] * penalty_grid(pull, self.mixing, wide=terms.shape[1] > len(terms), size=size)

    def path(self, terms: Floats, outcome: Floats, penalties: Floats, weights: Floats | None = None) -> Path:
        """Fit at each of the falling penalties, with an intercept. A constant term gets 0."""
        x, y = Scaled.of(terms, weights), Scaled.of(outcome[:, None], weights)
        coef, converged = self._solve(x.values, y.values[:, 0], penalties / y.divisor)
        coef *= y.scale / x.divisor
        return Path(penalties, y.centre - coef @ x.centre, coef, x.scale, converged)

    def cross_validate(
        self, terms: Floats, outcome: Floats, folds: Ints, weights: Floats | None = None
    ) -> CrossValidation:
        """The path on its grid, with its mean squared errors. `folds` labels the rows; each fold is scaled afresh."""
        weights = np.ones(len(outcome)) if weights is None else weights
        whole = self.path(terms, outcome, self.grid(terms, outcome, weights), weights)
        errors, sizes, converged = [], [], whole.converged
        for fold in np.unique(folds):
            held = folds == fold
            fitted = self.path(terms[~held], outcome[~held], whole.penalties, weights[~held])
            sizes.append(weights[held].sum())
            errors.append(weights[held] @ (outcome[held, None] - fitted.predict(terms[held])) ** 2 / sizes[-1])
            converged = converged & fitted.converged
        return CrossValidation(whole, ErrorCurve.of(np.array(errors), np.array(sizes)), converged)

    def _factors(self, terms: Floats) -> Floats:
        return np.ones(terms.shape[1]) if self.factors is None else np.asarray(self.factors, dtype=float)

    def _solve(self, x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, Bools]:
        factors = self._factors(x)
        start = _unpenalised_fit(x, y, factors)
        absolute, squared = self.mixing * factors, (1 - self.mixing) * factors
        coef = np.zeros((len(penalties), len(factors)))
        used = factors == 0
        waiting = np.flatnonzero(~used)
        waiting = waiting[np.argsort(-np.abs(y @ x)[waiting], kind="stable")]
        while True:
            used[waiting[:TERMS_AT_A_TIME]] = True
            part = x[:, used]
            coef[:, used], converged = descend(
                part.T @ part, y @ part, penalties, absolute[used], squared[used], start[used], self.most_sweeps
            )
            if used.all():
                return coef, converged
            pull = np.abs((y - coef[:, used] @ part.T) @ x)
            enters = (pull > penalties[:, None] * absolute) & ~used
            waiting = np.flatnonzero(enters.any(axis=0))
            if not waiting.size:
                return coef, converged
            waiting = waiting[np.argsort(enters.argmax(axis=0)[waiting], kind="stable")]


def penalty_grid(pull: Floats, mixing: float, wide: bool, size: int = GRID_SIZE) -> Floats:
    """`pull` is the size of the objective's slope in each penalised term, where all of them are 0."""
    largest = max(pull.max(initial=0), ROUNDING) / max(mixing, LEAST_MIXING) * (1 + ROUNDING)
    return largest * np.geomspace(1, SMALLEST_SHARE_WIDE if wide else SMALLEST_SHARE, size)


def descend(
    gram: Floats,
    moments: Floats,
    penalties: Floats,
    absolute: Floats,
    squared: Floats,
    start: Floats,
    most_sweeps: int = MOST_SWEEPS,
) -> tuple[Floats, Bools]:
    """Minimise b'Gb / 2 - b'm + penalty sum_j (absolute_j |b_j| + squared_j b_j² / 2) at each penalty in turn.

    Gives the coefficients (penalty, term), and which fits converged. The objective should be of order 1.
    """
    coef, converged = np.empty((len(penalties), len(start))), np.zeros(len(penalties), dtype=bool)
    # Fresh arrays of one type and layout, so that numba compiles once.
    vectors = [np.array(vector, dtype=float) for vector in (moments, penalties, absolute, squared, start)]
    _descend(coef, converged, most_sweeps, np.require(gram, float, ["C", "W"]), *vectors)
    return coef, converged


@compiled
def _descend(
    path: Floats,
    converged: Bools,
    most_sweeps: int,
    gram: Floats,
    pull: Floats,
    penalties: Floats,
    absolute: Floats,
    squared: Floats,
    start: Floats,
) -> None:
    """`pull` arrives as the moments, and is kept equal to m - Gb. `start` is overwritten too."""
    size = len(start)
    order, state = np.arange(size), 1
    for step in range(len(penalties)):
        coef, penalty = path[step], penalties[step]
        for j in range(size):
            coef[j] = before = path[step - 1, j] if step else 0.0
            if step > 1 and before != 0 and penalties[step - 1] != penalties[step - 2]:
                # A lasso path is straight between its knots, so this start is often the answer.
                slope = (before - path[step - 2, j]) / (penalties[step - 1] - penalties[step - 2])
                start[j] = before + slope * (penalty - penalties[step - 1])
            elif step:
                start[j] = before
        for j in range(size):
            _move(gram, pull, coef, j, start[j])
        for sweep in range(1, most_sweeps + 1):
            largest = 0.0
            if size > SHUFFLE_ABOVE:
                state = _shuffle(order, state)
            for place in range(size):
                j = order[place]
                if gram[j, j] > 0:
                    free = pull[j] + gram[j, j] * coef[j]
                    shrunk = max(abs(free) - penalty * absolute[j], 0.0) / (gram[j, j] + penalty * squared[j])
                    best = -shrunk if free < 0 < shrunk else shrunk
                    largest = max(largest, gram[j, j] * (best - coef[j]) * (best - coef[j]))
                    _move(gram, pull, coef, j, best)
            if largest < TOLERANCE:
                converged[step] = True
                break
            if sweep % (1 + size // TERMS_PER_WAIT) == 0:
                _leap(gram, pull, coef, penalty, absolute, squared)


@compiled
def _shuffle(order: Ints, state: int) -> int:
    """Shuffle in place by Lehmer's generator, and give its next state. No seed is needed: the minimum is the same."""
    for place in range(1, len(order)):
        state = state * 48_271 % 2_147_483_647
        other = state % (place + 1)
        order[place], order[other] = order[other], order[place]
    return state


@compiled
def _leap(gram: Floats, pull: Floats, coef: Floats, penalty: float, absolute: Floats, squared: Floats) -> None:
    """Newton's step on the terms that are not 0, as far as their signs hold. Sweeps alone crawl if they correlate."""
    active = np.flatnonzero(coef)
    system, slopes = np.empty((len(active), len(active))), np.empty(len(active))
    for row, j in enumerate(active):
        for column, k in enumerate(active):
            system[row, column] = gram[j, k]
        system[row, row] += penalty * squared[j] + ROUNDING * gram[j, j]  # some terms may repeat others
        slopes[row] = pull[j] - penalty * (np.sign(coef[j]) * absolute[j] + squared[j] * coef[j])
    step, share = np.linalg.solve(system.T, slopes), 1.0
    for row, j in enumerate(active):
        if absolute[j] > 0 and step[row] * coef[j] < 0:
            share = min(share, -coef[j] / step[row])
    for row, j in enumerate(active):
        _move(gram, pull, coef, int(j), coef[j] + share * step[row])


@compiled
def _move(gram: Floats, pull: Floats, coef: Floats, term: int, to: float) -> None:
    change = to - coef[term]
    if change != 0:
        coef[term] = to
        for other in range(len(pull)):
            pull[other] -= change * gram[term, other]


@dataclass(frozen=True)
class Scaled:
    """Centred columns of unit length, each row times the root of its weight. A constant column is all 0."""

    values: Floats
    centre: Floats
    scale: Floats
    divisor: Floats

    @classmethod
    def of(cls, columns: Floats, weights: Floats | None) -> Self:
        """Scale the columns (row, term) by their weighted means and standard deviations."""
        shares = np.full(len(columns), 1 / len(columns)) if weights is None else weights / weights.sum()
        # From one row's values, a constant column's deviations are exactly 0.
        origin = columns[np.argmax(shares)]
        values = np.subtract(columns, origin, dtype=float)
        shift = shares @ values
        values -= shift
        values *= np.sqrt(shares)[:, None]
        scale = np.sqrt(np.einsum("ij,ij->j", values, values))
        divisor = np.where(scale > 0, scale, 1)
        values /= divisor
        return cls(values, origin + shift, scale, divisor)


def _unpenalised_fit(x: Floats, y: Floats, factors: Floats) -> Floats:
    coef = np.zeros(len(factors))
    if (free := factors == 0).any():
        coef[free] = np.linalg.lstsq(x[:, free], y)[0]
    return coef
