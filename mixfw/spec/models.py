"""The keys of a spec. A field's docstring is its help text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from mixfw.plugin.family import FAMILIES, FamilyName
from mixfw.plugin.options import FeatureFile, File, Names, Options, as_file
from mixfw.plugin.problem import DesignKey
from mixfw.plugin.results import RESERVED_GROUPS

MOST_FOLDS = 100
MOST_IMPUTATIONS = 200


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str | Mapping) else given


Entries = Annotated[list[Any], BeforeValidator(_one_or_many)]


class SurvivalOutcome(Options):
    """A time to an event."""

    time: str
    """The column of follow-up times."""
    event: str
    """The column that is 1 where follow-up ended in the event."""
    entry: str | None = None
    """The column of the times after which the rows are at risk. Default: all are from the start."""

    @model_serializer(mode="wrap")
    def _without_an_unset_entry(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value is not None}


Outcome = str | SurvivalOutcome


def outcome_columns(outcome: Outcome) -> list[str]:
    """An outcome's column, or its time's and its event's."""
    return [outcome] if isinstance(outcome, str) else [outcome.time, outcome.event]


class JoinedFile(File):
    """A file, or a glob of files, to join on `id`."""

    columns: Names = Field(default=[])
    """The columns to take from it. Default: all."""


def _named_conditions(given: Any) -> Any:
    """A bare condition names itself."""
    listed = [given] if isinstance(given, str) else given
    is_bare = isinstance(listed, list) and all(isinstance(text, str) for text in listed)
    return dict(zip(listed, listed, strict=True)) if is_bare else given


Join = Annotated[JoinedFile, BeforeValidator(as_file, json_schema_input_type=str | JoinedFile)]
Joins = Annotated[list[Join], BeforeValidator(_one_or_many, json_schema_input_type=Join | list[Join])]
Conditions = Annotated[
    dict[str, str], BeforeValidator(_named_conditions, json_schema_input_type=dict[str, str] | str | list[str])
]


def _logical_as_level(given: Any) -> Any:
    return str(given) if isinstance(given, bool) else given


Reference = Annotated[str | None, BeforeValidator(_logical_as_level, json_schema_input_type=str | bool | None)]


Levels = Annotated[list[Annotated[str, BeforeValidator(_logical_as_level)]], Field(min_length=1)]


def _as_levels(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


class DataSpec(Options):
    """The table, and the part that each column plays."""

    path: Path | File | None = None
    """The data file, relative to the spec. A glob stacks the files that it matches, and adds the column `file`."""
    sheet: str | None = None
    """The workbook's sheet, or the table of an R workspace. Default: the one that holds the outcome."""
    simulate: Any = None
    """A simulator, in place of `path`."""
    join: Joins = Field(default=[])
    """Files or globs to join on `id`. Every row of the main table stays."""
    missing: dict[str, Names] = Field(default={})
    """The codes that mean missing, by column. An empty list says that a value such as 999 is real."""
    derive: dict[str, str] = Field(default={})
    """New columns, in order, each from an expression."""
    where: Conditions = Field(default={})
    """The conditions that a row must meet. Each name is a step in the participant flow."""
    outcome: Outcome | Annotated[list[Outcome], Field(min_length=1)]
    """The outcome's column, {time, event}, or a list of those to analyse in turn. A range or a glob makes a list."""
    events: dict[str, Annotated[Levels, BeforeValidator(_as_levels, json_schema_input_type=Any)]] = Field(default={})
    """For an outcome's column, the value or values that are the event. All others are not."""
    features: Names | FeatureFile = Field(default=[])
    """The candidates to select among: names, globs or a:b ranges; or a file of them, joined on `id`. Needed by
    nearly every method."""
    covariates: Names = Field(default=[])
    """Columns that are adjusted for, and never selected."""
    categorical: dict[str, Reference | Levels] | Names = Field(default=[])
    """Columns of codes to treat as levels. A mapping names each one's reference level, or lists its levels in order."""
    numeric: Names = Field(default=[])
    """Covariates to keep as slopes. Any other with 3 to 7 distinct whole values is a factor."""
    as_measured: Names = Field(default=[])
    """Features whose pile of lowest values is real. In any other it may count as non-detects that were filled in."""
    transform: Entries = Field(default=[])
    """Transforms, in order."""
    family: FamilyName | None = None
    """Default: binomial for an outcome with two values, survival for {time, event}, else gaussian."""
    id: str | None = None
    """The column that labels the rows, and joins other files to the table."""
    weights: str | None = None
    """The column of sampling weights."""
    offset: str | None = None
    """The column of offsets on the link scale."""
    cluster: str | None = None
    """The column that names each row's cluster or subject."""
    strata: str | None = None
    """The column of a survey's strata."""
    matched: str | None = None
    """The column that names each row's matched set."""
    variance: Literal["robust", "classical"] = "robust"
    """`robust` is the jackknife sandwich on Satterthwaite's df. `classical` is the model's, or the plain sandwich."""
    sparse: Literal["firth", "unpenalized"] = "firth"
    """`firth` adds Firth's penalty where events are few, a feature is rare, or terms separate the outcome."""
    imputations: str | None = None
    """The column that numbers the imputations of a stacked table. 0 marks the original rows, which are left out."""
    impute: Annotated[int, Field(ge=2, le=MOST_IMPUTATIONS)] | None = None
    """How many imputations to draw of the gaps and non-detects in the covariates and the features."""
    auxiliary: Names = Field(default=[])
    """Further columns that help `impute` to predict the gaps. No method sees them."""
    labels: dict[str, str] = Field(default={})
    """What tables and figures call each column."""

    published: ClassVar = {"variance": "classical", "sparse": "unpenalized", "numeric": "*", "as_measured": "*"}

    @model_validator(mode="after")
    def _survival_has_two_columns(self) -> Self:
        if self.family and any(FAMILIES[self.family].has_time == isinstance(one, str) for one in self.outcomes):
            raise ValueError("the family survival, and no other, takes `outcome: {time: COLUMN, event: COLUMN}`.")
        return self

    @model_validator(mode="after")
    def _imputed_once(self) -> Self:
        if self.impute and self.imputations:
            raise ValueError("`imputations` reads tables that are imputed already, and `impute` makes them. Keep one.")
        return self

    @property
    def file(self) -> File | None:
        """`path` with `sheet`."""
        file = File(path=self.path) if isinstance(self.path, Path) else self.path
        return file.model_copy(update={"sheet": file.sheet or self.sheet}) if file else None

    @property
    def outcomes(self) -> list[Outcome]:
        """`outcome` as a list."""
        return self.outcome if isinstance(self.outcome, list) else [self.outcome]


def _group_name(name: str) -> str:
    if "/" in name or not name.strip(". ") or not name.isprintable():
        raise ValueError(f"{name!r} cannot label a group of the results. Use a word without '/'.")
    if name in RESERVED_GROUPS:
        raise ValueError(f"{name!r} is a group of the results. Choose another name.")
    return name


class Variant(Options):
    """Its other keys replace those of `data`, but `derive`, `where` and `events` add to theirs."""

    model_config = ConfigDict(extra="allow")

    by: str | None = None
    """A column whose levels are analysed apart, with the transforms and quantile cuts of the whole sample."""
    methods: Entries | None = None
    """Names of the spec's methods, or entries of its own. Default: all the spec's."""

    @classmethod
    def _valid_keys(cls) -> list[str]:
        return [*cls.model_fields, *DataSpec.model_fields]

    @property
    def changes(self) -> dict[str, Any]:
        """The keys of `data` that it states."""
        return self.model_extra or {}


class Validation(Options):
    """Cross-validation on folds that all the methods share."""

    folds: int | str = 5
    """How many folds to deal the rows or clusters into, or the column that labels them."""

    @field_validator("folds")
    @classmethod
    def _within_limits(cls, folds: int | str) -> int | str:
        if isinstance(folds, int) and not 2 <= folds <= MOST_FOLDS:
            raise ValueError(f"should be from 2 to {MOST_FOLDS}, not {folds}.")
        return folds


GridValue = Annotated[Any, BeforeValidator(lambda given: given.item() if isinstance(given, np.generic) else given)]


class StudySpec(Options):
    """A simulation study."""

    replicates: int = Field(default=100, ge=1)
    """Data sets to draw for each scenario."""
    grid: dict[str, Annotated[list[GridValue], Field(min_length=1)]] = Field(default={})
    """The values to try of the simulator's options. Each combination is a scenario."""


class TablesSpec(Options):
    """Choices for the paper's tables."""

    p_values: bool = False
    """Whether Table 1 tests each column for a difference between its groups."""


class Spec(Options):
    """One analysis: its data and its methods."""

    seed: int = Field(default=0, ge=0)
    """Fixes every random number."""
    defaults: Literal["calibrated", "published"] = "calibrated"
    """For the options left out: the values that hold their error rates, or those of the papers and R packages."""
    data: DataSpec
    """The table, and the part that each column plays."""
    methods: Entries
    """The methods to fit and compare."""
    variants: dict[str, Variant] = Field(default={})
    """Sensitivity and subgroup analyses, by name."""
    validation: Validation | None = Field(default=None, alias="validate")
    """Held-out prediction error of every method that predicts, on the same folds."""
    tables: TablesSpec | None = None
    """Choices for the paper's tables."""
    study: StudySpec | None = None
    """Fit every method to many data sets from `data.simulate`, and measure how well it does."""

    @model_validator(mode="before")
    @classmethod
    def _with_published_values(cls, given: Any) -> Any:
        if (
            isinstance(given, Mapping)
            and given.get("defaults") == "published"
            and isinstance(given.get("data"), Mapping)
        ):
            return {**given, "data": {**DataSpec.published, **given["data"]}}
        return given

    @field_validator("variants")
    @classmethod
    def _names_are_groups(cls, variants: dict[str, Variant]) -> dict[str, Variant]:
        return {_group_name(name): variant for name, variant in variants.items()}


class EntryKeys(Options):
    """What any method's entry may carry beside the method's own options."""

    name: Annotated[str, AfterValidator(_group_name)] | None = None
    """Its label in the results. Default: the value of `use`."""
    select: Any = None
    """The selection rule. Default: the method's own."""
    ignore: list[DesignKey] = Field(default=[])
    """Keys of `data` that this method is to fit without. Its results say so."""
