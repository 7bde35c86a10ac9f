"""The effect of all features together, as the report words it."""

from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin.family import OUTCOME_SCALE, ratio_name
from mixfw.plugin.results import estimate_text, limits_text
from mixfw.report.scores import three_digits

LARGEST_LOG_RATIO = 20


@dataclass(frozen=True)
class Joint:
    """The effect of all features together, from the 12.5th to the 87.5th percentile."""

    value: float
    lower: float
    upper: float
    scale: str

    @property
    def text(self) -> str:
        """With its interval and its scale. The logarithm of a ratio is given as that ratio."""
        limits = np.array([self.value, self.lower, self.upper])
        if (ratio := ratio_name(self.scale)) and all(abs(limits) < LARGEST_LOG_RATIO):
            value, lower, upper = np.exp(limits)
            return f"{ratio} {estimate_text(value, lower, upper, is_ratio=True)}"
        return limits_text(*limits) + _on_scale(self.scale)


@dataclass(frozen=True)
class TrueJoint:
    """A simulation's joint effect at each of the percentiles."""

    values: Floats
    scale: str

    @property
    def text(self) -> str:
        """The effect at the last percentile, with its scale."""
        if (ratio := ratio_name(self.scale)) and abs(self.values[-1]) < LARGEST_LOG_RATIO:
            return f"{ratio} {three_digits(np.exp(self.values[-1]))}"
        return three_digits(self.values[-1]) + _on_scale(self.scale)


def _on_scale(scale: str) -> str:
    return "" if scale == OUTCOME_SCALE else f", {scale} scale"
