"""Works out what to fit. Every refusal happens here, so `mixfw check` and `mixfw run` cannot disagree."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.errors import InputError, listing, under
from mixfw.plugin import Block, NewRows, Transform
from mixfw.prepare import Prepared, prepare
from mixfw.prepare.checks import levels_present
from mixfw.prepare.inputs import Input, input_columns, read_input
from mixfw.prepare.roles import outcome_labels
from mixfw.problem import DesignKey, Problem
from mixfw.readers.table import Table
from mixfw.registry import Registry
from mixfw.sources import Origin, Simulated, data_origin
from mixfw.spec import MethodEntry, Source, Spec, method_entries
from mixfw.store import Analysis
from mixfw.truth import truth_of

Inputs = Mapping[str, Input]


@dataclass(frozen=True)
class Fit:
    entry: MethodEntry
    problem: Problem
    ignored: tuple[DesignKey, ...]


@dataclass(frozen=True)
class OutcomePlan:
    label: str
    fits: list[Fit]
    analysis: Analysis
    transforms: list[Transform]
    truth: xr.Dataset | None


@dataclass(frozen=True)
class Plan:
    seed: int
    outcomes: list[OutcomePlan]
    listed: bool
    """Whether `data.outcome` is a list, which gives the results the dimension `outcome`."""
    simulated: Simulated | None
    resolved_spec: dict[str, Any]
    sha256: dict[str, str]
    plugin_versions: Mapping[str, str]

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

    def naming(self, name: str, outcome: OutcomePlan) -> str:
        """A method's name in a message."""
        return f"{name} ({outcome.label})" if self.listed else name


def make_plan(source: Source, registry: Registry, frame: pd.DataFrame | None = None) -> Plan:
    with source.located():
        spec = Spec.parse(source.document.content)
        entries = method_entries(spec, registry)
        origin = data_origin(spec, source.folder, registry, frame)
        table = origin.table
        inputs: list[Inputs] = []
        for index, entry in enumerate(entries):
            with under("methods", index):
                inputs.append(_read_inputs(entry, table, source))
        found = [item for by_option in inputs for item in by_option.values()]
        also = [cells for item in found for cells in item.cells]
        listed = isinstance(spec.data.outcome, list)
        with under("data", "outcome"):
            labels = outcome_labels(spec.data, table)
        outcomes = []
        for label, outcome in zip(labels, spec.data.outcomes, strict=True):
            with _naming(label if listed else None):
                with under("data"):
                    prepared = prepare(spec.data, outcome, table, also, registry)
                outcomes.append(_outcome_plan(label, prepared, origin, entries, inputs))
    return Plan(
        spec.seed,
        outcomes,
        listed,
        origin.simulated,
        _resolved_spec(spec, origin, outcomes, entries, from_frame=frame is not None),
        _digests([*origin.files, *(item.file for item in found if item.file)]),
        registry.versions,
    )


def _outcome_plan(
    label: str, prepared: Prepared, origin: Origin, entries: list[MethodEntry], inputs: list[Inputs]
) -> OutcomePlan:
    fits = []
    for index, entry in enumerate(entries):
        with under("methods", index):
            fits.append(_checked_fit(entry, prepared, inputs[index]))
    return OutcomePlan(label, fits, _analysis(prepared, origin.table), prepared.transforms, _truth(origin, prepared))


def _digests(files: list[Table]) -> dict[str, str]:
    """By name. Files of one name from different folders are numbered."""
    digests: dict[str, str] = {}
    for file in files:
        names = (file.source if copy == 1 else f"{file.source} ({copy})" for copy in count(1))
        digests[next(name for name in names if digests.get(name, file.sha256) == file.sha256)] = file.sha256
    return digests


@contextmanager
def _naming(outcome: str | None) -> Iterator[None]:
    """Say which of several outcomes the refusals raised inside were met with."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} (With the outcome {outcome}.)" if outcome else str(error), *error.key) from None


def _read_inputs(entry: MethodEntry, table: Table, source: Source) -> Inputs:
    inputs = {}
    for option, wanted in entry.method.inputs().items():
        with under(option):
            inputs[option] = read_input(wanted, table, source.folder)
    return inputs


def _checked_fit(entry: MethodEntry, prepared: Prepared, inputs: Inputs) -> Fit:
    ignored = tuple(key for key in entry.ignore if getattr(prepared.problem, key) is not None)
    columns = {}
    for option, found in inputs.items():
        with under(option):
            columns[option] = input_columns(found, prepared)
    n = len(prepared.problem.features)
    new = {o: c for o, c in columns.items() if isinstance(inputs[o].wanted, NewRows)}
    changes: dict[str, Any] = {
        "inputs": {o: Block.of(c) for o, c in columns.items() if o not in new},
        "new_rows": {
            o: replace(prepared.problem, features=Block.of(c[:n]), covariates=c[n:], rows=c[0].values)
            for o, c in new.items()
        },
        **dict.fromkeys(ignored),
    }
    problem = replace(prepared.problem, **changes)
    _refuse_beyond_capabilities(entry, problem)
    entry.method.check(problem)
    return Fit(entry, problem, ignored)


def _refuse_beyond_capabilities(entry: MethodEntry, problem: Problem) -> None:
    use, can = entry.method.use, entry.method.capabilities()
    if problem.family not in can.families:
        why = " (an outcome with two values)" if problem.family == "binomial" else ""
        raise InputError(
            f"{use} cannot fit the family {problem.family}{why}; it fits {listing(can.families)}. "
            "Remove the method, or state another `family` under `data`."
        )
    if beyond := [key for key in get_args(DesignKey) if getattr(problem, key) and key not in can.honours]:
        raise InputError(
            f"{use} cannot honour {' or '.join(f'`data.{key}`' for key in beyond)}. "
            f"Remove the method, or add `ignore: [{listing(beyond)}]` to its entry to fit without."
        )
    factors = [feature for feature in problem.features if feature.levels is not None]
    if factors and not can.factor_features:
        raise InputError(
            f"{use} needs numeric features, but {factors[0].name} has the levels "
            f"{listing(factors[0].levels or ())}. Move it from `features` to `covariates`."
        )
    constant = [feature.name for feature in problem.features if np.ptp(feature.values) == 0]
    if constant and not can.constant_features:
        raise InputError(
            f"{use} cannot use a constant feature, and {listing(constant)} has one value in all the rows "
            "used. Remove it from `features`."
        )


def _truth(origin: Origin, prepared: Prepared) -> xr.Dataset | None:
    simulation = origin.simulated.simulation if origin.simulated else None
    if simulation is None or (truth := simulation.truths.get(prepared.problem.outcome.name)) is None:
        return None
    return truth_of(truth, simulation.table, prepared.problem, prepared.kept)


def _analysis(prepared: Prepared, table: Table) -> Analysis:
    problem = prepared.problem
    columns = (problem.outcome, *problem.features, *problem.covariates)
    levels = {column.name: list(column.levels) for column in columns if column.levels}
    if problem.event:
        levels[problem.event.name] = list(levels_present(prepared.columns[problem.event.name]))
    return Analysis(
        source=table.source,
        outcome=problem.outcome.name,
        event=problem.event.name if problem.event else None,
        family=problem.family,
        features=problem.feature_names,
        covariates=[covariate.name for covariate in problem.covariates],
        levels=levels,
        rows_read=len(table),
        rows_used=problem.n_rows,
        missing=dict(prepared.missing),
        warnings=prepared.warnings,
    )


def _resolved_spec(
    spec: Spec, origin: Origin, outcomes: list[OutcomePlan], entries: list[MethodEntry], from_frame: bool
) -> dict[str, Any]:
    families = {outcome.analysis.family for outcome in outcomes}
    # Stating a family that was only inferred from the draws would change the simulator's law.
    is_known = len(families) == 1 and not (origin.simulated and "binomial" in families)
    transforms = [
        alike[0].entry() | {"columns": list(dict.fromkeys(name for step in alike for name in step.columns or ()))}
        for alike in zip(*(outcome.transforms for outcome in outcomes), strict=True)
    ]
    replaced = {"transform", "simulate", *(["path", "sheet"] if from_frame else [])}
    data = spec.data.model_dump(mode="json", exclude=replaced) | {
        "simulate": origin.simulated and origin.simulated.entry,
        "features": outcomes[0].analysis.features,
        "covariates": outcomes[0].analysis.covariates,
        "transform": transforms,
        "family": families.pop() if is_known else spec.data.family,
    }
    return {
        "seed": spec.seed,
        "data": {key: value for key, value in data.items() if value},
        "methods": [entry.resolved() for entry in entries],
    }
