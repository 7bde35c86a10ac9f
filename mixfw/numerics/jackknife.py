"""The jackknife sandwich (HC3, or CR3 with clusters), and Satterthwaite's degrees of freedom for it.

Leaving out the unit g moves the estimates by about (H - H_g)⁻¹ s_g, where H is the information, and H_g and s_g are
the unit's own information and score. The variance is the sum of the squares of those moves (MacKinnon and White,
1985). Its degrees of freedom are those of the chi-square that has its mean and variance where the model holds (Bell
and McCaffrey, 2002). No matrix of rows by rows is formed. Every array may have axes of separate fits in front.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from mixfw.numerics.arrays import Bools, Floats, Ints

FULL_LEVERAGE = 1e-7
"""A unit within this of a leverage of 1 determines some direction alone, and its residuals show no error there."""
SLIGHT_LEVERAGE = 1e-3
"""Below this total leverage, a unit's move is taken to first order. Its relative error is then under 1e-6."""
MANY_DF = 300
"""From here on t is so near the normal distribution that `rough_df` serves."""
LONG_UNIT = 50
"""With so many roots in the mean unit, a matrix product for each unit is the fastest way to sum."""
ROOTS_AT_A_TIME, COLUMNS_AT_A_TIME = 10_000, 32
"""They bound the memory that a large fit needs for a moment."""


class Units:
    """How the roots of the information fall into the units of a design. Any number of fits can share it.

    Args:
        units: Each row's unit, counted from 0 with no number unused.
        weights: Each row's sampling weight. Weights say nothing about a row's variance, so they cost precision.
        each: The roots that each row has.
    """

    def __init__(self, units: Ints, weights: Floats, each: int = 1) -> None:
        self.of_root, self.weights = units.repeat(each), weights.repeat(each)[:, None]
        self.sizes, roots = np.bincount(self.of_root), np.arange(len(self.of_root))
        self.are_roots = np.array_equal(self.of_root, roots)
        self.are_long = len(roots) >= LONG_UNIT * len(self.sizes)

    @cached_property
    def _members(self) -> sparse.csr_array:
        count = len(self.of_root)
        return sparse.csr_array((np.ones(count), (self.of_root, np.arange(count))))

    def roots_by_size(self, chosen: Bools) -> Iterator[Ints]:
        """(unit, root): the places of the chosen units' roots, for some units of one size at a time."""
        for size in np.unique(self.sizes[chosen]):
            starts = self._members.indptr[:-1][chosen & (self.sizes == size)]
            step = max(1, ROOTS_AT_A_TIME // size)
            for first in range(0, len(starts), step):
                yield self._members.indices[starts[first : first + step, None] + np.arange(size)]

    def spread(self, values: Floats) -> Floats:
        """From (..., unit, column) to (..., root, column): each root gets its unit's values."""
        return values if self.are_roots else values.take(self.of_root, axis=-2)

    def sums(self, values: Floats) -> Floats:
        """From (..., root, column) to (..., unit, column)."""
        if self.are_roots:
            return values
        first = np.moveaxis(values, -2, 0)
        return np.moveaxis((self._members @ first.reshape(len(first), -1)).reshape(-1, *first.shape[1:]), 0, -2)

    def products(self, left: Floats, right: Floats) -> Floats:
        """(..., left's column, unit, right's column): each unit's sums of products of two matrices' columns."""
        if not self.are_long:
            return self.sums(left.mT[..., None] * right[..., None, :, :])
        members = np.split(self._members.indices, self._members.indptr[1:-1])
        return np.stack([left.take(own, axis=-2).mT @ right.take(own, axis=-2) for own in members], axis=-2)


class Jackknife:
    """The units' leverages in one fit, or in each of a batch.

    Args:
        roots: (row, root, parameter), whose cross-product is the information.
        inverse: The inverse of the information.
        units: How the roots fall into units.
    """

    def __init__(self, roots: Floats, inverse: Floats, units: Units) -> None:
        *fits, _, _, parameters = roots.shape
        self._units, self._scale = units, square_root(inverse)
        self._whitened = _capped(roots.reshape(*fits, -1, parameters) @ self._scale)
        self._alone = np.zeros((*fits, parameters, parameters))
        """The weighted projection on the directions that one unit alone determines."""
        self._inflated = self._inflate()
        """(I - Q Q')⁻¹ Q for each unit's whitened roots Q."""
        self._known_df: dict[bytes, Floats] = {}
        """By their contrasts. The outcomes that share a jackknife ask for the same ones."""

    def deviations(self, scores: Floats) -> Floats:
        """(unit, parameter): how far the estimates move without each unit, from the units' scores."""
        return self._moves(scores) @ self._scale.mT

    def covariance(self, scores: Floats) -> Floats:
        """The cross-product of the `deviations`, with a variance for each direction that one unit alone determines.

        Such a unit, as the only carrier of a marker is, fits itself exactly. For the information that it gives, it
        is taken to be as noisy as the other units are in their noisiest direction.
        """
        moves = self._moves(scores)
        spread = moves.mT @ moves
        if self._alone.any():
            spread += np.linalg.eigvalsh(spread)[..., -1:, None] * self._alone
        return self._scale @ spread @ self._scale.mT

    def df(self, contrasts: Floats) -> Floats:
        """The degrees of freedom of each linear combination (contrast, parameter)."""
        if (key := contrasts.astype(float).tobytes()) not in self._known_df:
            self._known_df[key] = self._df(contrasts)
        return self._known_df[key].copy()

    def _df(self, contrasts: Floats) -> Floats:
        units, directions = self._units, (contrasts @ self._scale).mT
        if units.are_long and directions.shape[-1] > 1:
            return self._df_of_long_units(directions)
        loadings, shares = self._inflated @ directions, self._whitened @ directions
        shares *= loadings
        shares *= units.weights
        df = rough_df(units.sums(shares).mT)
        few = np.flatnonzero((df < MANY_DF).reshape(-1, df.shape[-1]).any(axis=0))
        for some in few[:, None]:
            exact = exact_df(units, self._whitened, loadings[..., some])
            df[..., some] = np.where(df[..., some] < MANY_DF, exact, df[..., some])
        return df

    def _df_of_long_units(self, directions: Floats) -> Floats:
        """As `df`, from a few small matrices for each unit, so that the rows are read once for all contrasts."""
        u, weighted_u, squares = (np.einsum("...pc,...pgq->...cgq", directions, each) for each in self._unit_products)
        along = directions.mT[..., None, :]
        rough, own = rough_df(np.vecdot(weighted_u, along)), np.vecdot(squares, along)
        return np.where(rough < MANY_DF, _trace_ratio(own, u, weighted_u, self._weighted_information), rough)

    @cached_property
    def _unit_products(self) -> list[Floats]:
        products, weighted = self._units.products, self._units.weights * self._inflated
        return [
            products(self._inflated, self._whitened),
            products(weighted, self._whitened),
            products(weighted, self._inflated),
        ]

    @cached_property
    def _weighted_information(self) -> Floats:
        return self._whitened.mT @ (self._units.weights * self._whitened)

    def inflate_column(self, columns: Floats) -> Floats:
        """(I - Q Q')⁻¹ c in each unit, for further columns c (column, root) of the roots."""
        if self._units.are_roots:
            return columns * self._by_root
        pull = self._units.spread(self._units.sums(self._whitened * columns[..., None]))
        return columns + _row_products(self._inflated, pull)[..., 0]

    @cached_property
    def _by_root(self) -> Floats:
        return inflation(np.vecdot(self._whitened, self._whitened))

    def _moves(self, scores: Floats) -> Floats:
        whitened = scores @ self._scale
        pull = _row_products(self._whitened, self._units.spread(whitened))
        for first in range(0, whitened.shape[-1], COLUMNS_AT_A_TIME):
            some = slice(first, first + COLUMNS_AT_A_TIME)
            whitened[..., some] += self._units.sums(self._inflated[..., some] * pull)
        return whitened

    def _inflate(self) -> Floats:
        units, totals = self._units, self._units.sums(_row_products(self._whitened, self._whitened))
        inflated = self._whitened * units.spread(inflation(totals))  # exact for a unit with one root
        largest = totals.reshape(-1, len(units.sizes)).max(axis=0)
        is_hard = np.where(units.sizes > 1, largest > SLIGHT_LEVERAGE, inflation(largest) == 0)
        for places in units.roots_by_size(is_hard):
            roots = self._whitened.take(places, axis=-2)
            is_short = places.shape[1] < roots.shape[-1]  # (I - Q Q')⁻¹ Q is Q (I - Q'Q)⁻¹, so take the smaller matrix
            leverages, axes = np.linalg.eigh(roots @ roots.mT if is_short else roots.mT @ roots)
            factors = inflation(leverages)[..., None, :]
            inverse = (axes * factors) @ axes.mT
            inflated[..., places, :] = inverse @ roots if is_short else roots @ inverse
            if not factors.all():
                onto = (axes * (factors == 0)) @ axes.mT
                alone = (onto @ roots if is_short else roots @ onto).reshape(*self._alone.shape[:-2], places.size, -1)
                self._alone += alone.mT @ (units.weights[places.ravel()] * alone)
        return inflated


def _row_products(left: Floats, right: Floats) -> Floats:
    """(..., row, 1). For short rows, einsum is several times as fast as vecdot."""
    return np.einsum("...i,...i->...", left, right)[..., None]


def _capped(whitened: Floats) -> Floats:
    """The roots, shrunk wherever they hold more than all the information, so that no leverage exceeds 1.

    They do so where some rows' likelihoods curve upward, as the zeros of a zero-inflated model may.
    """
    totals, axes = np.linalg.eigh(whitened.mT @ whitened)
    if totals.max() < 1 + FULL_LEVERAGE:
        return whitened
    return whitened @ (axes / np.sqrt(np.maximum(totals, 1))[..., None, :] @ axes.mT)


def inflation(leverages: Floats) -> Floats:
    """1 / (1 - leverage), and 0 for a full leverage."""
    return 1 / np.where(1 - leverages > FULL_LEVERAGE, 1 - leverages, np.inf)


def exact_df(units: Units, whitened: Floats, loadings: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for each contrast, given the orthonormal roots `whitened`.

    A unit's move in a contrast is the sum of its `loadings` (root, contrast) times its residuals.
    """
    weighted, information = units.weights * loadings, whitened.mT @ (units.weights * whitened)
    u, weighted_u = np.split(units.products(np.concatenate([loadings, weighted], axis=-1), whitened), 2, axis=-3)
    return _trace_ratio(units.sums(weighted * loadings).mT, u, weighted_u, information)


def _trace_ratio(own: Floats, u: Floats, weighted_u: Floats, information: Floats) -> Floats:
    """tr(M)² / tr(M²), where M = diag(own) - U Z' - Z U' is the covariance of the units' moves."""
    z = weighted_u - u @ information[..., None, :, :] / 2
    shared, across = 2 * np.vecdot(u, z), u.mT @ z
    low_rank = 2 * np.sum((u.mT @ u) * (z.mT @ z) + across * across.mT, axis=(-2, -1))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.fmax(np.sum(own - shared, axis=-1) ** 2 / (np.vecdot(own, own - 2 * shared) + low_rank), 1)


def rough_df(shares: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for a sum of independent squares with these means, along the last axis."""
    squares = np.vecdot(shares, shares)
    return np.divide(shares.sum(axis=-1) ** 2, squares, out=np.full(squares.shape, np.inf), where=squares > 0)


def symmetric_power(matrix: Floats, power: float) -> Floats:
    """Of a symmetric matrix. An eigenvalue that is not positive becomes 0."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * ((values > 0) * np.where(values > 0, values, 1) ** power)[..., None, :]) @ axes.mT


def square_root(matrix: Floats) -> Floats:
    """R such that R R' is the symmetric matrix, less any negative part. The units of its rows cost no accuracy."""
    scale = _spread(matrix)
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
