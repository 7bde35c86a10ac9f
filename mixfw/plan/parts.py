"""What a plan holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from mixfw.base.wording import listing
from mixfw.data.assembly.files import Files
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.provenance import Analysis
from mixfw.data.sources import Simulated
from mixfw.numerics.arrays import Ints
from mixfw.plugin import Transform
from mixfw.plugin.problem import DesignKey, Problem
from mixfw.spec.entries import MethodEntry

Split = Callable[[Ints], Problem]
"""Given the training rows, all the rows with their transforms learnt on those."""


@dataclass(frozen=True)
class Fit:
    entry: MethodEntry
    problems: Sequence[Problem]
    """One, or one for each imputation."""
    splits: Sequence[Split]
    """For each of `problems`."""
    ignored: tuple[DesignKey, ...]
    warnings: Sequence[str] = ()

    @property
    def problem(self) -> Problem:
        return self.problems[0]


@dataclass(frozen=True)
class OutcomePlan:
    label: str
    fits: list[Fit]
    analysis: Analysis
    prepared: Sequence[Prepared]
    """One, or one for each imputation."""
    folds: Sequence[Ints]
    """With `validate`, each row's fold for each of `prepared`."""
    truth: xr.Dataset | None

    @property
    def transforms(self) -> list[Transform]:
        return self.prepared[0].transforms


@dataclass(frozen=True)
class Plan:
    seed: int
    outcomes: list[OutcomePlan]
    listed: bool
    """Whether `data.outcome` is a list, which gives the results the dimension `outcome`."""
    simulated: Simulated | None
    resolved_spec: dict[str, Any]
    files: Files
    versions: Mapping[str, str]
    """Of the plugins' packages."""
    variants: Mapping[str, "Plan"] = field(default_factory=dict)
    """By their path under the group `variants`: the name, and with `by` also the level."""

    @property
    def analyses(self) -> list[Analysis]:
        return [outcome.analysis for outcome in self.outcomes]

    @property
    def validated(self) -> OutcomePlan | None:
        """The first outcome that has folds, here or in a variant."""
        return next((own for plan in (self, *self.variants.values()) for own in plan.outcomes if own.folds), None)

    @property
    def warnings(self) -> list[str]:
        """About the data. One that does not hold for every outcome names those for which it does."""
        raised: dict[str, list[str]] = {}
        for outcome in self.outcomes:
            for message in outcome.analysis.warnings:
                raised.setdefault(message, []).append(outcome.label)
        return [
            message if len(labels) == len(self.outcomes) else f"{listing(labels)}: {message}"
            for message, labels in raised.items()
        ]

    @property
    def costs(self) -> Iterator[str]:
        """What the user should know of the work ahead."""
        for path, plan in {"": self, **self.variants}.items():
            prefix = f"{path}: " if path else ""
            for outcome in plan.outcomes:
                for fit in outcome.fits:
                    if cost := fit.entry.rule.cost(fit.problem):
                        yield f"{prefix}{plan.naming(fit.entry.name, outcome)}: {cost}"

    def naming(self, name: str, outcome: OutcomePlan) -> str:
        """A method's name in a message."""
        return f"{name} ({outcome.label})" if self.listed else name
