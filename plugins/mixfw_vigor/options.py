"""The options, and the refusals that need no data."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from mixfw.plugin import Block, File, Method, Names, Options, Problem, folds_or_column, listing
from mixfw.plugin.options import FeatureFile, FileOrPath, as_file
from mixfw_vigor.model.priors import HYPERPARAMETERS, MODELS, ModelName
from mixfw_vigor.model.training import Metric
from mixfw_vigor.results import TAKEN_NAMES

FEWEST_FOLDS = 2
MOST_SETS = 10_000
LEAVE_ONE_OUT = "loo"

Share = Annotated[float, Field(gt=0, le=1)]
Shares = Share | Annotated[list[Share], Field(min_length=1)]
Positives = PositiveFloat | Annotated[list[PositiveFloat], Field(min_length=1)]


def _storable(name: str) -> str:
    if "/" in name or not name.strip(". ") or not name.isprintable():
        raise ValueError(f"{name!r} cannot name a learner. Use a word without '/'.")
    if name in TAKEN_NAMES or name.startswith("selection_"):
        raise ValueError(f"{name!r} names a variable or a dimension of the results. Give the learner another name.")
    return name


class HyperparameterSet(Options):
    """One set to try. Each key means what the learner's option of that name does."""

    explained: Share | None = None
    """The share of the outcome's variance explained."""
    kappa: Share | None = None
    """The share of features with an effect."""
    nu: PositiveFloat | None = None
    """The degrees of freedom of the prior on the effects' variance."""
    s2: PositiveFloat | None = None
    """The scale of that prior."""
    phi: PositiveFloat | None = None
    """The shape of the prior on the overall shrinkage."""
    omega: PositiveFloat | None = None
    """The rate of that prior."""
    psi: PositiveFloat | None = None
    """The shape of the prior on each feature's shrinkage."""
    theta: PositiveFloat | None = None
    """The rate of that prior."""


class LearnerOptions(Options):
    """The options of one learner: a set of features, or a kernel, with a prior on the effects."""

    model: ModelName = "bayes_c"
    """The prior of the effects."""
    features: Annotated[Names, Field(min_length=1)] | FeatureFile | None = None
    """The learner's own features: columns, or {path: FILE}. Default: those of `data`."""
    coding: Literal["additive", "dominance"] = "additive"
    """Dominance is 1 for a call of 1, and 0 for the others."""
    kernel: FileOrPath | None = None
    """For blup, a square table with the ids in its header and its first column. Default: from the features."""
    keep_inverse: bool = False
    """For blup, also store the kernel's pseudo-inverse."""
    standardize: bool | None = None
    """Divide each feature by its sd. Default: true unless they are genotypes. Set false for dosages."""
    explained: Shares | None = None
    """The share of the outcome's variance that the learner is assumed to explain. Default: 0.5."""
    kappa: Shares | None = None
    """The share of features with an effect. Default: learnt, or else 10 / features, kept within 0.01 to 0.2."""
    inbreeding: Annotated[float, Field(ge=0, le=1)] | None = None
    """Take the markers' variances from their allele frequencies and this coefficient, which is 1 for inbred lines."""
    nu: Positives | None = None
    """The degrees of freedom of the prior on the effects' variance. Default: 5."""
    s2: Positives | None = None
    """The scale of that prior. Default: from `explained`."""
    phi: Positives | None = None
    """For bl and ebl, the shape of the prior on the overall shrinkage. Default: 1 and 0.1."""
    omega: Positives | None = None
    """The rate of that prior. Default: from `explained` for bl, and 0.1 for ebl."""
    psi: Positives | None = None
    """For ebl, the shape of the prior on each feature's shrinkage. Default: 1."""
    theta: Positives | None = None
    """The rate of that prior. Default: from `explained`."""
    sets: Annotated[list[HyperparameterSet], Field(min_length=1)] | None = None
    """The sets of hyperparameters to tune among, in place of all the combinations of lists."""

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        if self.model != "blup" and (self.kernel or self.keep_inverse):
            option = "kernel" if self.kernel else "keep_inverse"
            raise ValueError(f"`{option}` is for the model blup, not {self.model}. State `model: blup`, or remove it.")
        if self.kernel and (self.features or self.coding != "additive"):
            option = "features" if self.features else "coding"
            raise ValueError(f"a `kernel` file takes the place of features, so `{option}` cannot apply. Remove one.")
        if self.sets and (lists := [name for name in HYPERPARAMETERS if isinstance(getattr(self, name), list)]):
            raise ValueError(f"`sets` takes the place of lists. Move the values of `{lists[0]}` into `sets`.")
        _refuse_too_many(self.count_sets())
        for values in self.given_sets():
            _refuse_unsuited(self.model, values)
        return self

    def count_sets(self) -> int:
        """The number of sets of hyperparameters, found without listing them."""
        return len(self.sets) if self.sets else prod(map(len, self._lists().values()))

    def given_sets(self) -> list[dict[str, float]]:
        """Each set of hyperparameters, without defaults. A value beside `sets` serves each set that gives none."""
        lists = self._lists()
        combinations = [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]
        return [combinations[0] | one.model_dump(exclude_none=True) for one in self.sets] if self.sets else combinations

    def _lists(self) -> dict[str, list[float]]:
        given = {name: value for name in HYPERPARAMETERS if (value := getattr(self, name)) is not None}
        return {name: value if isinstance(value, list) else [value] for name, value in given.items()}


def _refuse_too_many(sets: int) -> None:
    if sets > MOST_SETS:
        raise ValueError(f"the hyperparameters make {sets:,} sets, and at most {MOST_SETS:,} are tuned. List fewer.")


def _refuse_unsuited(model: ModelName, values: dict[str, float]) -> None:
    kind = MODELS[model]
    if foreign := [name for name in values if name not in kind.takes]:
        raise ValueError(
            f"`{foreign[0]}` is no hyperparameter of the model {model}, which takes {listing(kind.takes) or 'none'}. "
            "Remove it, or choose another `model`."
        )
    if "explained" in values and kind.derived in values:
        raise ValueError(f"`explained` serves to derive `{kind.derived}`, which is given too. Keep one.")
    if kind.lasso and values.get("explained") == 1:
        raise ValueError(f"`explained` must be below 1 for the model {model}, whose prior scales with the noise.")
    if "nu" in values and values["nu"] <= 2 and "s2" not in values:
        raise ValueError("`nu` must be above 2 for `s2` to be derived from `explained`. Raise it, or give `s2`.")


class LearnerEntry(LearnerOptions):
    """One of several learners."""

    name: Annotated[str, AfterValidator(_storable)] | None = None
    """Its group in the results. Default: its `model`."""


class Partition(Options):
    """Folds that a file lists."""

    partition: FileOrPath
    """A column for each fold, which lists the rows that it tests, counted from 1. Blanks or -9 pad."""


class NewLines(File):
    """New rows to predict."""

    features: Annotated[FeatureFile, BeforeValidator(as_file, json_schema_input_type=str | FeatureFile)] | None = None
    """Their features, if these are in a file of their own. Without `path`, all the rows of that file are predicted."""

    @model_validator(mode="before")
    @classmethod
    def _features_alone(cls, given: Any) -> Any:
        if (
            isinstance(given, Mapping)
            and "path" not in given
            and isinstance(own := as_file(given.get("features")), Mapping)
        ):
            return {"path": own.get("path"), **given}
        return given


class StatedLearner(NamedTuple):
    """A learner's name and options, and the keys that lead to them within the method's entry."""

    name: str
    options: LearnerOptions
    place: tuple[str | int, ...]

    def key(self, option: str) -> str:
        """The option's key in `Method.inputs`, such as `learners.0.kernel`."""
        return ".".join(map(str, (*self.place, option)))

    def block(self, rows: Problem) -> Block:
        """The learner's features in these rows."""
        return rows.inputs[self.key("features")] if self.options.features else rows.features


class VigorOptions(Method, LearnerOptions):
    """The options of `vigor`. A single learner's options stand beside the method's."""

    published: ClassVar = {"relatedness": False, "learn_kappa": False, "fine_map": False, "check_repeats": False}

    learners: Annotated[list[LearnerEntry], Field(min_length=1)] | None = None
    """Several learners in one model, each with a `name` and any of the options above."""
    relatedness: bool | None = None
    """Allow for the kinship that the features of `data` imply. Default: for 50 or more markers and no `kernel` file."""
    learn_kappa: bool = True
    """Where a prior with a spike is given no `kappa`, estimate it from the data."""
    fine_map: bool = True
    """Draw from the posterior which features act, so that `pip` is shared among close correlates and sets are found."""
    check_repeats: bool = True
    """Without `data.cluster`, refuse a table in which a tenth or more of the rows repeat another row's markers."""
    tune_folds: Annotated[int | str, folds_or_column(FEWEST_FOLDS)] = 5
    """The folds that choose among several sets of hyperparameters: a number, or a column."""
    metric: Metric = "rmse"
    """What they choose by: the root mean squared error, or the correlation."""
    cv: Annotated[int | str | Partition, folds_or_column(FEWEST_FOLDS)] | None = None
    """Also cross-validate: a number of folds, `loo`, a column, or {partition: FILE}."""
    predict: Annotated[NewLines, BeforeValidator(as_file, json_schema_input_type=str | NewLines)] | None = None
    """New rows to predict: a table, a file of genotypes, or both as {path: TABLE, features: FILE}."""
    starts: Annotated[int, Field(ge=1)] | None = None
    """Fits from which the highest lower bound is kept. Default: 10 with a spike and up to a million cells, else 2."""
    tol: float = Field(default=1e-5, gt=0, lt=1)
    """A fit stops when a sweep changes the effects and the residual variance by at most this share."""
    max_iter: int = Field(default=2000, ge=1)
    """The most sweeps of one fit."""

    @model_validator(mode="after")
    def _learners_stand_apart(self) -> Self:
        if not self.learners:
            return self
        if beside := [
            name for name, field in LearnerOptions.model_fields.items() if getattr(self, name) != field.default
        ]:
            raise ValueError(f"`{beside[0]}` is an option of one learner. Move it into an item of `learners`.")
        names = [learner.name for learner in self.stated()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two learners are named {repeated[0]!r}. Give each a `name` of its own.")
        _refuse_too_many(self.count_settings())
        return self

    @model_validator(mode="after")
    def _relatedness_has_features(self) -> Self:
        if self.relatedness and not self.lead():
            raise ValueError("`relatedness` comes from the features of `data`, which no learner uses. Remove it.")
        return self

    def stated(self) -> list[StatedLearner]:
        """The learners, whether one is stated in place or several under `learners`."""
        if not self.learners:
            return [StatedLearner(self.model, self, ())]
        return [
            StatedLearner(one.name or one.model, one, ("learners", index)) for index, one in enumerate(self.learners)
        ]

    def lead(self) -> StatedLearner | None:
        """The learner that scores the features of `data`: the first that uses them."""
        return next((one for one in self.stated() if not (one.options.features or one.options.kernel)), None)

    def count_settings(self) -> int:
        """The number of combinations of the learners' sets of hyperparameters."""
        return prod(learner.options.count_sets() for learner in self.stated())
