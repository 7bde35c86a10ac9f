"""Works out a study's scenarios, and the recipe for each one's data sets. Every refusal happens here."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from mixfw.base.errors import InputError, at_key, with_context
from mixfw.base.wording import listing
from mixfw.data.assembly.files import Files
from mixfw.data.provenance import RunRecord
from mixfw.plan import Plan
from mixfw.plan.analysis import Analyses, Setting
from mixfw.plugin import Simulator, Transform
from mixfw.plugin.options import FeatureFile, refuse_unknown_keys
from mixfw.spec.entries import MethodEntry, method_entries
from mixfw.spec.models import DataSpec, Spec, StudySpec
from mixfw.spec.registry import Registry
from mixfw.spec.source import Source
from mixfw.study.grid import label_of, scenarios_of

# Few enough for a spreadsheet to keep every digit.
SEED_BYTES = 6

MOST_SCENARIOS = 1000
MOST_SCORES = 10**9
# A data set may be refused by chance. A scenario is at fault if this many are in a row.
TRIAL_REPLICATES = 10


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to draw a scenario's data sets and fit them."""

    seed: int
    identity: str
    """The simulator's options, however they were written."""
    data: DataSpec
    entries: Sequence[MethodEntry]
    files: Files
    defaults: str

    def seed_of(self, replicate: int) -> int:
        """A replicate's seed, which depends on its scenario's options and not on the scenario's place."""
        return int.from_bytes(hashlib.sha256(f"{self.seed} {self.identity} {replicate}".encode()).digest()[:SEED_BYTES])

    def analyses(self, replicate: int, registry: Registry, frame: pd.DataFrame | None = None) -> Analyses:
        """Draw a replicate's table, and prepare its rows."""
        setting = Setting(self.seed_of(replicate), self.files, registry.with_defaults(self.defaults), frame)
        return Analyses(self.data, dict(enumerate(self.entries)), setting)


@dataclass(frozen=True)
class Scenario:
    """One combination of the grid's values."""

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
        columns = sorted({name for outcome in plan.outcomes for name in outcome.prepared[0].raw})
        return cls(
            values, recipe, simulator, first.transforms, columns, first.analysis.features, resolved, [*plan.costs]
        )

    @property
    def label(self) -> str:
        """Such as `rows=200, r2=0.1`."""
        return label_of(self.values)


@dataclass(frozen=True)
class Study:
    """All that a study will draw and fit."""

    replicates: int
    grid: Mapping[str, Sequence[Any]]
    scenarios: Sequence[Scenario]
    example: Plan
    """One data set of the first scenario."""
    record: RunRecord
    """The study's resolved spec, with the analyses of `example`."""

    @property
    def entries(self) -> Sequence[MethodEntry]:
        """The spec's methods."""
        return self.scenarios[0].recipe.entries

    @property
    def outcomes(self) -> list[str]:
        """The outcomes' labels."""
        return [outcome.label for outcome in self.example.outcomes]

    @property
    def features(self) -> list[str]:
        """The features of all the scenarios."""
        return list(dict.fromkeys(name for scenario in self.scenarios for name in scenario.features))

    @property
    def caveats(self) -> dict[str, str]:
        """By model: what is to stand wherever its numbers do."""
        return {
            fit.entry.name: listing(f"ignores {key}" for key in fit.ignored) for fit in self.example.outcomes[0].fits
        }

    @property
    def n_results(self) -> int:
        """The number of selections: one for each scenario, replicate, outcome and method."""
        return len(self.scenarios) * self.replicates * len(self.outcomes) * len(self.entries)

    @property
    def costs(self) -> list[str]:
        """What the user should know of the work ahead."""
        costs = dict.fromkeys(cost for scenario in self.scenarios for cost in scenario.costs)
        return [f"In each replicate, {cost}" for cost in costs]


def plan_study(source: Source, registry: Registry, frame: pd.DataFrame | None = None) -> Study:
    """Check each scenario on a trial data set, and list them."""
    with source.located():
        spec = source.spec
        stated, registry = spec.study or StudySpec(), registry.with_defaults(spec.defaults)
        _refuse_what_cannot_combine(spec)
        entries, files = method_entries(spec.methods, registry), Files(source.folder)
        scenarios, example = [], None
        for values, simulate, simulator in _cells(spec.data.simulate, stated.grid, registry):
            data = spec.data.model_copy(update={"simulate": simulate})
            recipe = Recipe(spec.seed, _identity(simulator), data, entries, files, spec.defaults)
            with _in_scenario(values, stated.grid):
                plan = _trial(recipe, registry, frame)
            scenarios.append(Scenario.of(values, recipe, simulator, plan))
            example = example or plan
        assert example is not None
        resolved = {"data": _resolved_data(spec.data, scenarios), "study": stated.model_dump(mode="json")}
        whole = {**example.resolved_spec, "seed": spec.seed, **resolved}
        study = Study(stated.replicates, stated.grid, scenarios, example, RunRecord(whole, example.record.analyses))
        if (scores := study.n_results * len(study.features)) > MOST_SCORES:
            raise InputError(
                f"this study would hold {scores:,} scores, and the limit is {MOST_SCORES:,}. "
                "Use fewer replicates, or give each scenario a spec of its own.",
                "study",
            )
    return study


def _refuse_what_cannot_combine(spec: Spec) -> None:
    data, whole_table = spec.data, "the simulator draws a study's whole table"
    if data.simulate is None:
        raise InputError(
            "a study draws its data sets. State a simulator under `data.simulate`; "
            "{use: resample, like: FILE, signal: ...} draws from a real table.",
            "study",
        )
    if not spec.methods:
        raise InputError("a study measures methods. List at least one.", "methods")
    clashes: dict[tuple[str, ...], tuple[Any, str]] = {
        ("variants",): (spec.variants, "give each variant a study of its own, with the same seed"),
        ("tables",): (spec.tables, "a study has no Table 1"),
        ("validate",): (spec.validation, "a study measures selections and effects, not predictions"),
        ("data", "imputations"): (data.imputations, "no simulator draws imputations"),
        ("data", "join"): (data.join, whole_table),
        ("data", "features"): (isinstance(data.features, FeatureFile), f"{whole_table}, so name its columns"),
    }
    for key, (is_stated, why) in clashes.items():
        if is_stated:
            raise InputError(f"this cannot be combined with `study`: {why}. Remove one of the two.", *key)


def _cells(
    simulate: Any, grid: Mapping[str, Sequence[Any]], registry: Registry
) -> list[tuple[dict[str, Any], Any, Simulator]]:
    """Each scenario's values, its entry under `data.simulate`, and its simulator."""
    base = {"use": simulate} if isinstance(simulate, str) else simulate
    named = [cls for cls in registry.classes(Simulator) if isinstance(base, Mapping) and cls.use == base.get("use")]
    if len(named) != 1:
        with at_key("data", "simulate"):
            registry.create(Simulator, base)
    with at_key("study", "grid"):
        refuse_unknown_keys(grid, named[0].model_fields)
        if (count := math.prod(map(len, grid.values()))) > MOST_SCENARIOS:
            raise InputError(f"its keys cross to {count:,} scenarios, and the limit is {MOST_SCENARIOS:,}. List fewer.")
    cells = []
    seen: dict[str, str] = {}
    for values in scenarios_of(grid):
        entry = {key: value for key, value in {**base, **values}.items() if value is not None or key not in values}
        with _in_scenario(values, grid), at_key("data", "simulate"):
            simulator = registry.create(Simulator, entry)
        cells.append((values, entry, simulator))
        for sameness in (simulator.model_dump_json(), label_of(values)):
            if sameness in seen:
                twice = f"the scenarios {seen[sameness]} and {label_of(values)} are the same"
                raise InputError(f"{twice}. List each value once.", "study", "grid")
            seen[sameness] = label_of(values)
    return cells


def _identity(simulator: Simulator) -> str:
    """Without defaults and paths, so that neither a new option nor a moved file changes a seed."""
    stated = simulator.model_dump(mode="json", exclude_defaults=True, exclude=set(simulator.inputs()))
    return json.dumps([simulator.use, stated], sort_keys=True)


def _trial(recipe: Recipe, registry: Registry, frame: pd.DataFrame | None) -> Plan:
    refusals = []
    for replicate in range(1, TRIAL_REPLICATES + 1):
        try:
            analyses = recipe.analyses(replicate, registry, frame)
            _refuse_features_without_truth(analyses)
            return analyses.whole()
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _refuse_features_without_truth(analyses: Analyses) -> None:
    drawn = analyses.origin.simulated.simulation.table if analyses.origin.simulated else {}
    features = analyses.roles.names["features"]
    if derived := [name for name in features if name not in drawn or name in analyses.data.derive]:
        raise InputError(
            f"the simulator does not draw {listing(derived)}, so the truth about it is unknown. "
            "Derive it under `data.simulate`, or use a `transform`.",
            "data",
            "features",
        )


@contextmanager
def _in_scenario(values: Mapping[str, Any], grid: Mapping[str, Sequence[Any]]) -> Iterator[None]:
    """Name the scenario, and place the refusal of a value from the grid at that value."""
    try:
        with with_context(f"In the scenario {label_of(values)}." if values else ""):
            yield
    except InputError as error:
        match error.key:
            case ("data", "simulate", str(option), *within) if option in values:
                error.key = ("study", "grid", option, grid[option].index(values[option]), *within)
        raise


def _resolved_data(data: DataSpec, scenarios: Sequence[Scenario]) -> dict[str, Any]:
    """What the scenarios share. A key that resolves differently among them stays as it was stated."""
    first, *others = (scenario.resolved_data for scenario in scenarios)
    stated = data.model_dump(mode="json")
    resolved = {
        key: own if all(own == other.get(key) for other in others) else stated[key] for key, own in first.items()
    }
    resolved["simulate"] = {
        key: value
        for key, value in first["simulate"].items()
        if key not in scenarios[0].values and all(other["simulate"].get(key) == value for other in others)
    }
    return {key: value for key, value in resolved.items() if value}
