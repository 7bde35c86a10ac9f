"""The regression of every feature on one design, as a rotation of the rows that parts estimates from residuals."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.linear import ALIASED
from mixfw_backwash.model.gaps import fill_gaps

ROUNDING = 1e-13


class Rotation:
    """An orthonormal basis of the rows: the covariates, then the outcome, then the directions free of both.

    It is the complete Q of a design (row, term) whose last `contrasts` columns are the outcome's: one, or one for each
    level but the reference. Q would be rows by rows, and so is kept as Householder reflections. `lengths` holds the
    length of each contrast's column once all the other columns are regressed out.
    """

    def __init__(self, design: Floats, contrasts: int = 1) -> None:
        (self._reflectors, self._scales), triangle = linalg.qr(design, mode="raw")
        self._corner = triangle[-contrasts:, -contrasts:]
        self.lengths: Floats = 1 / np.linalg.norm(np.linalg.inv(self._corner), axis=1)

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        """The columns' coefficients (contrast, column), and their coordinates that are free of the design."""
        rotated, terms = self._times(columns, "T"), len(self._scales)
        return np.linalg.solve(self._corner, rotated[terms - len(self._corner) : terms]), rotated[terms:]

    def join(self, coefficients: Floats, free: Floats) -> Floats:
        """The inverse of `split`: the columns that have these two parts, and none along the covariates."""
        nuisance = np.zeros((len(self._scales) - len(self._corner), free.shape[1]))
        return self._times(np.vstack([nuisance, self._corner @ coefficients, free]), "N")

    def residuals(self, free: Floats) -> Floats:
        """The columns (row, column) that have these free coordinates, and no part along the design."""
        return self.join(np.zeros((len(self._corner), free.shape[1])), free)

    def _times(self, columns: Floats, transpose: Literal["N", "T"]) -> Floats:
        if not columns.size:
            return columns
        return linalg.lapack.dormqr("L", transpose, self._reflectors, self._scales, columns, lwork=columns.shape[1])[0]


class RotatedFeatures:
    """The features' `levels` (row, feature), as least-squares estimates and residuals.

    A feature with gaps is fitted on the rows that have it. Any `predictors` (row, column), which must be orthogonal to
    the design, help to fill its gaps.

    Attributes:
        tested: Whether each feature's contrasts can be estimated, and it varies beyond what the design fits. The
            other attributes cover only the tested features.
        ols: The outcome's coefficients (contrast, feature).
        covariance: Theirs (feature, contrast, contrast), for a noise variance of 1.
        free: The residuals (free direction, feature), with a row for each degree of freedom of a complete feature.
        df: Each feature's residual degrees of freedom.
        levels: The features (row, feature), with their gaps filled.
    """

    def __init__(self, design: Floats, levels: Floats, contrasts: int = 1, predictors: Floats | None = None) -> None:
        self.rotation = Rotation(design, contrasts)
        extended = design if predictors is None else np.column_stack([predictors, design])
        filled = fill_gaps(extended, levels, contrasts)
        ols, free = self.rotation.split(filled.levels)
        highest, lowest = filled.levels.max(axis=0), filled.levels.min(axis=0)
        rounding = np.maximum(ALIASED * (highest - lowest), ROUNDING * np.maximum(highest, -lowest))
        largest = np.maximum(free.max(axis=0), -free.min(axis=0))
        self.tested: Bools = filled.estimable & (highest > lowest) & (largest > rounding)
        kept = slice(None) if self.tested.all() else self.tested
        self.ols, self.covariance, self.free = ols[:, kept], filled.covariance[kept], free[:, kept]
        self.df = filled.df[kept] + extended.shape[1] - design.shape[1]
        self.levels = filled.levels[:, kept]

    @cached_property
    def variances(self) -> Floats:
        """Each feature's residual variance."""
        return np.einsum("ij,ij->j", self.free, self.free) / self.df


def standard_errors(covariance: Floats) -> Floats:
    """(contrast, feature), from covariances (feature, contrast, contrast)."""
    return np.sqrt(np.einsum("fcc->cf", covariance))
