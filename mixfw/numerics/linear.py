"""Least squares, and the search for columns that repeat one another."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.shared_work import shareable
from mixfw.numerics.wald import Estimate, combine

# A unit column this close to the span of others is taken to lie in it, as in R's lm.
ALIASED = 1e-7
# Where the inverse factor of unit columns has no entry above this, the normal equations keep enough digits.
WELL_CONDITIONED = 1e3


@dataclass(frozen=True)
class LinearFit:
    """The coefficients (X'X)⁻¹X'y, with the covariance (X'X)⁻¹ RSS / df."""

    coef: Floats
    covariance: Floats
    residuals: Floats
    df: int

    def combine(self, weights: Floats) -> Estimate:
        """The linear combinations of the coefficients that lie along the last axis of `weights`."""
        return combine(weights, self.coef, self.covariance, self.df)


def least_squares(design: Floats, outcome: Floats) -> LinearFit:
    """Ordinary least squares on a design of full column rank."""
    basis, triangle = np.linalg.qr(design)
    inverse = np.linalg.inv(triangle)
    coef = inverse @ (basis.T @ outcome)
    residuals = outcome - design @ coef
    df = design.shape[0] - design.shape[1]
    return LinearFit(coef, inverse @ inverse.T * (residuals @ residuals / df), residuals, df)


def r_factor(design: Floats) -> Floats:
    """R of the design's QR decomposition, up to its rows' signs. It is Cholesky's factor where that is as good."""
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        products = design.T @ design
        triangle = np.linalg.cholesky(products, upper=True)
        if (np.abs(np.linalg.inv(triangle / np.sqrt(products.diagonal()))) < WELL_CONDITIONED).all():
            return triangle
    return np.asarray(np.linalg.qr(design, mode="r"))


@shareable
def collinear_columns(columns: Floats) -> Ints:
    """The columns that are constant, or take part in an exact linear relation. Needs more rows than columns."""
    constant = np.ptp(columns, axis=0) == 0
    if constant.any() or not columns.size:
        return np.flatnonzero(constant)
    centred = columns - columns.mean(axis=0)
    triangle = r_factor(centred / np.linalg.norm(centred, axis=0))
    _, singular, directions = np.linalg.svd(triangle, full_matrices=False)
    return np.flatnonzero(np.linalg.norm(directions[singular < ALIASED], axis=0) > 1e-5)


def independent_columns(design: Floats) -> Ints:
    """The columns that add to the span of those before them."""
    triangle = r_factor(design)
    if is_full_rank(triangle):
        return np.arange(len(triangle))
    basis, kept = np.empty((len(triangle), 0)), []
    for index, column in enumerate(triangle.T):
        rest = residualize(basis, residualize(basis, column))  # a second pass removes what rounding left of the first
        if (length := np.linalg.norm(rest)) > ALIASED * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / length])
            kept.append(index)
    return np.array(kept, dtype=np.intp)


@shareable
def orthonormal_basis(design: Floats) -> Floats:
    """Q of the design's QR decomposition."""
    return np.linalg.qr(design).Q


def residualize(basis: Floats, values: Floats) -> Floats:
    """The residuals of a regression on orthonormal columns."""
    return values - basis @ (basis.T @ values)


def is_full_rank(triangle: Floats) -> bool:
    """From a design's R factor: whether each column adds to the span of those before it."""
    rows, columns = triangle.shape
    return rows == columns and bool((abs(triangle.diagonal()) > ALIASED * np.linalg.norm(triangle, axis=0)).all())
