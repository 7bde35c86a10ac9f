"""Least squares for features that some rows lack."""

from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints

CELLS_AT_A_TIME = 2**22
NO_INFORMATION = 1e-9
"""The share of a direction's information below which the rows that remain cannot estimate it."""


class FilledFeatures(NamedTuple):
    """Features whose gaps hold their own fitted values, with what each regression knows from the rows present."""

    levels: Floats
    """(row, feature)"""
    covariance: Floats
    """(feature, contrast, contrast): that of the contrasts' estimates, for a noise variance of 1."""
    df: Ints
    """Each feature's residual degrees of freedom."""
    estimable: Bools
    """Whether the rows present determine every contrast, with a degree of freedom to spare."""


def fill_gaps(design: Floats, levels: Floats, contrasts: int) -> FilledFeatures:
    """Put in each gap (NaN) the value fitted from the feature's other rows (Yates, 1933).

    Least squares on the filled table then gives the coefficients and the residuals of the rows present, so one
    decomposition serves all features. The last `contrasts` columns of `design` (row, term) are those of interest.
    """
    (rows, terms), features = design.shape, levels.shape[1]
    basis, triangle = np.linalg.qr(design)
    to_contrasts = np.linalg.inv(triangle)[-contrasts:]
    covariance = np.tile(to_contrasts @ to_contrasts.T, (features, 1, 1))
    df, estimable = np.full(features, rows - terms), np.ones(features, dtype=bool)
    gapped = np.flatnonzero(np.isnan(levels).any(axis=0))
    filled = levels.copy() if gapped.size else levels
    step = max(1, CELLS_AT_A_TIME // design.size)
    for chunk in (gapped[first : first + step] for first in range(0, len(gapped), step)):
        present = ~np.isnan(levels[:, chunk])
        information, directions = np.linalg.eigh((basis.T * present.T[:, None]) @ basis)
        is_known = information > NO_INFORMATION
        inverse = (directions * (is_known / np.maximum(information, NO_INFORMATION))[:, None]) @ directions.mT
        coordinates = np.einsum("fij,jf->if", inverse, basis.T @ np.nan_to_num(levels[:, chunk]))
        filled[:, chunk] = np.where(present, levels[:, chunk], basis @ coordinates)
        covariance[chunk] = to_contrasts @ inverse @ to_contrasts.T
        df[chunk] = present.sum(axis=0) - is_known.sum(axis=1)
        unknown_part = np.sum((to_contrasts @ directions) ** 2 * ~is_known[:, None], axis=(1, 2))
        estimable[chunk] = (df[chunk] > 0) & (unknown_part < NO_INFORMATION * np.sum(to_contrasts**2))
    return FilledFeatures(filled, covariance, df, estimable)
