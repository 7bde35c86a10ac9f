"""The rows analysed, in numbers that are stored with the results: Table 1, and the features' correlations.

Everything here is as JSON holds it, with None for a number that is not defined.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.data.prepare.prepared import Prepared
from mixfw.engine.compare import strongest_features
from mixfw.engine.group_tests import difference_p
from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.moments import Moments
from mixfw.numerics.shared_work import SharedWork, shareable
from mixfw.plan import OutcomePlan, Plan
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import number_label

MOST_IN_TABLE, MOST_IN_FIGURES, STRONGEST_FEW = 100, 50, 20
"""Table 1 and the figures show all the features up to their own limit, and otherwise the strongest few."""
MOST_GROUPS = 6
MOST_ROWS_CORRELATED = 20_000
CALL_BINS = 40
SKEWED = 1
"""An outcome or a covariate whose skewness exceeds this is described by its median."""
PERCENTILES = {"p5": 5, "q1": 25, "median": 50, "q3": 75, "p95": 95}
ALL = "All"
UNDER_LIMIT = "under the limit of detection"

Groups = dict[str, xr.DataTree]
"""One outcome's results: each method's, `comparison` and `simulation`."""
Runs = Mapping[str, Sequence[Groups]]
"""Each outcome's groups, for the main analysis (under the empty path) and for each variant."""
Part = tuple[Prepared, Bools]
"""Some rows of one imputation."""


@dataclass(frozen=True)
class Characteristic:
    """A column as Table 1 shows it."""

    role: str
    name: str
    label: str
    levels: Sequence[str | float] | None
    """Those of a factor, or the values of numbers that take at most two."""
    by_median: bool
    has_limit: bool
    varies_within_subjects: bool


def describe_samples(plan: Plan, runs: Runs) -> dict[str, Any]:
    """Under `outcomes` each outcome's Table 1, under `subgroups` those of variants with `by`, and the `features`."""
    tested = plan.resolved_spec.get("tables", {}).get("p_values", False)
    order = {outcome.label: _ranked(outcome, groups) for outcome, groups in zip(plan.outcomes, runs[""], strict=True)}
    by_subgroup: dict[tuple[str, str], list[tuple[OutcomePlan, Groups]]] = {}
    for path, variant in plan.variants.items():
        for outcome, groups in zip(variant.outcomes, runs[path], strict=True):
            if outcome.analysis.subgroup:
                by_subgroup.setdefault((path.partition("/")[0], outcome.label), []).append((outcome, groups))
    subgroups, features = [], {outcome.label: outcome.analysis.features for outcome in plan.outcomes}
    for (name, label), each in by_subgroup.items():
        outcomes = [outcome for outcome, _ in each]
        ranked = order[label] if features.get(label) == outcomes[0].analysis.features else _ranked(*each[0])
        rows = {own.analysis.subgroup_text: list(map(_all_rows, own.prepared)) for own in outcomes}
        subgroups.append({"variant": name, "outcome": label, "table": _table_one(rows, outcomes, ranked, tested)})
    tables, work = {}, SharedWork([outcome.prepared[0].rows for outcome in plan.outcomes])
    for outcome in plan.outcomes:
        with work.next_outcome():
            tables[outcome.label] = _whole_sample(outcome, order[outcome.label], tested)
    return {
        "outcomes": tables,
        "subgroups": subgroups,
        "imputed": {outcome.label: list(_imputed(outcome)) for outcome in plan.outcomes if outcome.analysis.imputed},
        "features": _features(plan.outcomes[0], order[plan.outcomes[0].label]),
    }


def _ranked(outcome: OutcomePlan, groups: Groups) -> list[str]:
    """The strongest few features, or the first few if no method has a result."""
    features, comparison = outcome.analysis.features, groups["comparison"].to_dataset()
    order = strongest_features(comparison, outcome.truth) if comparison else np.arange(len(features))
    return [features[place] for place in order[:STRONGEST_FEW]]


def _features(outcome: OutcomePlan, strongest: list[str]) -> dict[str, Any]:
    """Those that the figures show, their Spearman correlations, and a histogram of any markers' mean calls."""
    analysis = outcome.analysis
    shown = analysis.features if len(analysis.features) <= MOST_IN_FIGURES else strongest
    names = [name for name in shown if len(analysis.levels.get(name, ())) <= 2]
    positions = pd.Index(analysis.features).get_indexer(pd.Index(names)).tolist()
    samples = [(one.problem.features, np.flatnonzero(one.describing_rows(names))) for one in outcome.prepared]
    every = math.ceil(len(samples[0][1]) / MOST_ROWS_CORRELATED)
    ranks = (pd.DataFrame({at: block[at].values[rows[::every]] for at in positions}).rank() for block, rows in samples)
    correlation = np.mean([own.corr().to_numpy() for own in ranks], axis=0)
    means = samples[0][0].means
    return {
        "shown": shown,
        "correlated": names,
        "correlation": [[None if np.isnan(r) else r for r in row] for row in correlation.tolist()],
        "one_row_in": every,
        "mean_calls": None if means is None else [part.tolist() for part in np.histogram(means, CALL_BINS)],
    }


def _whole_sample(outcome: OutcomePlan, strongest: list[str], tested: bool) -> dict[str, Any]:
    """Table 1 for all the rows, and by the levels of an outcome or event that has a few."""
    analysis, prepared = outcome.analysis, outcome.prepared
    groups = {ALL: list(map(_all_rows, prepared))}
    name = analysis.event or analysis.outcome
    columns = [one.measured.column(name) for one in prepared]
    if name in analysis.levels and 1 < len(levels := _levels(columns) or []) <= MOST_GROUPS:
        for level in levels:
            parts = zip(prepared, (_is_level(column, level) for column in columns), strict=True)
            groups[f"{analysis.shown(name)} = {_text(level)}"] = list(parts)
    return _table_one(groups, [outcome], strongest, tested, name if len(groups) > 1 else None)


def _imputed(outcome: OutcomePlan) -> Iterator[dict[str, Any]]:
    """For each imputed column and kind of value, the quartiles or the levels' shares, over all the imputations."""
    first = outcome.prepared[0]
    for name in outcome.analysis.imputed:
        columns = [one.drawn.get(name) or one.raw[name] for one in outcome.prepared]
        none = np.zeros(len(first.rows), dtype=bool)
        gaps, under = first.gaps.get(name, none), first.censored[name].under if name in first.drawn else none
        levels, values = _levels(columns), np.array([column.values for column in columns])
        for kind, rows in {"seen": ~gaps & ~under, "gaps": gaps, "non-detects": under}.items():
            if not rows.any():
                continue
            pooled = replace(columns[0], values=values[:, rows].ravel())
            shares = {_text(level): 100 * _is_level(pooled, level).mean() for level in levels or ()}
            quartiles = None if levels else np.percentile(pooled.values, [25, 50, 75]).tolist()
            yield {"column": name, "kind": kind, "n": int(rows.sum()), "quartiles": quartiles, "percent": shares}


def _all_rows(prepared: Prepared) -> Part:
    return prepared, np.ones(len(prepared.row_labels), dtype=bool)


def _table_one(
    groups: Mapping[str, list[Part]],
    outcomes: Sequence[OutcomePlan],
    strongest: list[str],
    tested: bool,
    by: str | None = None,
) -> dict[str, Any]:
    """The column `by` makes the groups, and so has no row."""
    first, samples = outcomes[0], [one for own in outcomes for one in own.prepared]
    roles = {
        "Outcome": [name for name in samples[0].roles.names["outcome"] if name != by],
        "Covariates": list(dict.fromkeys(name for own in outcomes for name in own.analysis.covariates)),
        "Features": first.analysis.features if len(first.analysis.features) <= MOST_IN_TABLE else strongest,
    }
    by_subject = not all(one.describing_rows().all() for one in samples)
    described = [
        _characteristic(role, name, first, samples, by_subject) for role, names in roles.items() for name in names
    ]
    records = [
        {"role": each.role, "column": each.name, "label": each.label, "group": group, "weighted": weighted, **record}
        for weighted in ([False, True] if samples[0].problem.weights else [False])
        for each in described
        for group, parts in groups.items()
        for record in _averaged([list(_statistics(each, *part, weighted)) for part in parts])
    ]
    sizes = {
        group: float(np.mean([np.sum(rows & one.describing_rows()) for one, rows in parts]))
        for group, parts in groups.items()
    }
    characteristics = [asdict(each) | {"levels": each.levels and list(map(_text, each.levels))} for each in described]
    table = {"characteristics": characteristics, "sizes": sizes, "counts_subjects": by_subject, "records": records}
    if samples[0].problem.family.has_time:
        table["person_time"] = {
            group: np.mean([_person_time(*own) for own in parts]) for group, parts in groups.items()
        }
    if tested and len(compared := [parts for group, parts in groups.items() if group != ALL]) > 1:
        by_imputation = list(zip(*compared, strict=True))
        medians = {each.name: np.median([_difference_p(each, own) for own in by_imputation]) for each in described}
        table["p_values"] = {name: p for name, p in medians.items() if not np.isnan(p)}
        table["tests_use_design"] = _has_design(samples[0])
    return table


def _person_time(one: Prepared, rows: Bools) -> float:
    """Unweighted, in the unit of the time's own column."""
    problem, rows = one.problem, rows & one.describing_rows()
    at_risk = one.measured.column(problem.outcome.name).values - (problem.entry.values if problem.entry else 0)
    return float(at_risk[rows].sum())


def _has_design(one: Prepared) -> bool:
    return any((one.problem.weights, one.problem.cluster, one.problem.strata, one.problem.matched))


def _difference_p(each: Characteristic, parts: Sequence[Part]) -> float:
    """Between the groups of one imputation. Subgroups are tested within the design of the whole sample."""
    whole = parts[0][0].whole or parts[0][0]
    groups = np.full(len(whole.rows), -1)
    for number, (one, rows) in enumerate(parts):
        groups[np.searchsorted(whole.rows, one.rows[rows & one.describing_rows([each.name])])] = number
    values = whole.measured.column(each.name).values
    if all(len(np.unique(values[groups == number])) == 1 for number in range(len(parts))):
        return np.nan  # it makes the groups
    design = whole.problem.sampling if _has_design(whole) else None
    return difference_p(values, groups, design, each.levels is not None, each.by_median)


def _characteristic(
    role: str, name: str, outcome: OutcomePlan, samples: Sequence[Prepared], by_subject: bool
) -> Characteristic:
    columns, is_feature = [one.measured.column(name) for one in samples], role == "Features"
    is_call = is_feature and samples[0].problem.features.holds_calls
    levels = None if is_call else _levels(columns)
    if is_feature or levels:
        by_median = not is_call
    else:
        by_median = abs(Moments.of([np.concatenate([column.values for column in columns])]).skewness[0]) > SKEWED
    has_limit = name in outcome.analysis.non_detects
    varies = by_subject and all(one.describing_rows([name]).all() for one in samples)
    return Characteristic(role, name, outcome.analysis.shown(name), levels, bool(by_median), has_limit, varies)


def _levels(columns: Sequence[Column]) -> Sequence[str | float] | None:
    if columns[0].levels is not None:
        return list(dict.fromkeys(level for column in columns for level in column.levels or ()))
    ends = sorted({float(end) for column in columns for end in (column.values.min(), column.values.max())})
    has_no_other = len(ends) <= 2 and all(np.isin(column.values, ends).all() for column in columns)
    return ends if has_no_other else None


def _is_level(column: Column, level: str | float) -> Bools:
    if column.levels is None:
        return column.values == level
    return column.values == (column.levels.index(level) if level in column.levels else np.nan)


def _text(level: str | float) -> str:
    return level if isinstance(level, str) else number_label(level)


def _statistics(each: Characteristic, one: Prepared, rows: Bools, weighted: bool) -> Iterator[dict[str, Any]]:
    column, rows = one.measured.column(each.name), rows & one.describing_rows([each.name])
    rows = rows & ~np.isnan(column.values)
    weights = one.problem.weights.values[rows] if weighted and one.problem.weights else None
    counted = {_text(level): _is_level(column, level) for level in each.levels or ()}
    if each.has_limit:
        counted[UNDER_LIMIT] = one.censored[each.name].under if each.name in one.censored else np.zeros_like(rows)
    has_rows = column.values[rows].size > 0 and (weights is None or weights.sum() > 0)
    if each.levels is None:
        spread = _spread(column.values[rows], weights) if has_rows else {}
        yield {"level": "", "n": column.values[rows].size, **spread}
    for level, holds in counted.items():
        is_measured = ~one.gaps[each.name][rows] if level == UNDER_LIMIT and each.name in one.gaps else True
        shares = np.broadcast_to(is_measured, rows.sum()) * (1 if weights is None else weights)
        percent = 100 * np.average(holds[rows], weights=shares) if shares.any() else np.nan
        yield {"level": level, "n": holds[rows].sum(), "percent": percent}


@shareable
def _spread(values: Floats, weights: Floats | None) -> dict[str, float]:
    mean, count = np.average(values, weights=weights), len(values)
    variance = np.average((values - mean) ** 2, weights=weights) * count / (count - 1 or np.nan)
    at = list(PERCENTILES.values())
    percentiles = np.percentile(values, at, method="linear" if weights is None else "inverted_cdf", weights=weights)
    geometric = np.exp(np.average(np.log(values), weights=weights)) if values.min() > 0 else np.nan
    moments = {"mean": float(mean), "sd": float(np.sqrt(variance)), "geometric_mean": float(geometric)}
    return moments | dict(zip(PERCENTILES, percentiles, strict=True))


def _averaged(by_imputation: Sequence[Sequence[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    for records in zip(*by_imputation, strict=True):
        numbers = (key for key in records[0] if key != "level")
        means = {key: sum(record.get(key, np.nan) for record in records) / len(records) for key in numbers}
        defined = {key: mean if np.isfinite(mean) else None for key, mean in means.items()}
        yield {"level": records[0]["level"], **defined}
