"""Transforms of single columns."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Plugin, Transform, hookimpl

MAD_TO_SD = 1.4826


class Log(Transform):
    """The logarithm of the value plus a shift."""

    use = "log"

    base: Annotated[float, Field(gt=1)] | Literal["e"] = "e"
    """The logarithm's base."""
    shift: float = 0
    """Added to each value first."""

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        unit = 1 if self.base == "e" else np.log(self.base)
        return lambda column: np.log(column + self.shift) / unit

    def remedy(self) -> str:
        return "A logarithm needs values above 0: replace zeros, add a `shift`, or use `root`."


class Root(Transform):
    """The value raised to a power, by default its square root."""

    use = "root"

    power: float = Field(default=0.5, gt=0)
    """0.5 is the square root."""

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        return lambda column: column**self.power

    def remedy(self) -> str:
        return "A root needs values of 0 or more: correct them, or leave this column out."


class Scale(Transform):
    """Divides by the column's spread, without centring."""

    use = "scale"

    by: Literal["sd", "mad"] = "sd"
    """The standard deviation (n - 1), or 1.4826 times the median absolute deviation."""

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        spread = _sd(values) if self.by == "sd" else MAD_TO_SD * np.median(np.abs(values - np.median(values)))
        return lambda column: column / spread

    def remedy(self) -> str:
        if self.by == "mad":
            return "Half or more of its values are equal, so its MAD is 0: use `by: sd`."
        return "The column is constant: leave it out."


class Standardize(Transform):
    """Subtracts the mean, and divides by the standard deviation (n - 1)."""

    use = "standardize"

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        mean, sd = values.mean(), _sd(values)
        return lambda column: (column - mean) / sd

    def remedy(self) -> str:
        return "The column is constant: leave it out."


def _sd(values: Floats) -> float:
    return float(np.std(values - values[0], ddof=1))  # exactly 0 for a constant, whose mean may be rounded


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    return [Log, Root, Scale, Standardize]
