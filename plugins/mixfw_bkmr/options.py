"""The options, the priors and groups that they state, and the refusals that need no values from the data."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from mixfw.plugin import InputError, Method, Names, Options, at_key, listing, select_names
from mixfw.plugin.options import FileOrPath
from mixfw_bkmr.model.priors import GammaDistribution, InverseUniformSlab, Slab, Slot, UniformSlab, fixed_slab

SLAB_DEFAULTS = {
    "inverse_uniform": {"lower": 0.0, "upper": 100.0},
    "uniform": {"lower": 0.0, "upper": 100.0},
    "gamma": {"mean": 5.0, "sd": 5.0},
}

Bound = Annotated[float, Field(ge=0)]
Percentile = Annotated[float, Field(ge=0, le=100)]


def _in_percent(highest: float) -> float:
    if 0 < highest <= 1:
        raise ValueError("percentiles are in percent here. Write 25 for R's 0.25.")
    return highest


def _rising(percentiles: list[float]) -> list[float]:
    _in_percent(max(percentiles))
    if any(lower >= upper for lower, upper in pairwise(percentiles)):
        raise ValueError("give percentiles from low to high, each once.")
    return percentiles


def _split_pair(given: Any) -> Any:
    return given.split("|") if isinstance(given, str) else given


Percentiles = Annotated[list[Percentile], Field(min_length=1, max_length=101), AfterValidator(_rising)]
Pair = Annotated[list[str], Field(min_length=2, max_length=2), BeforeValidator(_split_pair, str | list[str])]


class RPrior(Options):
    """The prior of r for a feature that is in the model."""

    use: Literal["inverse_uniform", "uniform", "gamma"] = "inverse_uniform"
    """inverse_uniform: 1/r is uniform. uniform: r is. Any number below may be a mapping by feature."""
    lower: Bound | dict[str, Bound] | None = None
    """Of the uniform distribution. Default: 0."""
    upper: Bound | dict[str, Bound] | None = None
    """Of the uniform distribution. Default: 100."""
    mean: PositiveFloat | dict[str, PositiveFloat] | None = None
    """Of the gamma distribution. Default: 5."""
    sd: PositiveFloat | dict[str, PositiveFloat] | None = None
    """Of the gamma distribution. Default: 5."""

    @model_validator(mode="after")
    def _own_numbers(self) -> Self:
        if foreign := self.model_dump(exclude_none=True, exclude={"use", *SLAB_DEFAULTS[self.use]}):
            raise ValueError(f"the prior {self.use} takes {listing(SLAB_DEFAULTS[self.use])}, not {listing(foreign)}.")
        return self

    def slabs(self, features: list[str]) -> list[Slab]:
        """Each feature's prior, with any mapping by feature resolved against these names."""
        numbers = [self._by_feature(key, default, features) for key, default in SLAB_DEFAULTS[self.use].items()]
        if self.use == "gamma":
            return list(map(GammaDistribution, *numbers))
        for name, lower, upper in zip(features, *numbers, strict=True):
            if lower >= upper:
                raise InputError(
                    f"`lower` is {lower:g} and `upper` is {upper:g} for {name}. Put `lower` below `upper`."
                )
        return list(map(UniformSlab if self.use == "uniform" else InverseUniformSlab, *numbers))

    def _by_feature(self, key: str, default: float, features: list[str]) -> list[float]:
        stated = getattr(self, key)
        if not isinstance(stated, Mapping):
            return [default if stated is None else stated] * len(features)
        numbers: dict[str, Any] = dict.fromkeys(features, default)
        for selector, number in stated.items():
            with at_key(key):
                numbers |= dict.fromkeys(select_names([selector], features, "`features`"), number)
        return list(numbers.values())


def _named_prior(given: Any) -> Any:
    return {"use": given} if isinstance(given, str) else given


NamedRPrior = Annotated[RPrior, BeforeValidator(_named_prior, str | RPrior)]


class GammaPrior(Options):
    """A gamma prior of a variance relative to that of the noise."""

    mean: float = Field(default=10, gt=0, le=1e5)
    """The gamma distribution's mean."""
    sd: float = Field(default=10, gt=0, le=1e5)
    """Its standard deviation."""


class InclusionPrior(Options):
    """The beta prior of the share of candidates that are in the model."""

    a: PositiveFloat = 1
    """The beta distribution's first shape. The prior share is a / (a + b)."""
    b: PositiveFloat = 1
    """Its second shape."""


class Sigma2Prior(Options):
    """The gamma prior of the noise's precision, 1 / sigma2."""

    shape: PositiveFloat = 0.001
    """The gamma distribution's shape."""
    rate: PositiveFloat = 0.001
    """Its rate, in units of the outcome's variance."""


class SummaryOptions(Options):
    """The percentiles, the grid and the pairs at which the surface is summarised."""

    levels: Percentiles = Field(default=list(map(float, range(25, 80, 5))))
    """The percentiles of `overall`."""
    reference: Annotated[Percentile, AfterValidator(_in_percent)] = 50
    """The percentile from which `overall` and every curve are measured."""
    contrast: Annotated[Percentiles, Field(min_length=2, max_length=2)] = Field(default=[25.0, 75.0])
    """The percentiles between which `single` moves a feature."""
    others: Percentiles = Field(default=[25.0, 50.0, 75.0])
    """The percentiles at which the other features stand."""
    grid: int = Field(default=50, ge=2, le=200)
    """The number of points on a curve."""
    pairs: Literal["all"] | list[Pair] | None = None
    """The pairs of features for `pair_curve` and `surface`. Default: those among the five highest PIPs."""


class BkmrOptions(Method):
    """What a spec may state under `use: bkmr`."""

    published: ClassVar = {"link": "probit", "unskew": False}

    link: Literal["logit", "probit"] = "logit"
    """For a binary outcome. The logit gives log odds ratios, as the other methods do. Matched sets always have it."""
    modifier: str | None = None
    """A column by whose levels, or quartiles, the surface may differ. It joins the kernel and the covariates."""
    intercept: bool = True
    """Without one, as R's bkmr is usually called, the surface has to carry the outcome's mean."""
    standardize: bool = True
    """Centre each feature and divide it by its standard deviation, so that its unit cannot matter."""
    unskew: bool = True
    """With `standardize`, first give each skewed feature a shifted logarithm. Summaries stay in the features' units."""
    groups: dict[str, Names] = Field(default={})
    """Each group's name, with its features. At most one feature of a group is in the model."""
    force: Names = Field(default=[])
    """Features that are always in; `all` turns selection off."""
    forced_r: Literal["separate", "shared"] | PositiveFloat = "separate"
    """Whether the forced features each have an r, share one, or all have this number."""
    r_prior: NamedRPrior = RPrior()
    """The prior of an included feature's r: inverse_uniform or uniform (lower, upper), or gamma (mean, sd)."""
    lambda_prior: GammaPrior = GammaPrior()
    """The gamma prior of lambda_h."""
    cluster_prior: GammaPrior = GammaPrior()
    """The gamma prior of lambda_cluster."""
    inclusion_prior: InclusionPrior = InclusionPrior()
    """The beta prior of the share of candidates that are in."""
    sigma2_prior: Sigma2Prior = Sigma2Prior()
    """The gamma prior of 1 / sigma2, with its rate in units of the outcome's variance."""
    knots: Annotated[int, Field(ge=1)] | FileOrPath | None = None
    """Fit the predictive process on this many knots, or on a table of feature values in raw units."""
    predict: FileOrPath | None = None
    """A table of new rows' features and covariates, in raw units."""
    chains: int = Field(default=4, ge=1, le=64)
    """The number of Markov chains."""
    draws: Annotated[int, Field(ge=10, le=1_000_000)] | None = None
    """Draws per chain. Default: as many as `precision` needs."""
    warmup: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """Iterations per chain that tune the sampler and are not kept. Default: as many as it needs."""
    precision: float = Field(default=0.01, gt=0, le=0.2)
    """The Monte Carlo error of the PIPs at which sampling stops. The other criteria loosen with it."""
    summaries: SummaryOptions = SummaryOptions()
    """Where the surface is read."""


class Candidates(NamedTuple):
    """The indices of the features that are forced in, and of those in each group that may be selected."""

    forced: list[int]
    groups: dict[str, list[int]]
    """A feature that is in no stated group, and not forced, is a group of one under its own name."""

    @classmethod
    def of(cls, features: list[str], groups: Mapping[str, Sequence[str]], force: Sequence[str]) -> Self:
        """Resolve the options `groups` and `force` against the features' names."""
        with at_key("force"):
            forced = features if list(force) == ["all"] else select_names(force, features, "`features`")
        owner = dict.fromkeys(forced, "forced")
        members: dict[str, list[str]] = {}
        for group, selectors in groups.items():
            with at_key("groups", group):
                members[group] = select_names(selectors, features, "`features`")
                if not members[group]:
                    raise InputError("the group is empty. List its features, or remove it.")
                for name in members[group]:
                    if name in owner:
                        raise InputError(f"{name} is in this group and also {owner[name]}. Keep it in one place.")
                    owner[name] = f"in the group {group}"
        for name in features:
            if name not in owner and members.setdefault(name, [name]) != [name]:
                raise InputError(f"the feature {name} is a group of its own. Rename this group.", "groups", name)
        position = {name: index for index, name in enumerate(features)}
        indices = {group: [position[name] for name in names] for group, names in members.items()}
        return cls([position[name] for name in forced], indices)

    def slots(self, slabs: Sequence[Slab], forced_r: Literal["separate", "shared"] | float) -> list[Slot]:
        """The kernel's r, each with its features and its prior."""
        slots = [
            Slot((feature,), slabs[feature], group)
            for group, members in enumerate(self.groups.values())
            for feature in members
        ]
        if forced_r == "separate":
            slots += [Slot((feature,), slabs[feature], None) for feature in self.forced]
        elif not self.forced:
            raise InputError("no feature is forced. Name some under `force`, or remove this option.", "forced_r")
        elif forced_r == "shared":
            if len({slabs[feature] for feature in self.forced}) > 1:
                raise InputError("features that share one r need one prior. Give them the same numbers.", "r_prior")
            slots.append(Slot(tuple(self.forced), slabs[self.forced[0]], None))
        else:
            slots.append(Slot(tuple(self.forced), fixed_slab(forced_r), None))
        return slots
