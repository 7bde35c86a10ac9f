"""What a run records of the rows and the columns that it analysed."""

from collections.abc import Callable
from dataclasses import dataclass

from mixfw.plugin.family import FAMILIES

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
class Analysis:
    """The columns and the rows that the methods were given."""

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
    non_detects: dict[str, int]
    labels: dict[str, str]
    imputations: int

    @property
    def filters(self) -> list[FlowStep]:
        """The steps of `where`, one of which may itself be named `COMPLETE`."""
        return self.flow[: max(place for place, step in enumerate(self.flow) if step.name == COMPLETE)]

    @property
    def rows_eligible(self) -> int:
        return self.filters[-1].rows if self.filters else self.rows_read

    @property
    def rows_complete(self) -> int:
        return self.flow[len(self.filters)].rows

    @property
    def subgroup(self) -> str:
        """Such as `sex is F`, or empty for the whole sample."""
        return "" if self.flow[-1].name == COMPLETE else self.flow[-1].condition

    def event_text(self, label: Callable[[str], str] = str) -> str:
        """Such as `died = 1`, for a survival or a binomial outcome, and else empty."""
        column = self.event or self.outcome
        return f"{label(column)} = {self.levels[column][-1]}" if FAMILIES[self.family].has_event else ""
