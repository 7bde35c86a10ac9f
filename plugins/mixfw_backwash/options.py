"""The options that the two methods share, and the installed factor analyses that they may name.

A factor analysis that fails to load, or shares its name with another, harms only the specs that use it.
"""

import inspect
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, ClassVar, Literal, Self
from uuid import uuid4

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from mixfw.plugin import InputError
from mixfw.plugin.hooks import call_hook, choose, hookspec
from mixfw_backwash.feature_wise import FeatureWise
from mixfw_backwash.model.factors import FactorAnalysis


@hookspec
def mixfw_factor_analyses() -> Mapping[str, FactorAnalysis]:
    """Return the package's factor analyses, by the names that a spec calls them."""
    raise NotImplementedError


@cache
def installed_factor_analyses() -> tuple[list[tuple[str, str, FactorAnalysis]], dict[str, str]]:
    """Each factor analysis with its name and its module, and why any module failed to load."""
    answers, broken = call_hook(mixfw_factor_analyses, dict)
    return [(str(name), module, own) for module, answer in answers.items() for name, own in answer.items()], broken


class FactorEntry(BaseModel):
    """A factor analysis. The other keys are its own options."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    use: str | SkipJsonSchema[FactorAnalysis] = Field(description="Its name.")

    @property
    def name(self) -> str:
        """The installed name, or the name of the Python function."""
        return self.use if isinstance(self.use, str) else getattr(self.use, "__name__", type(self.use).__name__)

    def function(self) -> FactorAnalysis:
        """The function that `use` stands for, with the entry's options bound. Refuses options that it does not take."""
        use, options = self.use, self.model_extra or {}
        function = choose("factor analysis", use, *installed_factor_analyses()) if isinstance(use, str) else use
        try:
            inspect.signature(function).bind("residuals", "n_factors", **options)
        except TypeError as error:
            raise InputError(f"the factor analysis {use!r} cannot be called as stated: {error}.") from None
        except ValueError:
            pass  # compiled functions may have no signature to check
        return partial(function, **options)

    @field_serializer("use", when_used="json")
    def _recorded(self, use: str | FactorAnalysis) -> str:
        """A function's name does not say what it computes, so no stored fit may pass for one with it."""
        return use if isinstance(use, str) else f"Python function {self.name} ({uuid4().hex})"


class WashOptions(FeatureWise):
    """The options of `backwash` and `mouthwash`."""

    published: ClassVar = {
        "calibrate": False,
        "standardize": False,
        "count_against": "permutations",
        "check_depth": False,
        "tol": 1e-5,
    }
    random_confounding: ClassVar[bool]
    """Whether the confounding has a prior, as in BACKWASH, or is a parameter, as in MOUTHWASH."""
    n_factors: NonNegativeInt | None = None
    """The number of hidden factors. By default it is estimated by parallel analysis."""
    count_against: Literal["normal", "permutations"] = "normal"
    """The noise that a factor must stand out from. With `normal`, a strong factor does not hide a weaker one."""
    standardize: bool = True
    """Whether all features weigh alike in the factors. Otherwise one noisy feature can become a factor."""
    calibrate: bool = True
    """Whether to judge the adjusted estimates as t statistics. The paper's prior then serves only to adjust them."""
    factor_analysis: FactorEntry = Field(default="pca", validate_default=True)
    """An installed factor analysis: its name, or {use: NAME, option: value}."""
    intercept: bool = True
    """Whether each feature has a mean of its own."""
    shrink_variances: bool = True
    """Whether to shrink the features' variances toward one another, as limma does."""
    grid: list[NonNegativeFloat] | None = Field(default=None, min_length=2)
    """The variances of the prior's components, one of them 0. By default they double over the estimates' range."""
    null_weight: float | None = Field(default=10, ge=1)
    """The penalty's weight on the share of zero effects; 1 is no penalty."""
    grid_weights: list[float] | None = None
    """The penalty's weight on each entry of `grid`, each at least 1, in place of `null_weight`."""
    estimate_inflation: bool = True
    """Whether to estimate a common factor of the sampling variances. `calibrate` caps it at what chance can give."""
    inflation_penalty: NonNegativeFloat = 0
    """A penalty that pushes the inflation up."""
    se_power: float = Field(default=0, ge=0, le=1)
    """The prior is that of each effect over this power of its standard error."""
    starts: int = Field(default=2, ge=2)
    """Starting points of the search. Those after the second are random."""
    tol: PositiveFloat = 1e-3
    """The search stops when no slope is larger. That is about its distance from the maximum, in standard errors."""
    max_iter: PositiveInt = 300
    """The most steps from each start."""

    @property
    def weight_on_zero(self) -> float:
        """The penalty's weight on the share of zero effects, however it was stated."""
        return self.null_weight or dict(zip(self.grid or (), self.grid_weights or (), strict=True))[0]

    @model_validator(mode="before")
    @classmethod
    def _weights_replace_the_default(cls, given: Any) -> Any:
        return {"null_weight": None, **given} if isinstance(given, Mapping) and given.get("grid_weights") else given

    @field_validator("factor_analysis", mode="before", json_schema_input_type=str | FactorEntry)
    @classmethod
    def _bare_name(cls, given: Any) -> Any:
        entry = given if isinstance(given, Mapping) else {"use": given}
        if not (isinstance(entry.get("use"), str) or callable(entry.get("use"))):
            raise ValueError("write a factor analysis as a bare name, or as {use: NAME, option: value}.")
        return entry

    @field_validator("grid")
    @classmethod
    def _holds_zero_once(cls, grid: list[float] | None) -> list[float] | None:
        if grid and (0 not in grid or len(set(grid)) < len(grid)):
            raise ValueError("should list distinct variances, one of them 0.")
        return grid

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.grid_weights is None:
            if self.null_weight is None:
                raise ValueError("`null_weight` is empty. Give a number of at least 1, or `grid_weights`.")
        elif len(self.grid_weights) != len(self.grid or ()) or min(self.grid_weights, default=0) < 1:
            raise ValueError("`grid_weights` needs a `grid`, and a weight of at least 1 for each of its entries.")
        elif self.null_weight is not None:
            raise ValueError("`grid_weights` holds the weight on 0 too. Remove `null_weight`.")
        if self.se_power == 1 and self.estimate_inflation and not self.inflation_penalty:
            raise ValueError(
                "with `se_power: 1` the inflation cannot be told from the prior. "
                "Set `estimate_inflation: false`, or give an `inflation_penalty`."
            )
        return self
