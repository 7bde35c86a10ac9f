"""Covariances that hold under sampling weights, clustering and a wrong variance function."""

import numpy as np
from scipy import sparse

from mixfw.numerics.arrays import Floats, Ints


def group_sums(values: Floats, group: Ints) -> Floats:
    """Sum the rows of a matrix by their group, a code counted from 0."""
    rows = np.arange(len(group) + 1)
    return sparse.csc_array((np.ones(len(group)), group, rows), shape=(group.max() + 1, len(group))) @ values


def sandwich(influence: Floats, cluster: Floats | Ints | None = None, hc1: bool = False) -> Floats:
    """The covariance of estimates, from each row's influence on them (row, estimate).

    `hc1` applies the small-sample factor of Stata and R's sandwich, with one coefficient for each column.
    """
    totals = influence if cluster is None else group_sums(influence, np.unique(cluster, return_inverse=True)[1])
    (rows, columns), clusters = influence.shape, len(totals)
    factor = clusters / (clusters - 1) * (rows - 1) / (rows - columns) if hc1 else 1
    return factor * (totals.T @ totals)
