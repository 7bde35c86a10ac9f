"""A basis of the rows' space that parts the nuisance columns, the outcome, and what is free of both."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats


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
