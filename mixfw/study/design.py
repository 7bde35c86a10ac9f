"""What a study holds: its scenarios, and the recipe for each one's data sets."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from mixfw.assembly.files import Files
from mixfw.plan import Plan
from mixfw.plan.analysis import Analyses, Setting
from mixfw.plugin import Simulator, Transform
from mixfw.registry import Registry
from mixfw.spec import DataSpec, MethodEntry
from mixfw.wording import as_stated, listing

# Few enough for a spreadsheet to keep every digit.
SEED_BYTES = 6
ONLY_SCENARIO = "all"


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to draw a scenario's data sets and fit them."""

    seed: int
    identity: str
    """The simulator's options, however they were written."""
    data: DataSpec
    entries: Sequence[MethodEntry]
    files: Files

    def seed_of(self, replicate: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {self.identity} {replicate}".encode()).digest()[:SEED_BYTES])

    def analyses(self, replicate: int, registry: Registry, frame: pd.DataFrame | None = None) -> Analyses:
        setting = Setting(self.seed_of(replicate), self.files, registry, frame)
        return Analyses(self.data, dict(enumerate(self.entries)), setting)


@dataclass(frozen=True)
class Scenario:
    values: Mapping[str, Any]
    """Of the grid's keys."""
    recipe: Recipe
    simulator: Simulator
    transforms: Sequence[Transform]
    columns: Sequence[str]
    """All that are used, those that the methods' options name included. Their gaps drop rows for all methods alike."""
    features: Sequence[str]
    resolved_data: Mapping[str, Any]
    costs: Sequence[str]

    @classmethod
    def of(cls, values: Mapping[str, Any], recipe: Recipe, simulator: Simulator, plan: Plan) -> Self:
        """`plan` is that of one of its data sets."""
        first, resolved = plan.outcomes[0], plan.resolved_spec["data"]
        columns = sorted({name for outcome in plan.outcomes for name in outcome.prepared[0].sample.columns})
        return cls(
            values, recipe, simulator, first.transforms, columns, first.analysis.features, resolved, [*plan.costs]
        )

    @property
    def label(self) -> str:
        return label_of(self.values)


@dataclass(frozen=True)
class Study:
    replicates: int
    grid: Mapping[str, Sequence[Any]]
    scenarios: Sequence[Scenario]
    example: Plan
    """One data set of the first scenario."""
    resolved_spec: dict[str, Any]

    @property
    def entries(self) -> Sequence[MethodEntry]:
        return self.scenarios[0].recipe.entries

    @property
    def outcomes(self) -> list[str]:
        return [outcome.label for outcome in self.example.outcomes]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for scenario in self.scenarios for name in scenario.features))

    @property
    def caveats(self) -> dict[str, str]:
        """By model: what is to stand wherever its numbers do."""
        return {
            fit.entry.name: listing(f"ignores {key}" for key in fit.ignored) for fit in self.example.outcomes[0].fits
        }

    @property
    def n_results(self) -> int:
        return len(self.scenarios) * self.replicates * len(self.outcomes) * len(self.entries)

    @property
    def costs(self) -> list[str]:
        costs = dict.fromkeys(cost for scenario in self.scenarios for cost in scenario.costs)
        return [f"In each replicate, {cost}" for cost in costs]

    @property
    def warnings(self) -> list[str]:
        return self.example.warnings

    def is_numeric(self, key: str) -> bool:
        return all(type(value) in (int, float) for value in self.grid[key])


def label_of(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_stated(value)}" for key, value in values.items()) or ONLY_SCENARIO
