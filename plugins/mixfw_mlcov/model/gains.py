"""The gains of boosted regression trees, which are all that Boruta reads of them.

The trees are those of XGBoost's method `hist` (Chen and Guestrin, 2016), for squared error with an L2 penalty of 1.
A split that parts residuals with the sum G, in n rows, into a left and a right side gains

    G_left² / (n_left + 1) + G_right² / (n_right + 1) - G² / (n + 1),

and a leaf adds the learning rate times G / (n + 1). Boruta grows tens of thousands of small trees, in which XGBoost
spends its time on empty bins. Here each level of a tree is one pass over each column's rows, in sorted order.
"""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled

LEAST_GAIN = 1e-6
NO_SPLIT = -1


def binned(columns: Floats) -> Ints:
    """(row, column): each value's bin, by XGBoost's cuts. A column with up to 256 values has a bin for each."""
    import xgboost  # slow to import

    starts, cuts = xgboost.QuantileDMatrix(columns, nthread=1).get_quantile_cut()
    by_column = zip(np.split(cuts, starts[1:-1].astype(int)), columns.astype(np.float32).T, strict=True)
    return np.column_stack([np.searchsorted(own, values, side="right") for own, values in by_column])


@compiled
def add_tree(bins: Ints, order: Ints, residual: Floats, gains: Floats, depth: int, learning_rate: float) -> None:
    """Grow one tree, take its predictions from `residual`, and add its splits' gains to their columns' `gains`.

    `bins` is (column, row), and `order` lists each column's rows from its lowest bin up.
    """
    node = np.zeros(len(residual), np.uint32)
    for level in range(depth):
        total, size = _sums(node, residual, 2**level)
        column, last_on_left, gain = _best_splits(bins, order, residual, node, total, size)
        for divided in np.flatnonzero(column != NO_SPLIT):
            gains[column[divided]] += gain[divided]
        for row, parent in enumerate(node):  # a node without a split passes all its rows to its left child
            goes_right = column[parent] != NO_SPLIT and bins[column[parent], row] > last_on_left[parent]
            node[row] = 2 * parent + goes_right
    total, size = _sums(node, residual, 2**depth)
    residual -= (learning_rate * total / (size + 1))[node]


@compiled
def _sums(node: Ints, residual: Floats, nodes: int) -> tuple[Floats, Ints]:
    """Each node's sum of residuals, and its number of rows."""
    total, size = np.zeros(nodes), np.zeros(nodes, np.uint64)
    for row, own in enumerate(node):
        total[own] += residual[row]
        size[own] += 1
    return total, size


@compiled
def _best_splits(
    bins: Ints, order: Ints, residual: Floats, node: Ints, total: Floats, size: Ints
) -> tuple[Ints, Ints, Floats]:
    """For each node: the column to split on, the highest bin that goes left, and the gain.

    Gains are compared in 32 bits, as XGBoost compares them, so that a tie goes to the first column.
    """
    nodes, unsplit = len(total), total**2 / (size + 1)
    best_column, best_bin = np.full(nodes, NO_SPLIT), np.zeros(nodes, np.int64)
    best = (unsplit + LEAST_GAIN).astype(np.float32)
    inverse = 1 / np.arange(1, len(node) + 2)
    left, on_left, last_bin = np.empty(nodes), np.empty(nodes, np.uint64), np.empty(nodes, bins.dtype)
    for column, own_bins in enumerate(bins):
        left[:], on_left[:], last_bin[:] = 0, 0, own_bins[order[column, -1]]
        for row in order[column]:
            own, its_bin, its_residual = node[row], own_bins[row], residual[row]
            before, count, last = left[own], on_left[own], last_bin[own]
            left[own], on_left[own], last_bin[own] = before + its_residual, count + np.uint64(1), its_bin
            split = np.float32(before**2 * inverse[count] + (total[own] - before) ** 2 * inverse[size[own] - count])
            # One rare branch: a second, on whether a bin ends here, would often be mispredicted.
            if split * np.float32(its_bin > last) > best[own]:
                best[own], best_column[own], best_bin[own] = split, column, last
    return best_column, best_bin, best - unsplit
