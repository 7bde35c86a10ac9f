"""The points at which the surface is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import JOINT_PERCENTILES
from mixfw_bkmr.summaries import Contrasts, one_at_a_time

LEVELS = tuple(range(25, 80, 5))
REFERENCE = 50
CONTRAST = (25, 75)
OTHERS = (25, 50, 75)
GRID = 50


@dataclass(frozen=True)
class Landmarks:
    features: Floats
    """(row, feature), after the transforms."""
    standardize: bool

    def scaled(self, points: Floats) -> Floats:
        """In the kernel's units. It sees only differences, so centring just saves digits."""
        centred = points - self.features.mean(axis=0)
        return centred / self.features.std(axis=0, ddof=1) if self.standardize else centred

    def at(self, percentiles: Sequence[float] | float) -> Floats:
        return np.percentile(self.features, percentiles, axis=0)

    def grid(self) -> Floats:
        return np.linspace(self.features.min(axis=0), self.features.max(axis=0), GRID)

    def watched(self) -> Floats:
        return self.scaled(self.at([REFERENCE, *LEVELS])).T.copy()

    def contrasts(self) -> dict[str, Contrasts]:
        low, high = (one_at_a_time(end, self.at(OTHERS)) for end in self.at(CONTRAST))
        pairs = {
            "joint": (self.at(JOINT_PERCENTILES), self.at(JOINT_PERCENTILES[0])),
            "overall": (self.at(LEVELS), self.at(REFERENCE)),
            "single": (high, low),
            "curve": (one_at_a_time(self.grid(), self.at(REFERENCE)), self.at(REFERENCE)),
        }
        return {name: Contrasts(self.scaled(ends), self.scaled(starts)) for name, (ends, starts) in pairs.items()}
