"""Features to scores on one common range."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores


@dataclass(frozen=True)
class Scoring:
    """Repeated cuts are kept, because weights compare only where every score runs from 0 to q - 1."""

    cuts: Floats | None
    maximum: Floats

    @classmethod
    def of(cls, features: Floats, groups: int | None) -> Self:
        return cls(quantile_cuts(features, groups) if groups else None, features.max(axis=0))

    def __call__(self, features: Floats) -> Floats:
        if self.cuts is None:
            return features
        # A cut at the maximum counts for the values that equal it.
        at_maximum = self.cuts == self.maximum[:, None]
        return quantile_scores(features, np.where(at_maximum, np.nextafter(self.cuts, -np.inf), self.cuts))
