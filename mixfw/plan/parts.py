"""What a plan holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import xarray as xr

from mixfw.data.assembly.files import Files
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.provenance import Analysis, RunRecord
from mixfw.data.sources import Simulated
from mixfw.numerics.arrays import Ints
from mixfw.plugin import Transform
from mixfw.plugin.problem import DesignKey, Problem
from mixfw.spec.entries import MethodEntry

Split = Callable[[Ints], Problem]
"""Given the training rows, all the rows with their transforms learnt on those."""


@dataclass(frozen=True)
class PlannedFit:
    """One method on one outcome, ready to be fitted."""

    entry: MethodEntry
    problems: Sequence[Problem]
    """One, or one for each imputation."""
    splits: Sequence[Split]
    """For each of `problems`."""
    ignored: tuple[DesignKey, ...]
    warnings: Sequence[str] = ()

    @property
    def problem(self) -> Problem:
        """The only problem, or the first imputation's."""
        return self.problems[0]


@dataclass(frozen=True)
class OutcomePlan:
    """All the fits to one outcome, with the rows that they share."""

    fits: list[PlannedFit]
    analysis: Analysis
    prepared: Sequence[Prepared]
    """One, or one for each imputation."""
    folds: Sequence[Ints]
    """With `validate`, each row's fold for each of `prepared`."""
    truth: xr.Dataset | None

    @property
    def label(self) -> str:
        """What the results call the outcome."""
        return self.analysis.label

    @property
    def transforms(self) -> list[Transform]:
        """The spec's transforms, each with its columns by name."""
        return self.prepared[0].transforms


@dataclass(frozen=True)
class Plan:
    """All that a run or one of its variants will fit."""

    seed: int
    outcomes: list[OutcomePlan]
    simulated: Simulated | None
    resolved_spec: dict[str, Any]
    files: Files
    versions: Mapping[str, str]
    """Of the plugins' packages."""
    variants: Mapping[str, "Plan"] = field(default_factory=dict)
    """By their path under the group `variants`: the name, and with `by` also the level."""
    unfitted: Sequence[str] = ()
    """For a subgroup, a sentence on each of the other subgroups that was too small."""

    @cached_property
    def record(self) -> RunRecord:
        """What the results will store of the spec and the rows."""
        variants = {path: variant.record for path, variant in self.variants.items()}
        return RunRecord(self.resolved_spec, [outcome.analysis for outcome in self.outcomes], variants)

    @property
    def validated(self) -> OutcomePlan | None:
        """The first outcome that has folds, here or in a variant."""
        return next((own for plan in (self, *self.variants.values()) for own in plan.outcomes if own.folds), None)

    @property
    def costs(self) -> Iterator[str]:
        """What the user should know of the work ahead."""
        for path, plan in {"": self, **self.variants}.items():
            prefix = f"{path}: " if path else ""
            for outcome in plan.outcomes:
                for fit in outcome.fits:
                    if cost := fit.entry.rule.cost(fit.problem):
                        yield f"{prefix}{plan.record.naming(fit.entry.name, outcome.label)}: {cost}"
