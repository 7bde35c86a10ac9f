"""Transforms of single columns."""

from collections.abc import Callable, Mapping
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Options, Plugin, Transform, hookimpl
from mixfw.plugin.transform import FillsNonDetects, Inverse, Unit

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

    def unit_after(self, before: Unit) -> Unit:
        return before.through("the natural logarithm" if self.base == "e" else f"the base-{self.base:g} logarithm")

    def inverse(self, values: Floats) -> Inverse:
        return Inverse(base=np.e if self.base == "e" else self.base, plus=-self.shift)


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

    def unit_after(self, before: Unit) -> Unit:
        return before.through("the square root" if self.power == 0.5 else f"the power {self.power:g}")

    def inverse(self, values: Floats) -> Inverse:
        return Inverse(power=1 / self.power)


class Scale(Transform):
    """Divides by the column's spread, without centring."""

    use = "scale"

    by: Literal["sd", "mad"] = "sd"
    """The standard deviation (n - 1), or 1.4826 times the median absolute deviation."""

    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        spread = self._spread(values)
        return lambda column: column / spread

    def remedy(self) -> str:
        if self.by == "mad":
            return "Half or more of its values are equal, so its MAD is 0: use `by: sd`."
        return "The column is constant: leave it out."

    def methods_text(self) -> str:
        spread = "standard deviation" if self.by == "sd" else f"median absolute deviation (times {MAD_TO_SD})"
        return f"divided by their {spread}"

    def unit_after(self, before: Unit) -> Unit:
        return before._replace(step=self.by.upper())

    def inverse(self, values: Floats) -> Inverse:
        return Inverse(times=self._spread(values))

    def _spread(self, values: Floats) -> float:
        return _sd(values) if self.by == "sd" else MAD_TO_SD * float(np.median(np.abs(values - np.median(values))))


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

    def unit_after(self, before: Unit) -> Unit:
        return before._replace(step="SD")

    def inverse(self, values: Floats) -> Inverse:
        return Inverse(times=_sd(values), plus=float(values.mean()))


class LimitColumn(Options):
    """Limits that differ between rows, as those of a laboratory's batches do."""

    column: str
    """The column that holds each row's limit."""


class Lod(FillsNonDetects):
    """Fills in non-detects: values under the limit of detection, flagged ones, and cells such as <0.05 or <LOD."""

    use = "lod"
    substitute = "the limit divided by the square root of 2"

    limit: Annotated[float, Field(gt=0)] | LimitColumn | None = None
    """The limit in the column's units, or {column: NAME}. A cell such as <0.05 states its own."""
    flag: str | None = None
    """A column in which 1 marks a non-detect. Without `limit`, a flagged cell is one that the laboratory filled."""
    fill: Literal["regression", "substitution"] = "regression"
    """The expected value from a censored regression on the other features and the covariates, or the limit / sqrt 2."""

    published: ClassVar = {"fill": "substitution"}

    def inputs(self) -> Mapping[str, str]:
        limit = {"limit": self.limit.column} if isinstance(self.limit, LimitColumn) else {}
        return limit | ({"flag": self.flag} if self.flag else {})

    def with_inputs(self, names: Mapping[str, str]) -> Self:
        limit = {"limit": LimitColumn(column=names["limit"])} if "limit" in names else {}
        return self.model_copy(update={**names, **limit})

    def learn(self, values: Floats) -> Callable[..., Floats]:
        return self._substituted

    def _substituted(self, column: Floats, limits: Floats, **inputs: Floats) -> Floats:
        limit = self.stated_limits(limits, **inputs)
        return np.where(self.is_under_limit(column, **inputs) & ~np.isnan(limit), limit / np.sqrt(2), column)

    def is_under_limit(self, values: Floats, **inputs: Floats) -> Bools:
        limit = self.stated_limits(np.full(len(values), np.nan), **inputs)
        return np.isnan(values) | (values < limit) | self.flagged(**inputs)

    def flagged(self, **inputs: Floats) -> Bools | bool:
        return inputs["flag"] == 1 if self.flag else False

    def stated_limits(self, limits: Floats, **inputs: Floats) -> Floats:
        general = inputs["limit"] if isinstance(self.limit, LimitColumn) else self.limit or np.nan
        limit = np.where(np.isnan(limits), general, limits)
        return np.where(limit > 0, limit, np.nan)

    def wants_regression(self) -> bool:
        return self.fill == "regression"

    def remedy(self) -> str:
        if self.limit is None:
            return "A cell such as <LOD states no limit above 0: give `limit`."
        if isinstance(self.limit, LimitColumn):
            return f"A non-detect needs a limit above 0 in {self.limit.column}: fill it in."
        return "The limit that a cell states must be above 0: correct the cell."

    def methods_text(self) -> str:
        limit = f" (given by {self.limit.column})" if isinstance(self.limit, LimitColumn) else ""
        limit = f" ({self.limit:g})" if isinstance(self.limit, float) else limit
        flagged = f" where {self.flag} marked them as non-detects" if self.flag else ""
        if self.wants_regression():
            return f"taken to lie under the limit of detection{limit}{flagged or ' where they were not detected'}"
        if self.flag and self.limit is None:
            return f"kept as the laboratory had filled them{flagged}"
        where = flagged or " where they were under that limit"
        return f"set to the limit of detection{limit} divided by the square root of 2{where}"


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

    def unit_after(self, before: Unit) -> Unit:
        return Unit(of=f"the ratio of {before.of} to {self.by}" if before.of else f"the ratio to {self.by}")


def _sd(values: Floats) -> float:
    return float(np.std(values - values[0], ddof=1))  # exactly 0 for a constant, whose mean may be rounded


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The plugins that this package offers."""
    return [Log, Root, Scale, Standardize, Lod, Ratio]
