"""Array types, and counts and sums by group."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]


def tally(draws: Ints, total: int) -> Ints:
    """How often each code below `total` occurs in each row of `draws`."""
    codes = draws + total * np.arange(len(draws))[:, None]
    return np.bincount(codes.ravel(), minlength=len(draws) * total).reshape(len(draws), total)


def group_sums(values: Floats, group: Ints) -> Floats:
    """Sum the rows of a matrix by their group, a code counted from 0."""
    rows = np.arange(len(group) + 1)
    return sparse.csc_array((np.ones(len(group)), group, rows), shape=(group.max() + 1, len(group))) @ values
