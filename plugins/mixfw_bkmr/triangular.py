"""LAPACK's Cholesky routines, without the checks that cost more than they do at these sizes.

Only the lower triangle of a root is meaningful.
"""

import numpy as np
from scipy.linalg import blas, lapack

from mixfw.numerics.arrays import Floats


def cholesky(lower: Floats) -> Floats:
    """In place. Only the lower triangle is read."""
    factorise = lapack.spotrf if lower.dtype == np.float32 else lapack.dpotrf
    upper, failed = factorise(lower.T, lower=False, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return upper.T


def solve(root: Floats, columns: Floats, transposed: bool = False, overwrite: bool = False) -> Floats:
    """root^-1 columns, or root'^-1 columns, in the precision of `root`."""
    if not columns.size:
        return np.zeros(columns.shape)
    multiply = blas.strsm if root.dtype == np.float32 else blas.dtrsm
    rows = columns.reshape(len(root), -1).T  # so that a C-ordered array is not copied
    return multiply(1, root.T, rows, side=1, trans_a=transposed, overwrite_b=overwrite).T.reshape(columns.shape)


def inverse(root: Floats) -> Floats:
    return lapack.dtrtri(np.tril(root).T, overwrite_c=True)[0].T


def log_product(values: Floats) -> float:
    return float(np.log(values, dtype=float).sum())
