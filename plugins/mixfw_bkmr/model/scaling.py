"""The scale on which the kernel measures distances between rows."""

import numpy as np

from mixfw.numerics.arrays import Floats

SKEWED = 0.75
"""A feature is left as it is up to this skewness, which 1 in 1,000 normal samples of 120 rows pass."""
SMALLEST_SHIFT, LARGEST_SHIFT = 0.01, 100
"""In units of the median distance from the end of the short tail."""
MOST_VALUES = 20_000


class KernelScale:
    """Takes features from the user's units to the kernel's: unskewed, centred, and divided by their sd.

    One r sets how fast the surface may change over a feature's whole range. With a long tail, no r suits both the
    crowd of small values and the few large ones. So a skewed feature x becomes log(x - min(x) + shift), with the shift
    that leaves its distinct values without skewness. A long left tail is treated as the mirror image.

    Args:
        features: (row, feature).
        standardize: False keeps the user's units, and only centres them.
        unskew: False keeps the shape of every feature.

    Attributes:
        sides: For each feature, +1 or -1 if its right or left tail is drawn in, and otherwise 0.
    """

    def __init__(self, features: Floats, standardize: bool, unskew: bool) -> None:
        self.sides, self._ends, self._shifts = np.zeros((3, features.shape[1]))
        for index, values in enumerate(features.T if standardize and unskew else ()):
            distinct = np.unique(values)
            distinct = distinct[:: len(distinct) // MOST_VALUES + 1]
            if abs(skewness := _skewness(distinct)) > SKEWED:
                side = self.sides[index] = np.sign(skewness)
                self._ends[index] = np.min(side * values)
                self._shifts[index] = _symmetric_shift(side * distinct - self._ends[index])
        unskewed = self._unskewed(features)
        self._centre = unskewed.mean(axis=0)
        self._spread = unskewed.std(axis=0, ddof=1) if standardize else 1.0

    def __call__(self, values: Floats) -> Floats:
        """Feature values (..., feature) in the kernel's units."""
        return (self._unskewed(values) - self._centre) / self._spread

    def _unskewed(self, values: Floats) -> Floats:
        unskewed = np.array(values, dtype=float)
        for index in np.flatnonzero(self.sides):
            distance = (self.sides[index] * values[..., index] - self._ends[index]) / self._shifts[index]
            # New rows may lie beyond the end of the short tail, where the logarithm goes on as its tangent.
            unskewed[..., index] = self.sides[index] * (np.log1p(np.maximum(distance, 0)) + np.minimum(distance, 0))
        return unskewed


def _skewness(values: Floats) -> float:
    centred = values - values.mean()
    return float(np.mean(centred**3) / np.mean(centred**2) ** 1.5) if len(values) > 2 else 0.0


def _symmetric_shift(distances: Floats) -> float:
    def skewness_at(log_shift: float) -> float:
        return _skewness(np.log1p(distances / np.exp(log_shift)))

    low, high = np.log(np.median(distances) * np.array([SMALLEST_SHIFT, LARGEST_SHIFT]))
    if skewness_at(low) >= 0 or skewness_at(high) <= 0:
        return float(np.exp(low if skewness_at(low) >= 0 else high))
    from scipy.optimize import brentq  # slow to import

    return float(np.exp(brentq(skewness_at, low, high)))
