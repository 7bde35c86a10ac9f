"""Restricted cubic splines (Harrell, 2015): cubic between the knots, and straight beyond the outer ones."""

import numpy as np

from mixfw.numerics.arrays import Floats

KNOT_PERCENTILES = {3: (10, 50, 90), 4: (5, 35, 65, 95), 5: (5, 27.5, 50, 72.5, 95)}
"""Where Harrell places each number of knots."""
ROUNDING = 1e-12
"""Values that differ by no more than this share of their size are equal."""


def knots_of(values: Floats, count: int) -> Floats:
    """The distinct knots, in rising order. Tied values may leave fewer than `count`."""
    return np.unique(np.percentile(values, KNOT_PERCENTILES[count]))


def spline_basis(values: Floats, knots: Floats) -> Floats:
    """(value, term): the values, and then a curved term for each knot but the last two.

    With c_j = max(x - t_j, 0)³ for the knots t_1 to t_k, the term of knot j is
    c_j - c_(k-1) (t_k - t_j) / (t_k - t_(k-1)) + c_k (t_(k-1) - t_j) / (t_k - t_(k-1)), divided by (t_k - t_1)².
    """
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    reach = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    curved = cubes[:, :-2] - cubes[:, -2:-1] * reach + cubes[:, -1:] * (reach - 1)
    return np.column_stack([values, curved / (knots[-1] - knots[0]) ** 2])


def evenly_knotted_basis(values: Floats, count: int) -> Floats:
    """(value, knot): the splines that are 1 at one knot and 0 at the others, for `count` evenly spaced quantiles.

    They span the constant and the `spline_basis`. That basis sets the straight line apart, for a test of
    non-linearity, but is ill-conditioned for many or uneven knots. Tied values may leave fewer knots than `count`.
    """
    from scipy.interpolate import CubicSpline  # slow to import

    knots = np.unique(np.quantile(values, np.linspace(0, 1, count)))
    if np.ptp(knots) <= ROUNDING * np.abs(knots).max():
        return np.ones((len(values), 1))
    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(values)
