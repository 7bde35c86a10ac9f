"""The rotation of the rows that separates the estimates from the residuals, and the count of hidden factors."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.linear import ALIASED

ROUNDING = 1e-13
PERMUTATIONS = 20
LEVEL = 0.1


class Rotation:
    """An orthonormal basis of the rows: the covariates, then the outcome, then the directions free of both.

    It is the complete Q of a design (row, term) whose last column is the outcome. Q would be rows by rows, and so is
    kept as Householder reflections. `length` is the outcome's length once the covariates are regressed out.
    """

    def __init__(self, design: Floats) -> None:
        (self._reflectors, self._scales), triangle = linalg.qr(design, mode="raw")
        self._sign, self.length = np.sign(triangle[-1, -1]), float(abs(triangle[-1, -1]))

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        """Each column's coordinate along the outcome, and its coordinates that are free of the design."""
        rotated, terms = self._times(columns, "T"), len(self._scales)
        return self._sign * rotated[terms - 1], rotated[terms:]

    def join(self, along: Floats, free: Floats) -> Floats:
        """The inverse of `split`: the columns that have these coordinates, and none along the covariates."""
        nuisance = np.zeros((len(self._scales) - 1, len(along)))
        return self._times(np.vstack([nuisance, self._sign * along, free]), "N")

    def _times(self, columns: Floats, transpose: Literal["N", "T"]) -> Floats:
        if not columns.size:
            return columns
        return linalg.lapack.dormqr("L", transpose, self._reflectors, self._scales, columns, lwork=columns.shape[1])[0]


class RotatedFeatures:
    """The features' `levels` (row, feature), as least-squares estimates and residuals.

    Attributes:
        tested: Whether each feature varies beyond what the design fits. `ols` and `free` cover only the tested ones.
        ols: The outcome's coefficient for each feature.
        free: The residuals (free direction, feature), with one row for each residual degree of freedom.
    """

    def __init__(self, design: Floats, levels: Floats) -> None:
        self.rotation = Rotation(design)
        along, free = self.rotation.split(levels)
        spread, size = np.ptp(levels, axis=0), np.abs(levels).max(axis=0)
        self.tested: Bools = (spread > 0) & (np.abs(free).max(axis=0) > np.maximum(ALIASED * spread, ROUNDING * size))
        self.ols, self.free = along[self.tested] / self.rotation.length, free[:, self.tested]


class FactorCount(NamedTuple):
    """The number of hidden factors, beside each principal component's share of the residual variance."""

    n_factors: int
    shares: Floats
    to_beat: Floats | None = None
    """The share that each component had to exceed. None where the number was given."""


def variance_shares(free: Floats) -> Floats:
    """Each principal component's share of the variance, highest first."""
    gram = free @ free.T if free.shape[0] < free.shape[1] else free.T @ free
    variances = np.linalg.eigvalsh(gram)[::-1].clip(0)
    return variances / variances.sum()


def parallel_analysis(shares: Floats, permuted: Floats) -> FactorCount:
    """Count the leading components whose share at most `LEVEL` of the permutations reach (Buja and Eyuboglu, 1992).

    `permuted` (permutation, component) holds the shares after each feature's residuals were shuffled separately.
    The last component is always left for the noise.
    """
    to_beat = np.sort(permuted, axis=0)[-1 - int(LEVEL * len(permuted))]
    return FactorCount(int(np.logical_and.accumulate(shares > to_beat)[:-1].sum()), shares, to_beat)
