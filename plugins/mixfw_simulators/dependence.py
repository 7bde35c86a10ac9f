"""Correlations as a spec states them, and as a Gaussian copula needs them."""

from typing import Annotated

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Floats
from mixfw.plugin import InputError, Options

SMALLEST_EIGENVALUE = 1e-6
SMALLEST_PIVOT = 1e-6
MOST_ASYMMETRY = 1e-12

Coefficient = Annotated[float, Field(ge=-1, le=1)]


class Ar1(Options):
    ar1: Coefficient
    """Columns k apart correlate by this to the power k."""


Dependence = Coefficient | Ar1 | list[list[Coefficient]]


def stated_matrix(stated: Dependence, size: int) -> Floats:
    apart = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    if isinstance(stated, Ar1):
        return stated.ar1**apart
    if not isinstance(stated, list):
        return np.where(apart == 0, 1.0, stated)
    if len(stated) != size or any(len(row) != size for row in stated):
        raise InputError(f"there are {size} columns, so the matrix needs {size} rows of {size} numbers.")
    matrix = np.array(stated, dtype=float)
    if (np.diag(matrix) != 1).any():
        raise InputError("the matrix needs 1 all along its diagonal. State correlations, not covariances.")
    for row, column in np.argwhere(np.abs(matrix - matrix.T) > MOST_ASYMMETRY):
        raise InputError(
            f"the matrix is not symmetric: row {row + 1} has {matrix[row, column]:g} in column {column + 1}, "
            f"and row {column + 1} has {matrix[column, row]:g} in column {row + 1}. Make them equal."
        )
    return matrix


def from_spearman(spearman: Floats) -> Floats:
    return 2 * np.sin(np.pi * spearman / 6)


def to_spearman(correlation: Floats) -> Floats:
    return 6 / np.pi * np.arcsin(correlation / 2)


def root(correlation: Floats) -> Floats | None:
    """The Cholesky factor, or None for a matrix that is not positive definite beyond rounding."""
    try:
        factor = np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        return None
    return factor if np.diag(factor).min() > SMALLEST_PIVOT else None


def repaired(correlation: Floats) -> Floats:
    eigenvalues, vectors = np.linalg.eigh(correlation)
    raised = (vectors * np.maximum(eigenvalues, SMALLEST_EIGENVALUE)) @ vectors.T
    sd = np.sqrt(np.diag(raised))
    return raised / np.outer(sd, sd)
