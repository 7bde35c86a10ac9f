"""A basis of the rows' space that parts the nuisance columns, the outcome, and what is free of both."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Bools, Floats

PERMUTATIONS = 20
LEVEL = 0.1


@dataclass(frozen=True)
class Rotation:
    """The complete Q of a design whose last column is the outcome, kept as reflections: it would be rows by rows."""

    reflectors: Floats
    scales: Floats
    pivot: float
    """The last diagonal entry of R, of either sign."""

    @classmethod
    def of(cls, design: Floats) -> Self:
        (reflectors, scales), triangle = linalg.qr(design, mode="raw")
        return cls(reflectors, scales, float(triangle[-1, -1]))

    @property
    def length(self) -> float:
        """Of the outcome, once the nuisance columns are taken out of it."""
        return abs(self.pivot)

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        """Each column's coordinate along the outcome, and its coordinates that are free of the design."""
        rotated, terms = self._times(columns, "T"), len(self.scales)
        return np.sign(self.pivot) * rotated[terms - 1], rotated[terms:]

    def join(self, along: Floats, free: Floats) -> Floats:
        """The columns that have these coordinates, and none along the nuisance columns."""
        nuisance = np.zeros((len(self.scales) - 1, len(along)))
        return self._times(np.vstack([nuisance, np.sign(self.pivot) * along, free]), "N")

    def _times(self, columns: Floats, transpose: Literal["N", "T"]) -> Floats:
        if not columns.size:
            return columns
        return linalg.lapack.dormqr("L", transpose, self.reflectors, self.scales, columns, lwork=columns.shape[1])[0]


def variance_shares(free: Floats) -> Floats:
    """Each principal component's share of the variance, highest first."""
    gram = free @ free.T if free.shape[0] < free.shape[1] else free.T @ free
    variances = np.linalg.eigvalsh(gram)[::-1].clip(0)
    return variances / variances.sum()


def permuted_shares(residuals: Floats, rotation: Rotation, rng: np.random.Generator) -> Floats:
    """The shares once each feature's residuals are shuffled on their own."""
    return variance_shares(rotation.split(rng.permuted(residuals, axis=0))[1])


def share_to_beat(permuted: Floats) -> Floats:
    """From (permutation, component): a share above this is reached by at most `LEVEL` of the permutations."""
    return np.sort(permuted, axis=0)[-1 - int(LEVEL * len(permuted))]


def count_factors(shares: Floats, to_beat: Floats) -> int:
    """The leading components that stand out. The last is always left for the noise."""
    return int(np.logical_and.accumulate(shares > to_beat)[:-1].sum())


@dataclass(frozen=True)
class Sample:
    rotation: Rotation
    tested: Bools
    ols: Floats
    """The outcome's coefficient for each tested feature."""
    free: Floats
    """(row, feature): the tested features' coordinates that are free of the design."""


@dataclass(frozen=True)
class Dimension:
    n_factors: int
    shares: Floats
    to_beat: Floats | None
    """None where the number was given."""
