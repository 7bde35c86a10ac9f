"""Array types, and counting."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]


def tally(draws: Ints, total: int) -> Ints:
    """How often each code below `total` occurs in each row of `draws`."""
    codes = draws + total * np.arange(len(draws))[:, None]
    return np.bincount(codes.ravel(), minlength=len(draws) * total).reshape(len(draws), total)
