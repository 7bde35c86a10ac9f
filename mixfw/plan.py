"""Works out what to fit. Every refusal happens here, so `mixfw check` and `mixfw run` cannot disagree."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from mixfw.errors import InputError, listing, under
from mixfw.plugin import Transform
from mixfw.prepare import Prepared, prepare
from mixfw.prepare.inputs import Input, input_columns, read_input
from mixfw.problem import DesignKey, Problem
from mixfw.readers import read_table
from mixfw.readers.frame import read_frame
from mixfw.readers.table import Table
from mixfw.registry import Registry
from mixfw.spec import DataSpec, MethodEntry, Source, Spec, method_entries
from mixfw.store import Analysis

Inputs = Mapping[str, Input]


@dataclass(frozen=True)
class Fit:
    entry: MethodEntry
    problem: Problem
    ignored: tuple[DesignKey, ...]


@dataclass(frozen=True)
class Plan:
    seed: int
    fits: list[Fit]
    analysis: Analysis
    transforms: list[Transform]
    resolved_spec: dict[str, Any]
    sha256: dict[str, str]
    plugin_versions: Mapping[str, str]


def make_plan(source: Source, registry: Registry, frame: pd.DataFrame | None = None) -> Plan:
    with source.located():
        spec = Spec.parse(source.document.content)
        entries = method_entries(spec, registry)
        with under("data", "path"):
            table = _data_table(spec.data, source, frame)
        inputs: list[Inputs] = []
        for index, entry in enumerate(entries):
            with under("methods", index):
                inputs.append(_read_inputs(entry, table, source))
        found = [item for by_option in inputs for item in by_option.values()]
        with under("data"):
            also = [cells for item in found for cells in item.cells]
            prepared = prepare(spec.data, table, also, registry)
        fits = []
        for index, entry in enumerate(entries):
            with under("methods", index):
                fits.append(_checked_fit(entry, prepared, inputs[index]))
    files = [table, *(item.file for item in found if item.file)]
    return Plan(
        spec.seed,
        fits,
        _analysis(prepared, table),
        prepared.transforms,
        _resolved_spec(spec, prepared, entries, from_frame=frame is not None),
        {file.source: file.sha256 for file in files},
        registry.versions,
    )


def _data_table(data: DataSpec, source: Source, frame: pd.DataFrame | None) -> Table:
    if frame is not None:
        return read_frame(frame)
    if data.path is None:
        raise InputError("this key is required. Name the CSV or Excel file.")
    outcome = data.outcome if isinstance(data.outcome, str) else data.outcome.time
    return read_table(source.folder / data.path, data.sheet, holding=outcome)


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
    changes: dict[str, Any] = {"inputs": columns, **dict.fromkeys(ignored)}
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


def _analysis(prepared: Prepared, table: Table) -> Analysis:
    problem = prepared.problem
    return Analysis(
        source=table.source,
        outcome=problem.outcome.name,
        family=problem.family,
        features=problem.feature_names,
        covariates=[covariate.name for covariate in problem.covariates],
        levels={
            column.name: list(column.levels)
            for column in (problem.outcome, *problem.features, *problem.covariates)
            if column.levels
        },
        rows_read=len(table),
        rows_used=problem.n_rows,
        missing=dict(prepared.missing),
        warnings=prepared.warnings,
    )


def _resolved_spec(spec: Spec, prepared: Prepared, entries: list[MethodEntry], from_frame: bool) -> dict[str, Any]:
    problem = prepared.problem
    data = spec.data.model_dump(mode="json", exclude={"transform", *(["path", "sheet"] if from_frame else [])}) | {
        "features": problem.feature_names,
        "covariates": [covariate.name for covariate in problem.covariates],
        "transform": [transform.entry() for transform in prepared.transforms],
        "family": problem.family,
    }
    return {
        "seed": spec.seed,
        "data": {key: value for key, value in data.items() if value},
        "methods": [entry.resolved() for entry in entries],
    }
