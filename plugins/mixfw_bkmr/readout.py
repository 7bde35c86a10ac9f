"""The points at which the surface is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mixfw.numerics.arrays import Bools, Floats

SURFACE_REACH = 0.5


@dataclass(frozen=True)
class Readout:
    """Points here are (..., feature), in the kernel's units. The other numbers are percentiles."""

    percentiles: Mapping[float, Floats]
    grid: Floats
    joint: Sequence[float]
    levels: Sequence[float]
    reference: float
    contrast: Sequence[float]
    others: Sequence[float]
    candidates: list[int]
    """The features that are not forced."""
    groups: Mapping[str, list[int]] = field(default_factory=dict)
    pairs: Sequence[tuple[int, int]] = ()
    """In both orders."""
    new_rows: tuple[Floats, Floats] | None = None
    """Their features and their terms."""

    def at(self, percentiles: Sequence[float]) -> Floats:
        return np.array([self.percentiles[percentile] for percentile in percentiles])

    @cached_property
    def origin(self) -> Floats:
        return self.percentiles[self.reference]

    def watched(self) -> Floats:
        """(feature, point): the contrasts `overall`, whose draws must converge."""
        return self.at([self.reference, *self.levels]).T.copy()


def moved(base: Floats, features: int | list[int], values: Floats | float) -> Floats:
    """Copies of the points `base` with some features set to `values`. The leading axes broadcast."""
    values = np.asarray(values)
    leading = np.broadcast_shapes(base.shape[:-1], values.shape if isinstance(features, int) else values.shape[:-1])
    points = np.zeros((*leading, 1)) + base
    points[..., features] = values
    return points


def near_data(features: Floats, grid: Floats, pair: tuple[int, int]) -> Bools:
    """(grid, grid2): where some row lies within `SURFACE_REACH` standard deviations."""
    columns = list(pair)
    sd = features[:, columns].std(axis=0, ddof=1)
    nodes = np.stack(np.meshgrid(*(grid[:, columns] / sd).T, indexing="ij"), axis=-1)
    return KDTree(features[:, columns] / sd).query(nodes)[0] <= SURFACE_REACH
