"""The options, and the refusals that need no data."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mixfw.plugin import Design, Method, Names, Options, Problem, at_key, select_names
from mixfw.plugin.helpers import quantile_text

SURVIVAL_REPLICATES = 200
SPLITS = 100


def _rising(cuts: list[float]) -> list[float]:
    if not cuts or any(lower >= upper for lower, upper in pairwise(cuts)):
        raise ValueError("give one or more cuts, each above the one before.")
    return cuts


def _product(given: Any) -> Any:
    if given in ("squares", "pairs") or (isinstance(given, list | tuple) and len(given) > 1):
        return given
    raise ValueError("a term is `squares`, `pairs` or a list of two or more columns, as in [[a, a], [a, age]].")


def _listed(given: Any) -> Any:
    return [] if given is None else [given] if isinstance(given, str) else given


def _share_or_column(given: Any) -> Any:
    if isinstance(given, int | float) and not 0 < given < 1:
        raise ValueError("give a share between 0 and 1, or the name of a 0/1 column.")
    return given


def _none_or_several(replicates: int) -> int:
    if replicates == 1:
        raise ValueError("one replicate has no spread. Ask for 200 or more, or for 0.")
    return replicates


Cuts = Annotated[list[float], AfterValidator(_rising)]
Term = Annotated[Literal["squares", "pairs"] | list[str], BeforeValidator(_product)]
Terms = Annotated[list[Term], BeforeValidator(_listed, json_schema_input_type=Literal["squares", "pairs"] | list[Term])]


class Censor(Options):
    """The limits beyond which an outcome's value is not seen."""

    left: float | None = None
    """An outcome at or below this is known only to be at most this."""
    right: float | None = None
    """An outcome at or above this is known only to be at least this."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.left is None and self.right is None:
            raise ValueError("give `left`, `right` or both.")
        if self.left is not None and self.right is not None and self.left >= self.right:
            raise ValueError("`left` must be below `right`.")
        return self


class QgcompOptions(Method):
    """What a spec may state of quantile g-computation."""

    q: Annotated[int, Field(ge=2, le=1000)] | None = 4
    """The number of quantile groups; null leaves the features as they are."""
    breaks: Cuts | dict[str, Cuts] | None = None
    """Rising inner cuts on the transformed scale, in place of q: one list, or a list for each feature."""
    ties: Literal["keep", "drop"] = "keep"
    """With `keep`, a value above tied cuts has the score of its quantile. `drop` merges them, as R's qgcomp does."""
    terms: Terms = Field(default=[])
    """Products, each a list of features or covariates. `squares` and `pairs` stand for all those of the features."""
    marginal: bool | None = None
    """Take psi from the marginal structural model. Default: true with terms, a degree above 1 or risk_ratio."""
    degree: int = Field(default=1, ge=1)
    """The degree of the marginal model's polynomial."""
    risk_ratio: bool = False
    """For a binary outcome, the log risk ratio in place of the log odds ratio."""
    bootstrap: Annotated[int, Field(ge=0), AfterValidator(_none_or_several)] | None = None
    """Replicates from which all variances are taken. Default: 200 for a marginal survival fit, else none."""
    modifier: str | None = None
    """A column that modifies the effect. It need not be a covariate."""
    zeros: Literal["inflated", "hurdle"] | None = None
    """For counts, a model of their own for the zeros."""
    zero_model: Literal["full", "covariates", "constant"] = "full"
    """What the model of the zeros holds."""
    censor: Censor | None = None
    """The limits at which a Gaussian outcome is censored (a tobit model)."""
    split: Annotated[float | str, BeforeValidator(_share_or_column)] | None = None
    """For partial effects with intervals: the share of rows that choose the signs, or a 0/1 column (1 chooses)."""
    splits: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The random splits that partial effects are averaged over. Default: 100, where `split` is a share."""
    groups: dict[str, Annotated[Names, Field(min_length=1)]] = Field(default={})
    """Named groups of features, by names, globs or ranges. Each gets its joint effect, given the other features."""

    published: ClassVar = {"ties": "drop", "splits": 1}

    @model_validator(mode="before")
    @classmethod
    def _breaks_replace_q(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("breaks") is None:
            return given
        if given.get("q") is not None:
            raise ValueError("`breaks` and `q` both set the cuts. Keep one.")
        return {**given, "q": None}

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.marginal is None:
            object.__setattr__(self, "marginal", bool(self.terms) or self.degree > 1 or self.risk_ratio)
        if not self.marginal and (self.risk_ratio or self.degree > 1):
            option = "`risk_ratio`" if self.risk_ratio else "a `degree` above 1"
            raise ValueError(f"{option} needs the marginal model. Remove it, or remove `marginal: false`.")
        if self.split is not None and (self.terms or self.modifier):
            raise ValueError(
                f"`split` needs one sign for each feature, which `{'terms' if self.terms else 'modifier'}` "
                "does not leave. Give each an entry of its own."
            )
        if (self.splits or 1) > 1 and not isinstance(self.split, float):
            raise ValueError("`splits` repeats a random split. Give `split` a share, such as 0.4, or remove `splits`.")
        if self.zero_model != "full" and not self.zeros:
            raise ValueError("`zero_model` needs `zeros`. Add `zeros: inflated` or `zeros: hurdle`, or remove it.")
        return self

    @property
    def step_name(self) -> str:
        """What psi raises every feature by, such as `quartile`."""
        if self.q:
            return quantile_text(self.q)
        return "score" if self.breaks else "unit"

    @property
    def n_splits(self) -> int:
        """The number of splits for partial effects, with the default filled in."""
        return 0 if self.split is None else 1 if isinstance(self.split, str) else self.splits or SPLITS

    def members(self, features: list[str]) -> dict[str, list[str]]:
        """The features in each of `groups`."""
        found = {}
        for name, stated in self.groups.items():
            with at_key("groups", name):
                found[name] = select_names(stated, features, "the features")
        return found

    def replicates(self, problem: Problem) -> int:
        """The number of bootstrap replicates, with the default filled in. 0 means no bootstrap."""
        if self.bootstrap is None:
            return SURVIVAL_REPLICATES if self.marginal and problem.family.has_time else 0
        return self.bootstrap

    def sampling(self, problem: Problem) -> Design:
        """The design that gives the variances. A marginal model has no likelihood, so it needs a sandwich."""
        return problem.sampling.with_sandwich() if self.marginal else problem.sampling
