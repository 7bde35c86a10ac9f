"""Which rows train."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class RandomSplit:
    """Takes whole units, and the same number of each group's in every draw."""

    share: float
    unit: Ints
    """Each row's unit: its cluster, or itself."""
    group: Ints
    """Each unit's group."""

    @classmethod
    def of(cls, share: float, cells: Floats, unit: Ints) -> Self:
        """Balance the distinct rows of `cells` (row, column). A cluster counts for the rarest that it holds."""
        _, cell, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        group = np.full(unit.max() + 1, len(sizes))
        np.minimum.at(group, unit, np.argsort(np.argsort(sizes, kind="stable"))[cell])
        return cls(share, unit, group)

    def draw(self, rng: np.random.Generator) -> Bools:
        shuffled = rng.permutation(len(self.group))
        trains = np.empty(len(shuffled), dtype=bool)
        evenly_spaced = np.diff(np.round(self.share * np.arange(len(shuffled) + 1))) > 0
        trains[shuffled[np.argsort(self.group[shuffled], kind="stable")]] = evenly_spaced
        return trains[self.unit]


@dataclass(frozen=True)
class GivenSplit:
    training: Bools

    def draw(self, rng: np.random.Generator) -> Bools:
        return self.training


Splitter = RandomSplit | GivenSplit
