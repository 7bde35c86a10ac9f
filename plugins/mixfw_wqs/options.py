"""The options of the three methods, and the refusals that need no data."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Discriminator, Field, StrictBool, StrictStr, Tag, ValidationInfo, field_validator, model_validator

from mixfw.plugin import File, Options
from mixfw.plugin.helpers import quantile_text
from mixfw_wqs.model.ensemble import Signal
from mixfw_wqs.model.holdout import Average
from mixfw_wqs.model.validation import ZeroModel

SIGNS = {"both": 0, "either": 0, "positive": 1, "negative": -1}
DEFAULT_REPEATS = 100
DEFAULT_PERMUTATIONS = 999
DEFAULT_KNOTS = 6

Direction = Annotated[
    Annotated[Literal["both", "positive", "negative"], Tag("one for all")]
    | Annotated[dict[str, Literal["positive", "negative"]], Tag("by level")],
    Discriminator(lambda given: "by level" if isinstance(given, Mapping) else "one for all"),
]
Concentration = Annotated[float, Field(ge=1e-3, le=1e6)]


class IndexOptions(Options):
    """The option that all three methods have."""

    q: Annotated[int, Field(ge=2, le=1000)] | None = 4
    """The number of quantile groups; null leaves the features as they are."""

    @property
    def step_name(self) -> str:
        """What a slope is for, such as `quartile`."""
        return quantile_text(self.q) if self.q else "unit"


class HoldoutOptions(IndexOptions):
    """The options of the repeated holdout, which `wqs` and `lwqs` share."""

    split: Annotated[float, Field(gt=0, le=1)] | StrictStr | Annotated[list[str], Field(min_length=1)] | File = 0.4
    """The share of rows that trains; or 0/1 columns (1 trains); or {path: FILE} of such columns."""
    repeats: Annotated[int, Field(ge=1, le=100_000)] | None = Field(default=None, validate_default=True)
    """The number of random splits. Default: 100. Given columns set their own number."""
    bootstrap: int = Field(default=100, ge=0, le=1_000_000)
    """Fits per split; 0 is one fit to the training rows as they are."""
    signal: Signal = "t2"
    """What weighs each fit: its t squared, |t|, |t| cubed, exp|t| - 1, or nothing."""

    @field_validator("repeats")
    @classmethod
    def _default_repeats(cls, repeats: int | None, info: ValidationInfo) -> int | None:
        split = info.data.get("split")
        if split == 1 and repeats not in (None, 1):
            raise ValueError("with `split: 1` there is no holdout to repeat. Remove `repeats`.")
        if repeats or not isinstance(split, float):
            return repeats
        return 1 if split == 1 else DEFAULT_REPEATS


class WqsOptions(HoldoutOptions):
    """The options of `wqs`."""

    direction: Direction = "both"
    """The index's direction; both fits two indices in one model. A multinomial outcome may map each level to one."""
    approximate: bool = True
    """In a large sample, take the bootstrap fits from the normal approximation to the likelihood, which is faster."""
    average: Average = "mean"
    """How the weights and coefficients are averaged over splits."""
    constrain: bool = True
    """With one direction, false keeps a fit only where that direction fits better than the other."""
    subset: StrictBool | Annotated[int, Field(ge=2)] | None = None
    """Fit random subsets of this many features in place of resampled rows; true is the root of their number."""
    penalty: float = Field(default=0, ge=0, lt=1)
    """A lasso penalty in each fit, as a share of the smallest that would leave no feature in it."""
    modifier: str | None = None
    """A column that changes the index's slope, but not its weights. Needs one direction."""
    stratify: str | None = None
    """A categorical column, each of whose levels gets its own weights and slope."""
    zeros: Literal["inflated"] | None = None
    """Give counts a logistic model of added zeros, in the validation fit."""
    zero_model: ZeroModel | None = Field(default=None, validate_default=True)
    """What the added zeros depend on. Default: full, which is the covariates and the index."""
    robust: bool = False
    """Sandwich standard errors, even where `data.variance` would take the model's."""
    permutations: Annotated[int, Field(ge=1, le=1_000_000)] | None = Field(default=None, validate_default=True)
    """With `split: 1`, which holds no rows out, the size of the permutation test. Default: 999."""

    published: ClassVar = {"approximate": False}

    @field_validator("zero_model")
    @classmethod
    def _default_zero_model(cls, given: ZeroModel | None, info: ValidationInfo) -> ZeroModel | None:
        if given and not info.data.get("zeros"):
            raise ValueError("`zero_model` needs `zeros: inflated`. Add that, or remove this.")
        return given or ("full" if info.data.get("zeros") else None)

    @field_validator("permutations")
    @classmethod
    def _default_permutations(cls, given: int | None, info: ValidationInfo) -> int | None:
        if given and info.data.get("split") != 1:
            raise ValueError(
                "`permutations` needs `split: 1`; a holdout has a test of its own. Set it, or remove this."
            )
        return given or (DEFAULT_PERMUTATIONS if info.data.get("split") == 1 else None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.modifier and self.stratify:
            raise ValueError("`modifier` shares the weights and `stratify` does not. Remove one of them.")
        one_sided = {
            "`constrain: false`": not self.constrain,
            "`modifier`": self.modifier,
            "`split: 1`, with its `permutations`,": self.split == 1,
        }
        for option, is_stated in one_sided.items():
            if is_stated and self.direction == "both":
                raise ValueError(f"{option} needs one direction, not both. Set `direction` to positive or negative.")
        if self.subset and not self.bootstrap:
            raise ValueError("`subset` needs many fits to cover the features. Raise `bootstrap` above 0.")
        return self


class BwqsOptions(IndexOptions):
    """The options of `bwqs`."""

    direction: Literal["either", "positive", "negative"] = "either"
    """The side of 0 that the prior keeps the slope to."""
    concentration: Concentration | list[Concentration] = 1.0
    """Of the weights' Dirichlet prior: one number, or one for each feature. Below 1 favours a few large weights."""
    chains: int = Field(default=4, ge=1, le=64)
    """The number of Markov chains."""
    draws: int = Field(default=2500, ge=10, le=1_000_000)
    """Draws per chain."""
    warmup: int = Field(default=500, ge=10, le=1_000_000)
    """Sweeps per chain that are not kept."""


class LwqsOptions(HoldoutOptions):
    """The options of `lwqs`."""

    time: str
    """The numeric column of times. The data hold one row for each subject (`data.cluster`) and time."""
    direction: Literal["positive", "negative"]
    """The direction of the index."""
    knots: int = Field(default=DEFAULT_KNOTS, ge=2)
    """The knots of the spline over time, of which there is at most one for each time."""

    @model_validator(mode="after")
    def _holds_out(self) -> Self:
        if self.split == 1:
            raise ValueError("lwqs has no permutation test, so it cannot take `split: 1`. Hold some subjects out.")
        return self
