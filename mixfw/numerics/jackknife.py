"""The jackknife sandwich (HC3, or CR3 with clusters), and Satterthwaite's degrees of freedom for it.

Leaving out the unit g moves the estimates by about (H - H_g)⁻¹ s_g, where H is the information, and H_g and s_g are
the unit's own information and score. The variance is the sum of the squares of those moves (MacKinnon and White,
1985). Its degrees of freedom are those of the chi-square that has its mean and variance where the model holds (Bell
and McCaffrey, 2002). No matrix of rows by rows is formed. Every array may have axes of separate fits in front.
"""

import numpy as np

from mixfw.numerics.arrays import Floats, Ints

FULL_LEVERAGE = 1e-7
"""A unit within this of a leverage of 1 determines some direction alone, and says nothing about its error."""
MANY_DF = 300
"""From here on t is so near the normal distribution that `rough_df` serves."""


class Jackknife:
    """The units' leverages in one fit, or in each of a batch.

    Args:
        roots: (root, parameter), whose cross-product is the information. A row of the data has one or several.
        inverse: The inverse of the information.
        units: Each root's unit, counted from 0 with no number unused.
        weights: Each root's sampling weight. Weights say nothing about a row's variance, so they cost precision.
    """

    def __init__(self, roots: Floats, inverse: Floats, units: Ints, weights: Floats) -> None:
        self._scale = square_root(inverse)
        order, self._sizes = np.argsort(units, kind="stable"), np.bincount(units)
        self._starts, self._weights = self._sizes.cumsum() - self._sizes, weights[order]
        self._is_by_row = len(self._sizes) == len(units)
        self._whitened = (roots if (np.diff(units) >= 0).all() else roots[..., order, :]) @ self._scale
        self._inflated = self._inflate()
        """(I - Q Q')⁻¹ Q for each unit's whitened roots Q."""

    def deviations(self, scores: Floats) -> Floats:
        """(unit, parameter): how far the estimates move without each unit, from the units' scores."""
        whitened = scores @ self._scale
        pull = np.vecdot(self._whitened, whitened if self._is_by_row else whitened.repeat(self._sizes, axis=-2))
        return (whitened + self._sums(self._inflated * pull[..., None])) @ self._scale.mT

    def df(self, contrasts: Floats) -> Floats:
        """The degrees of freedom of each linear combination (contrast, parameter)."""
        directions = (contrasts @ self._scale).mT
        loadings = self._inflated @ directions
        df = rough_df(self._sums(self._weights[:, None] * loadings * (self._whitened @ directions)).mT)
        for contrast in np.flatnonzero((df < MANY_DF).reshape(-1, df.shape[-1]).any(axis=0)):
            exact = self._exact_df(loadings[..., contrast])
            df[..., contrast] = np.where(df[..., contrast] < MANY_DF, exact, df[..., contrast])
        return df

    def _exact_df(self, loadings: Floats) -> Floats:
        """tr(M)² / tr(M²), where M = diag(own) - U Z' - Z U' is the covariance of the units' moves."""
        weights = self._weights[:, None]
        own, terms = self._sums(weights * loadings[..., None] ** 2)[..., 0], loadings[..., None] * self._whitened
        u = self._sums(terms)
        z = self._sums(weights * terms) - u @ (self._whitened.mT @ (weights * self._whitened)) / 2
        shared, across = 2 * np.vecdot(u, z), u.mT @ z
        low_rank = 2 * np.sum((u.mT @ u) * (z.mT @ z) + across * across.mT, axis=(-2, -1))
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.fmax(np.sum(own - shared, axis=-1) ** 2 / (np.vecdot(own, own - 2 * shared) + low_rank), 1)

    def _inflate(self) -> Floats:
        if self._is_by_row:
            return self._whitened * inflation(np.vecdot(self._whitened, self._whitened))[..., None]
        inflated = np.empty_like(self._whitened)
        for size in np.unique(self._sizes):
            rows = self._starts[self._sizes == size, None] + np.arange(size)
            roots = self._whitened[..., rows, :]
            is_short = size < roots.shape[-1]  # (I - Q Q')⁻¹ Q is Q (I - Q'Q)⁻¹, so take the smaller matrix
            leverages, axes = np.linalg.eigh(roots @ roots.mT if is_short else roots.mT @ roots)
            inverse = (axes * inflation(leverages)[..., None, :]) @ axes.mT
            inflated[..., rows, :] = inverse @ roots if is_short else roots @ inverse
        return inflated

    def _sums(self, values: Floats) -> Floats:
        return values if self._is_by_row else np.add.reduceat(values, self._starts, axis=-2)


def inflation(leverages: Floats) -> Floats:
    """1 / (1 - leverage), and 0 for a full leverage."""
    return 1 / np.where(1 - leverages > FULL_LEVERAGE, 1 - leverages, np.inf)


def rough_df(shares: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for a sum of independent squares with these means, along the last axis."""
    squares = np.vecdot(shares, shares)
    return np.divide(shares.sum(axis=-1) ** 2, squares, out=np.full(squares.shape, np.inf), where=squares > 0)


def symmetric_power(matrix: Floats, power: float) -> Floats:
    """Of a symmetric matrix. An eigenvalue that is not positive becomes 0."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * ((values > 0) * np.where(values > 0, values, 1) ** power)[..., None, :]) @ axes.mT


def square_root(matrix: Floats, scale: Floats | None = None) -> Floats:
    """R such that R R' is the symmetric matrix, less any negative part. The units of its rows cost no accuracy.

    `scale` is the size of each row's units. Default: the root of its diagonal entry.
    """
    scale = _spread(matrix) if scale is None else scale
    return scale[..., None] * symmetric_power(matrix / (scale[..., None] * scale[..., None, :]), 0.5)


def _spread(matrix: Floats) -> Floats:
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    return np.sqrt(np.where(diagonal > 0, diagonal, 1))


def at_least(covariance: Floats, floor: Floats) -> Floats:
    """The covariance, raised to `floor` in every direction where it falls below it."""
    units = _spread(floor)[..., None] * _spread(floor)[..., None, :]
    root, inverse_root = symmetric_power(floor / units, 0.5), symmetric_power(floor / units, -0.5)
    shortfall = symmetric_power(inverse_root @ ((floor - covariance) / units) @ inverse_root, 1)
    return covariance + root @ shortfall @ root * units
