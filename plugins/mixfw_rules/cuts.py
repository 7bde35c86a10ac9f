"""Selection rules that need only a method's scores."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from mixfw.numerics.arrays import Floats
from mixfw.numerics.discoveries import ROUNDING
from mixfw.numerics.wald import two_sided_p
from mixfw.plugin import Rule, Selection
from mixfw.plugin.rule import selectable


class Fixed(Rule):
    """Selects the scores at or above a threshold."""

    use = "fixed"

    threshold: float
    """The lowest score that is selected."""

    def select(self, result: xr.Dataset) -> Selection:
        return _at_least(result, self.threshold)

    def describe(self) -> str:
        return f"a score of at least {self.threshold:g}"


class Top(Rule):
    """Selects the highest scores, with their ties."""

    use = "top"

    k: int = Field(ge=1)
    """How many to select."""

    def select(self, result: xr.Dataset) -> Selection:
        return _at_least(result, _descending(result)[: self.k].min(initial=np.inf))

    def describe(self) -> str:
        return f"rank among the top {self.k}"


class Nonzero(Rule):
    """Selects the scores above 0; with imputations, those above 0 in at least half of them."""

    use = "nonzero"

    def select(self, result: xr.Dataset) -> Selection:
        if "imputation_score" in result:  # the mean is above 0 as soon as one imputation's score is
            share = (result["imputation_score"] > 0).mean("imputation").values
            return Selection(share >= 0.5, np.nan, description=f"{self.describe()} in at least half of the imputations")
        return Selection(result.variables["score"].values > 0, 0)

    def describe(self) -> str:
        return "a score above 0"


class EqualWeight(Rule):
    """Selects the weights above an equal share, if the method found an effect at all."""

    use = "equal_weight"
    kinds = ("weight",)

    def select(self, result: xr.Dataset) -> Selection:
        share = 1 / result.sizes["feature"]
        above = result.variables["score"].values > share * ROUNDING  # equal weights differ by rounding
        return Selection(above & bool(np.any(result.variables.get("supported", True))), share)

    def describe(self) -> str:
        return "a weight above an equal share"


class Fdr(Rule):
    """Selects the largest set within a false discovery rate: Bayesian, or Benjamini-Hochberg for z."""

    use = "fdr"
    kinds = ("probability", "abs_z")

    level: float = Field(default=0.05, gt=0, lt=1)
    """The false discovery rate."""

    def select(self, result: xr.Dataset) -> Selection:
        forced = np.asarray(result.variables.get("forced", False))  # no discoveries, so they must not dilute the rate
        scores = _descending(result, forced)
        size = np.arange(1, len(scores) + 1)
        if result.variables["score"].attrs["kind"] == "probability":
            rate = np.cumsum(1 - scores) / size
        else:
            rate = two_sided_p(scores, result.variables["score"].attrs.get("df", np.inf)) * len(scores) / size
        ends_a_tie = scores > np.append(scores[1:], -np.inf)
        within = rate <= self.level * ROUNDING  # 1 - 0.95 exceeds 0.05 by rounding
        found = _at_least(result, scores[within & ends_a_tie].min(initial=np.inf))
        return Selection(found.selected | forced, found.threshold)

    def describe(self) -> str:
        return f"a false discovery rate of {100 * self.level:g}%"

    def guarantee(self) -> str:
        return "the false discovery rate, if the method's model holds"


def _descending(result: xr.Dataset, left_out: ArrayLike = False) -> Floats:
    return np.sort(result.variables["score"].values[selectable(result) & np.logical_not(left_out)])[::-1]


def _at_least(result: xr.Dataset, threshold: float) -> Selection:
    return Selection(result.variables["score"].values >= threshold, threshold)
