"""Transforms of single columns."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Plugin, Transform, hookimpl
from mixfw.plugin.transform import FillsNonDetects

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

    def methods_text(self) -> str:
        base = self.base if self.base == "e" else f"{self.base:g}"
        return f"log-transformed (base {base})" + (f" after adding {self.shift:g}" if self.shift else "")


class Root(Transform):
    """The value raised to a power, by default its square root."""

    use = "root"

    power: float = Field(default=0.5, gt=0)
    """0.5 is the square root."""

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        return lambda column: column**self.power

    def remedy(self) -> str:
        return "A root needs values of 0 or more: correct them, or leave this column out."

    def methods_text(self) -> str:
        return "replaced by their square roots" if self.power == 0.5 else f"raised to the power {self.power:g}"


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

    def methods_text(self) -> str:
        spread = "standard deviation" if self.by == "sd" else f"median absolute deviation (times {MAD_TO_SD})"
        return f"divided by their {spread}"


class Standardize(Transform):
    """Subtracts the mean, and divides by the standard deviation (n - 1)."""

    use = "standardize"

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        mean, sd = values.mean(), _sd(values)
        return lambda column: (column - mean) / sd

    def remedy(self) -> str:
        return "The column is constant: leave it out."

    def methods_text(self) -> str:
        return "standardised to mean 0 and standard deviation 1"


class Lod(FillsNonDetects):
    """Replaces values under the limit of detection, and cells such as <0.05 or <LOD, by the limit / sqrt 2."""

    use = "lod"

    limit: Annotated[float, Field(gt=0)] | None = None
    """The limit, in the column's units. A cell such as <0.05 states its own; without this, numbers stay as they are."""

    def learn(self, values: Floats) -> Callable[..., Floats]:
        return self._filled

    def _filled(self, column: Floats, limits: Floats) -> Floats:
        limit = np.where(np.isnan(limits), self.limit or np.nan, np.where(limits > 0, limits, np.nan))
        return np.where(self.is_under_limit(column), limit / np.sqrt(2), column)

    def is_under_limit(self, values: Floats) -> Bools:
        return np.isnan(values) | (values < (self.limit or -np.inf))

    def remedy(self) -> str:
        if self.limit is None:
            return "A cell such as <LOD states no limit above 0: give `limit`."
        return "The limit that a cell states must be above 0: correct the cell."

    def methods_text(self) -> str:
        limit = "" if self.limit is None else f" ({self.limit:g})"
        return f"set to the limit of detection{limit} divided by the square root of 2 where they were under that limit"


class Ratio(Transform):
    """Divides by another column, such as creatinine or lipids."""

    use = "ratio"

    by: str
    """The column to divide by."""

    def inputs(self) -> Mapping[str, str]:
        return {"by": self.by}

    def learn(self, values: Floats) -> Callable[..., Floats]:
        return lambda column, by: column / np.where(by > 0, by, np.nan)

    def remedy(self) -> str:
        return f"A ratio needs {self.by} above 0: correct it, or leave such rows out with `where`."

    def methods_text(self) -> str:
        return f"divided by {self.by}"


def _sd(values: Floats) -> float:
    return float(np.std(values - values[0], ddof=1))  # exactly 0 for a constant, whose mean may be rounded


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The plugins that this package offers."""
    return [Log, Root, Scale, Standardize, Lod, Ratio]
