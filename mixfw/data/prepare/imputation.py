"""`data.impute`: from one table with gaps and non-detects to several completed ones."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.data.prepare.constant_covariates import within_matched_sets
from mixfw.data.prepare.non_detects import is_nearer_normal_logged
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.transforms import limit_columns
from mixfw.data.table import Texts
from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import codes
from mixfw.numerics.imputation import ChainedEquations, Groups, Variable, cumulative_hazard
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin.blocks import Column
from mixfw.plugin.context import Context
from mixfw.plugin.transform import FillsNonDetects

MOST_COLUMNS, MOST_LEVELS, FEWEST_SEEN = 500, 25, 10
ROWS_PER_INDICATOR, MOST_INDICATORS = 15, 300
"""Clusters and strata of this mean size or more, and no more numerous, enter the regressions as indicators."""
SMALLEST_SUBGROUP = 50


def imputations_of(prepared: Prepared, ctx: Context, subgroups: Texts | None = None) -> list[Prepared]:
    """`data.impute` completed copies, or the table itself if nothing in it is unknown.

    With `subgroups`, each row's level, every level that is large enough has an imputation model of its own. One
    model for all would pull the subgroups' effects together.
    """
    if not prepared.data.impute:
        return [prepared]
    if not (targets := _targets(prepared)):
        note = "No column has a gap or a non-detect to impute, so there is one table."
        return [replace(prepared, warnings=[*prepared.warnings, note])]
    for fault in _faults(prepared, targets):
        raise InputError(fault, "impute")
    completed = [{name: np.empty(len(prepared.rows)) for name in targets} for _ in range(prepared.data.impute)]
    with one_blas_thread():
        for part, (rows, model) in enumerate(_models(prepared, targets, subgroups)):
            for index, columns in enumerate(completed):
                drawn = model.draw(ctx.rng(f"{part} {index}"))
                for place, name in enumerate(targets):
                    columns[name][rows] = drawn.get(place, model.variables[place].values)
    return [_completed(prepared, columns) for columns in completed]


def _targets(prepared: Prepared) -> list[str]:
    """The columns with gaps, and those with non-detects. In a file of features, non-detects keep their expectation."""
    outcome = prepared.roles.names["outcome"]
    censored = [name for name in _censored(prepared) if name in prepared.raw and name not in outcome]
    return list(dict.fromkeys([*prepared.gaps, *censored]))


def _censored(prepared: Prepared) -> list[str]:
    return [name for name, own in prepared.censored.items() if own.under.any() and own.has_enough_detected]


def _faults(prepared: Prepared, targets: list[str]) -> Iterator[str]:
    if len(targets) > MOST_COLUMNS:
        yield f"{len(targets):,} columns have gaps or non-detects, and `impute` takes {MOST_COLUMNS}. Use fewer."
    if rare := [name for name, gaps in prepared.gaps.items() if np.sum(~gaps) < FEWEST_SEEN]:
        yield f"{listing(rare)} has fewer than {FEWEST_SEEN} values to impute from. Leave it out."
    if many := [name for name in prepared.gaps if len(prepared.raw[name].levels or ()) > MOST_LEVELS]:
        yield (
            f"{listing(many)} has gaps and over {MOST_LEVELS} levels, too many to impute. Merge some, or leave its "
            f"gaps out with `where: not missing({many[0]})`."
        )


def _models(prepared: Prepared, targets: list[str], subgroups: Texts | None) -> list[tuple[Ints, ChainedEquations]]:
    """Each with the rows that it imputes. That of all the rows comes first, if any row needs it."""
    everyone, levels = np.arange(len(prepared.rows)), sorted(set([] if subgroups is None else subgroups.tolist()))
    models: list[tuple[Ints, ChainedEquations]] = []
    for rows in (np.flatnonzero(subgroups == level) for level in levels if level):
        part = prepared.take(rows)
        has_detected = all(part.censored[name].has_enough_detected for name in _censored(prepared) if name in targets)
        if len(rows) >= SMALLEST_SUBGROUP and has_detected and not any(_faults(part, targets)):
            models.append((rows, _model(part, targets)))
    if sum(len(rows) for rows, _ in models) == len(everyone):
        return models
    return [(everyone, _model(prepared, targets, subgroups)), *models]


def _model(prepared: Prepared, targets: list[str], subgroups: Texts | None = None) -> ChainedEquations:
    """Its first variables are the `targets`."""
    names, measured = prepared.roles.names, prepared.measured
    keys = {*names["outcome"], *names["entry"], *names["cluster"], *names["strata"], *names["matched"]}
    keys |= limit_columns(prepared.transforms)
    features = [] if prepared.feature_file and measured.block(prepared.features).holds_calls else names["features"]
    columns = dict.fromkeys(
        [*targets, *names["covariates"], *features, *(own for own in prepared.raw if own not in keys)]
    )
    variables = [_variable(prepared, measured.column(name), name in targets) for name in columns]
    groups, indicators = _design(prepared)
    factors = [*indicators, *([] if subgroups is None else [np.unique(subgroups, return_inverse=True)[1]])]
    variables += [Variable(factor * 1.0, is_categorical=True) for factor in factors]
    return ChainedEquations(variables, _outcome(prepared), groups)


def _variable(prepared: Prepared, column: Column, is_target: bool = False) -> Variable:
    """A skewed column is logged. If the analysis takes it as it is, it predicts on both scales."""
    name, values = column.name, np.where(prepared.gaps.get(column.name, False), np.nan, column.values)
    is_optional = prepared.roles.role_of(name) in ("features", None)
    seen = values[~np.isnan(values)]
    if not is_target:  # a feature that keeps its gaps
        values = np.nan_to_num(values, nan=np.median(seen) if seen.size else 0)
    steps = (own for own in prepared.transforms if not isinstance(own, FillsNonDetects))
    is_as_read = not any(name in (own.columns or ()) for own in steps) and not prepared.feature_file
    censoring = prepared.censored.get(name)
    if is_target and censoring and censoring.under.any() and censoring.has_enough_detected:
        return Variable(censoring.positive_values(), censoring.under, False, True, is_as_read, is_optional)
    if column.levels is not None or len(np.unique(seen)) <= 2:
        return Variable(values, is_categorical=True, is_optional=is_optional)
    is_logged = is_nearer_normal_logged(seen)
    return Variable(values, None, False, is_logged, is_logged and is_as_read, is_optional)


def _outcome(prepared: Prepared) -> list[Variable]:
    names, column = prepared.roles.names, prepared.measured.column
    if len(names["outcome"]) == 1:
        return [_variable(prepared, column(names["outcome"][0]))]
    time, event = (column(name).values for name in names["outcome"])
    happened = (event == event.max()).astype(float)
    entry = column(names["entry"][0]).values if names["entry"] else None
    return [Variable(happened, is_categorical=True), Variable(cumulative_hazard(time, happened, entry))]


def _design(prepared: Prepared) -> tuple[Groups | None, list[Ints]]:
    """The smallest groups that are too small or too many for indicators, and the smallest that are not."""
    strata, groups = prepared.strata, None
    nested = [column.values for column in (prepared.matched, prepared.cluster) if column]
    nested += [strata.stratum_of_cluster[strata.cluster_of_row] * 1.0] if strata else []
    for factor in map(codes, nested):
        if factor.max() < min(len(factor) / ROWS_PER_INDICATOR, MOST_INDICATORS):
            return groups, [factor]
        groups = groups or Groups(factor)
    return groups, []


def _completed(prepared: Prepared, columns: Mapping[str, Floats]) -> Prepared:
    """`raw` gets the gaps' values and keeps its non-detects, whose values go into `drawn`."""
    raw, drawn, censored = dict(prepared.raw), {}, _censored(prepared)
    for name, values in columns.items():
        gaps = prepared.gaps.get(name, np.zeros(len(values), dtype=bool))
        if name in censored:
            drawn[name] = Column(name, np.where(gaps | prepared.censored[name].under, values, raw[name].values))
        raw[name] = replace(raw[name], values=np.where(gaps, values, raw[name].values))
    return within_matched_sets(replace(prepared, raw=raw, drawn=drawn).learnt_on())
