"""The options of `single`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from mixfw.plugin import Options


class SingleOptions(Options):
    """The options of `single`."""

    per: Literal["unit", "sd", "iqr"] = "unit"
    """The step that effects are given for: one unit, standard deviation or interquartile range, after transforms."""
    q: Annotated[int, Field(ge=2, le=20)] | None = None
    """Also compare this many quantile groups with the lowest, and test for a trend."""
    ties: Literal["keep", "drop"] = "keep"
    """With `keep`, a value above tied cuts stays in its own quantile group. `drop` merges them, as R's qgcomp does."""
    knots: Annotated[int, Field(ge=3, le=5)] | None = None
    """Also fit a restricted cubic spline with this many knots, and test for a departure from a line."""
    modifier: str | None = None
    """A column that may modify each effect. All the regressions adjust for it, whether or not it is a covariate."""
    genomic_control: bool = True
    """For 50 or more markers whose tests are inflated, as by kinship, scale the effects' variances to match."""

    published: ClassVar = {"genomic_control": False, "ties": "drop"}
