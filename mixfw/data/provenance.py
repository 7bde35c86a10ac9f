"""What a run records of the rows and the columns that it analysed. A report needs these records, and no data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mixfw.base.wording import listing
from mixfw.plugin.family import FAMILIES
from mixfw.plugin.labels import Labels

MOST_OUTCOMES_SHOWN = 12
DESIGN_WORDS = {
    "weights": "sampling weights",
    "offset": "offset",
    "cluster": "clusters",
    "strata": "strata",
    "matched": "matched sets",
    "entry": "delayed entry",
}
COMPLETE = "complete"
"""The step of the flow that drops the rows with a gap. Those of `where` precede it, and only a subgroup's follows."""


@dataclass(frozen=True)
class FlowStep:
    """A step of the participant flow, with the rows left after it."""

    name: str
    condition: str
    rows: int
    unknown: int = 0
    """Of the rows that it dropped, those where the condition was missing."""


@dataclass(frozen=True)
class AppliedTransform:
    """A transform, with the columns that it changed and the options that differ from its defaults."""

    use: str
    columns: list[str]
    options: dict[str, Any]
    reads: list[str] = field(default_factory=list)
    """The options that name a column."""


@dataclass(frozen=True)
class Analysis:
    """The columns and the rows that the methods were given for one outcome."""

    label: str
    """The outcome's column, or `time:event` where several outcomes share their time."""
    source: str
    outcome: str
    event: str | None
    family: str
    features: list[str]
    covariates: list[str]
    levels: dict[str, list[str]]
    rows_read: int
    rows_used: int
    missing: dict[str, int]
    warnings: list[str]
    flow: list[FlowStep]
    transforms: list[AppliedTransform]
    non_detects: dict[str, int] = field(default_factory=dict)
    """For each column that has a limit of detection, the rows under it."""
    limits: dict[str, list[float]] = field(default_factory=dict)
    """The lowest and the highest limit of each of those, where it is stated or follows from the filled values."""
    prefilled: list[str] = field(default_factory=list)
    """The features whose non-detects were recognised from the value that a laboratory had given them."""
    expected: list[str] = field(default_factory=list)
    """The columns whose non-detects got their expected values from a censored regression."""
    labels: dict[str, str] = field(default_factory=dict)
    feature_gaps: int = 0
    """The features' blank cells in the rows used, where the methods allow any."""
    imputations: int = 0
    imputed: dict[str, int] = field(default_factory=dict)
    """Under `impute`, the gaps of each column that was imputed, which are 0 if it has only non-detects."""
    subgroup: list[str] | None = None
    """For a subgroup, its column and its level."""
    cases: int | None = None
    """The rows that have the event, where the outcome has one."""
    design: list[str] = field(default_factory=list)
    """The keys of the design that it has, such as `weights`."""
    design_size: str = ""
    """Such as `12 clusters`."""
    coded: list[str] = field(default_factory=list)
    """The covariates that became factors because they hold a few whole numbers."""
    entry: str | None = None
    """The column of a survival outcome's times of entry."""
    folds: int = 0
    """Those of `validate`."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """Those that each glob matched."""
    acting: list[str] | None = None
    """In a simulated table, the features that act on the outcome."""

    @cached_property
    def shown(self) -> Labels:
        """Gives what readers see a column called."""
        return Labels(self.labels, [self.outcome, *self.features, *self.covariates])

    @property
    def detection_rates(self) -> dict[str, float]:
        """For each column that has a limit of detection, the share of its measurements that detected it."""
        measured = {name: self.rows_used - self.imputed.get(name, 0) for name in self.non_detects}
        return {name: 1 - count / max(measured[name], 1) for name, count in self.non_detects.items()}

    @property
    def filters(self) -> list[FlowStep]:
        """The steps of `where`, one of which may itself be named `COMPLETE`."""
        return self.flow[: max(place for place, step in enumerate(self.flow) if step.name == COMPLETE)]

    @property
    def rows_eligible(self) -> int:
        """The rows that `where` kept."""
        return self.filters[-1].rows if self.filters else self.rows_read

    @property
    def rows_complete(self) -> int:
        """The eligible rows that have no gap, in all subgroups together."""
        return self.flow[len(self.filters)].rows

    @property
    def rows_text(self) -> str:
        """Such as `cohort.csv: 98 of 120 rows used, 22 not eligible`."""
        losses = {
            "not eligible": self.rows_read - self.rows_eligible,
            "dropped for missing values": self.rows_eligible - self.rows_complete,
        }
        used = f"{self.source}: {self.rows_used:,} of {self.rows_read:,} rows used"
        return used + "".join(f", {count:,} {why}" for why, count in losses.items() if count)

    @property
    def subgroup_text(self) -> str:
        """Such as `sex is F`, or empty for the whole sample."""
        if self.subgroup:
            return f"{self.shown(self.subgroup[0])} is {self.subgroup[1]}"
        return "" if self.flow[-1].name == COMPLETE else self.flow[-1].condition

    @property
    def title(self) -> str:
        """The outcome as it was analysed, such as `log(IQ)`."""
        title = self.shown.term(self.label, ":")
        for transform in self.transforms:
            if self.outcome in transform.columns:
                title = f"{transform.use}({title})"
        return title

    @property
    def quantity(self) -> str:
        """What rises with a positive effect, such as `the chance of died = 1`."""
        reference = f"{self.shown(self.outcome)} = {self.levels.get(self.outcome, [''])[0]}"
        words = {"outcome": self.title, "event": self.event_text(self.shown), "reference": reference}
        return FAMILIES[self.family].quantity.format(**words)

    def event_text(self, labels: Callable[[str], str] = str) -> str:
        """Such as `died = 1`. Empty for an outcome that has no event."""
        column = self.event or self.outcome
        has_event = FAMILIES[self.family].has_event and column in self.levels
        return f"{labels(column)} = {self.levels[column][-1]}" if has_event else ""

    def transforms_text(self, labels: Labels, separator: str = "; ") -> str:
        """Such as `log of the features (base 2)`."""

        def applied(transform: AppliedTransform) -> str:
            stated = transform.options | {option: labels(transform.options[option]) for option in transform.reads}
            options = listing(f"{key} {f'{own:g}' if isinstance(own, float) else own}" for key, own in stated.items())
            targets = "the features" if transform.columns == self.features else listing(map(labels, transform.columns))
            return f"{transform.use} of {targets}" + (f" ({options})" if options else "")

        return separator.join(map(applied, self.transforms))


@dataclass(frozen=True)
class RunRecord:
    """A run or one of its variants: the resolved spec, and the analysis of each outcome."""

    spec: Mapping[str, Any]
    analyses: list[Analysis]
    variants: Mapping[str, "RunRecord"] = field(default_factory=dict)
    """By their path under the group `variants`: the name, and with `by` also the level."""

    @property
    def listed(self) -> bool:
        """Whether `data.outcome` is a list, which gives the results the dimension `outcome`."""
        return isinstance(self.spec["data"]["outcome"], list)

    @property
    def has_many_outcomes(self) -> bool:
        """Whether they are too many to be told of one by one."""
        return len(self.analyses) > MOST_OUTCOMES_SHOWN

    @property
    def model_names(self) -> list[str]:
        """The `name` of each entry under `methods`."""
        return [entry["name"] for entry in self.spec["methods"]]

    @property
    def warnings(self) -> list[str]:
        """About the data. One that does not hold for every outcome names those for which it does."""
        raised: dict[str, list[str]] = {}
        for analysis in self.analyses:
            for message in analysis.warnings:
                raised.setdefault(message, []).append(analysis.label)
        return [
            message if len(labels) == len(self.analyses) else f"{listing(labels)}: {message}"
            for message, labels in raised.items()
        ]

    def naming(self, model: str, outcome: str) -> str:
        """A method's name in a message, with its outcome if there is a list of them."""
        return f"{model} ({outcome})" if self.listed else model


def labels_of_outcomes(columns: list[list[str]]) -> list[str]:
    """Each outcome's label, given its columns. Survival outcomes that share their time are `time:event`."""
    firsts = [names[0] for names in columns]
    return [names[0] if firsts.count(names[0]) == 1 else ":".join(names) for names in columns]
