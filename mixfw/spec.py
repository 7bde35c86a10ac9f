"""The spec: its keys, and the plugins that its entries name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mixfw.errors import InputError, listing, under
from mixfw.options import Names, Options
from mixfw.plugin import Method, Rule, ScoreKind
from mixfw.problem import DesignKey, Family
from mixfw.readers.files import decode, read_bytes
from mixfw.registry import Registry
from mixfw.results import RESERVED_GROUPS
from mixfw.yamlfile import Document, parse_yaml

Entries = Annotated[list[Any], BeforeValidator(lambda given: [given] if isinstance(given, str | Mapping) else given)]


class SurvivalOutcome(Options):
    time: str
    """The column of follow-up times."""
    event: str
    """The column that is 1 where follow-up ended in the event."""


Outcome = str | SurvivalOutcome


def outcome_columns(outcome: Outcome) -> list[str]:
    return [outcome] if isinstance(outcome, str) else [outcome.time, outcome.event]


class DataSpec(Options):
    path: Path | None = None
    """A CSV, TSV or Excel file, relative to the spec."""
    sheet: str | None = None
    """The workbook's sheet. Default: the one that holds the outcome."""
    simulate: Any = None
    """A simulator, in place of `path`."""
    outcome: Outcome | Annotated[list[Outcome], Field(min_length=1)]
    """The outcome's column, {time, event}, or a list of those to analyse in turn."""
    features: Names = Field(min_length=1)
    """The candidates to select among: names, globs or a:b ranges."""
    covariates: Names = Field(default=[])
    """Columns that are adjusted for, and never selected."""
    categorical: dict[str, str | None] | Names = Field(default=[])
    """Columns of codes to treat as levels. A mapping names each one's reference level."""
    transform: Entries = Field(default=[])
    """Transforms, in order."""
    family: Family | None = None
    """Default: binomial for an outcome with two values, survival for {time, event}, else gaussian."""
    id: str | None = None
    """The column that labels the rows."""
    weights: str | None = None
    """The column of sampling weights."""
    offset: str | None = None
    """The column of offsets on the link scale."""
    cluster: str | None = None
    """The column that names each row's cluster or subject."""

    @model_validator(mode="after")
    def _survival_has_two_columns(self) -> Self:
        if self.family and any((self.family == "survival") == isinstance(one, str) for one in self.outcomes):
            raise ValueError("the family survival, and no other, takes `outcome: {time: COLUMN, event: COLUMN}`.")
        return self

    @property
    def outcomes(self) -> list[Outcome]:
        return self.outcome if isinstance(self.outcome, list) else [self.outcome]


class Spec(Options):
    seed: int = Field(default=0, ge=0)
    """Fixes every random number."""
    data: DataSpec
    """The table, and the part that each column plays."""
    methods: Entries
    """The methods to fit and compare."""


def _group_name(name: str) -> str:
    if "/" in name or not name.strip(". ") or not name.isprintable():
        raise ValueError(f"{name!r} cannot label a method. Use a word without '/'.")
    if name in RESERVED_GROUPS:
        raise ValueError(f"{name!r} is a group of the results. Choose another name.")
    return name


class EntryKeys(Options):
    """What any method's entry may carry beside the method's own options."""

    name: Annotated[str, AfterValidator(_group_name)] | None = None
    """Its label in the results. Default: the value of `use`."""
    select: Any = None
    """The selection rule. Default: the method's own."""
    ignore: list[DesignKey] = Field(default=[])
    """Keys of `data` that this method is to fit without. Its results say so."""


@dataclass(frozen=True)
class MethodEntry:
    name: str
    method: Method
    rule: Rule
    ignore: tuple[DesignKey, ...]

    def resolved(self) -> dict[str, Any]:
        ignore = {"ignore": list(self.ignore)} if self.ignore else {}
        return {**self.method.entry(), "name": self.name, "select": self.rule.entry(), **ignore}


@dataclass(frozen=True)
class Source:
    """A spec as the user gave it, from a file or as a mapping."""

    document: Document
    path: Path | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @contextmanager
    def located(self) -> Iterator[None]:
        """Begin the refusals raised inside with the file, the line and the key at fault."""
        try:
            yield
        except InputError as error:
            place = [f"{self.path}:{self.document.line_of(error.key)}"] if self.path else []
            if keys := [step for step in error.key if isinstance(step, str) and step != "use"]:
                place.append(".".join(keys))
            raise InputError(": ".join([*place, str(error)]), *error.key) from None


def open_spec(spec: str | Path | Mapping[str, Any]) -> Source:
    if isinstance(spec, Mapping):
        return Source(Document(dict(spec), {}))
    path = Path(spec)
    return Source(parse_yaml(decode(read_bytes(path), path.name), str(path)), path)


def method_entries(spec: Spec, registry: Registry) -> list[MethodEntry]:
    entries: list[MethodEntry] = []
    for index, given in enumerate(spec.methods):
        with under("methods", index):
            entry = _method_entry(given, registry)
            if entry.name in (earlier.name for earlier in entries):
                raise InputError(f"two methods are labelled {entry.name!r}. Give this one a `name` of its own.")
            entries.append(entry)
    return entries


def _method_entry(given: Any, registry: Registry) -> MethodEntry:
    method = registry.create(Method, given, list(EntryKeys.model_fields))
    stated = given if isinstance(given, Mapping) else {}
    keys = EntryKeys.parse({key: stated[key] for key in EntryKeys.model_fields if key in stated})
    with under("select"):
        entry = method.default_rule() if keys.select is None else keys.select
        rule = rule_for(method.use, method.capabilities().score_kind, entry, registry)
    return MethodEntry(keys.name or method.use, method, rule, tuple(keys.ignore))


def rule_for(use: str, kind: ScoreKind, entry: Any, registry: Registry) -> Rule:
    rule = registry.create(Rule, entry)
    if rule.methods is not None and use not in rule.methods:
        raise InputError(f"the rule {rule.use} is for {listing(rule.methods)} only. Choose another rule.")
    if kind not in rule.kinds:
        fitting = listing(cls.use for cls in registry.classes(Rule) if kind in cls.kinds and not cls.methods)
        raise InputError(
            f"the rule {rule.use} is for scores of kind {' or '.join(rule.kinds)}, "
            f"and this method's are of kind {kind}. Choose from: {fitting}."
        )
    return rule
