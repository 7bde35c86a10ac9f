"""Folds for cross-validation."""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints


def dealt(count: int, folds: int, rng: np.random.Generator, balanced: Floats | None = None) -> Ints:
    """A random fold, from 0, for each of `count` units. The folds' sizes differ by at most 1.

    `balanced` gives each unit a value, such as its outcome, that is to be spread evenly over the folds.
    """
    order = rng.permutation(count)
    if balanced is not None:
        order = order[np.argsort(balanced[order], kind="stable")]
    return np.argsort(order) % folds
