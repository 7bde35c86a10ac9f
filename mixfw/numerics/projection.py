"""Regression on columns that a QR decomposition has made orthonormal."""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED


def left_by(basis: Floats, values: Floats) -> Floats:
    """The residuals of a regression on orthonormal columns."""
    return values - basis @ (basis.T @ values)


def is_full_rank(triangle: Floats) -> bool:
    """From a design's R factor: whether each column adds to the span of those before it."""
    rows, columns = triangle.shape
    return rows == columns and bool((abs(triangle.diagonal()) > ALIASED * np.linalg.norm(triangle, axis=0)).all())
