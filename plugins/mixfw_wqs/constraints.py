"""What the scores' slopes may be. Each constraint minimises a stack of quadratics over the slopes that it allows.

A quadratic is the Gram matrix of the scores and then the outcome, with the covariates swept out.
`fits` says which fits of the batch the stack holds, and `current` has their slopes so far.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw_wqs.solver import signed_least_squares, sweep_out

SETTLED = 1e-7
MOST_ALTERNATIONS = 1000


class Constraint(Protocol):
    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        """The slopes (fit, column); NaN where none were found."""

    def cost(self, slopes: Floats, fits: Ints) -> Floats | float:
        """What the penalty adds to the negated log likelihood."""


@dataclass(frozen=True)
class Signed:
    """Each slope has its sign or, for the sign 0, either."""

    signs: Floats
    penalty: Floats

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        return signed_least_squares(grams.copy(), self.signs, self.penalty[fits])

    def cost(self, slopes: Floats, fits: Ints) -> Floats:
        return self.penalty[fits] * np.abs(slopes).sum(axis=1)


@dataclass(frozen=True)
class Modified:
    """The columns come in blocks: the scores times a constant, then times each of a modifier's orthonormal terms.

    All blocks share one set of weights. The first one's slope, that at the modifier's mean, has `sign`. The others'
    are free: were all free, the fit could turn round and learn the weights of the other direction.
    """

    sign: float
    blocks: int
    penalty: Floats

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        size = (grams.shape[1] - 1) // self.blocks
        found = np.full((len(grams), self.blocks, size), np.nan)
        running, penalty, weights = np.arange(len(grams)), self.penalty[fits], np.zeros((len(grams), size))
        # There can be several minima, and IRLS settles only if each of its steps stays by the last one's.
        slopes = current.reshape(found.shape).sum(axis=2)
        slopes[~slopes.any(axis=1), 0] = self.sign
        for _ in range(MOST_ALTERNATIONS):
            profile = shares(slopes, np.linalg.norm(slopes, axis=1))
            by_feature = (profile[:, :, None, None] * np.eye(size)).reshape(len(grams), -1, size)
            amounts = signed_least_squares(restricted(grams, by_feature), np.ones(size), penalty)
            total = amounts.sum(axis=1)
            previous, weights = weights, shares(amounts, total)
            refit = restricted(grams, index_basis(np.repeat(weights[:, None, None], self.blocks, axis=2)))
            # This ridge touches the penalty at the current slopes and lies above it, so the refit descends too.
            refit[:, :-1, :-1] += shares(penalty[:, None], total)[..., None] * np.eye(self.blocks)
            slopes = signed_least_squares(refit, self.sign * np.eye(self.blocks)[0], 0 * penalty)
            going = np.abs(weights - previous).max(axis=1) >= SETTLED
            if penalty.any():
                going |= np.abs(np.linalg.norm(slopes, axis=1) - total) > SETTLED * total
            found[running[~going]] = (slopes[:, :, None] * weights[:, None])[~going]
            if not going.any():
                break
            running, grams, penalty, weights, slopes = (
                array[going] for array in (running, grams, penalty, weights, slopes)
            )
        return found.reshape(len(found), -1)

    def cost(self, slopes: Floats, fits: Ints) -> Floats:
        return self.penalty[fits] * np.linalg.norm(slopes.reshape(len(slopes), self.blocks, -1), axis=1).sum(axis=1)


@dataclass(frozen=True)
class Spanned:
    """The slopes are any combination of fixed indices."""

    basis: Floats
    """(fit, column, index)"""

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        return np.vecdot(self.basis[fits], self.refit(grams, fits)[0][:, None])

    def cost(self, slopes: Floats, fits: Ints) -> float:
        return 0.0

    def refit(self, grams: Floats, fits: Ints) -> tuple[Floats, Floats, Ints]:
        """The indices' slopes, their variances per unit of dispersion, and how many are independent."""
        small = restricted(grams, self.basis[fits])
        rank = sweep_out(small, self.basis.shape[2])
        return small[:, :-1, -1], np.diagonal(small, axis1=1, axis2=2)[:, :-1], rank


class Absent:
    """Every slope is 0: the covariates alone are fitted."""

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        return np.zeros((len(grams), grams.shape[1] - 1))

    def cost(self, slopes: Floats, fits: Ints) -> float:
        return 0.0


def index_basis(weights: Floats) -> Floats:
    """Weights (fit, direction, block, feature) as a basis (fit, block and feature, direction and block)."""
    fits, directions, blocks, size = weights.shape
    return np.einsum("fdbp,bc->fbpdc", weights, np.eye(blocks)).reshape(fits, blocks * size, directions * blocks)


def restricted(grams: Floats, basis: Floats) -> Floats:
    """The Gram matrices of the columns' combinations (fit, column, combination) and the outcome."""
    fits, columns, combinations = basis.shape
    extended = np.zeros((fits, columns + 1, combinations + 1))
    extended[:, :-1, :-1], extended[:, -1, -1] = basis, 1
    return np.ascontiguousarray(extended.mT @ grams @ extended)


def shares(amounts: Floats, total: Floats) -> Floats:
    """Divide along the last axis, and leave zeros where the total is 0."""
    return amounts / np.where(total == 0, np.inf, total)[..., None]
