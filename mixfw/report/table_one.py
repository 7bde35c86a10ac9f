"""Table 1: the rows analysed, in the columns' own units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mixfw.data.prepare.prepared import Prepared
from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.moments import Moments
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import number_label
from mixfw.report.summary import OutcomeSummary

MOST_FEATURES = 100
MOST_GROUPS = 6
SKEWED = 1
"""An outcome or a covariate whose skewness exceeds this is described by its median."""
PERCENTILES = {"p5": 5, "q1": 25, "median": 50, "q3": 75, "p95": 95}
ALL = "All"
UNDER_LIMIT = "under the limit of detection"

Part = tuple[Prepared, Bools]
"""Some rows of one imputation."""


@dataclass(frozen=True)
class Characteristic:
    role: str
    name: str
    label: str
    levels: list[str] | None
    by_median: bool
    has_limit: bool
    varies_within_subjects: bool


@dataclass(frozen=True)
class TableOne:
    characteristics: list[Characteristic]
    sizes: Mapping[str, float]
    """Each group's rows or subjects."""
    counts_subjects: bool
    values: pd.DataFrame
    """Unrounded: a row for each group, column and level, and again with weights if there are any."""

    @property
    def weightings(self) -> list[bool]:
        return list(self.values["weighted"].unique().tolist())

    def printed(self, weightings: Sequence[bool]) -> pd.DataFrame:
        """Its index holds what each row is: `role`, `column` or `level`."""
        found = self.values.set_index(["column", "level", "group", "weighted"]).to_dict("index")
        heads = [(group, weighted) for weighted in weightings for group in self.sizes]
        rows: list[tuple[str, list[str]]] = []
        for role in dict.fromkeys(each.role for each in self.characteristics):
            rows.append(("role", [role]))
            for each in (each for each in self.characteristics if each.role == role):
                label = each.label + " (all rows)" * each.varies_within_subjects
                if each.levels is None:
                    cells = _measures([found[each.name, "", *head] for head in heads], each.by_median)
                    rows.append(("column", [f"{label}, {_MEASURES[each.by_median]}", *cells]))
                else:
                    rows.append(("column", [f"{label}, n (%)"]))
                for level in [*(each.levels or ()), *[UNDER_LIMIT] * each.has_limit]:
                    counts = (_count(found[each.name, level, *head]) for head in heads)
                    rows.append(("level", [f"{level}, n (%)" if level == UNDER_LIMIT else level, *counts]))
        titles = [f"{group}{', weighted' * weighted} (n = {self.sizes[group]:,.0f})" for group, weighted in heads]
        padded = [cells + [""] * (1 + len(heads) - len(cells)) for _, cells in rows]
        return pd.DataFrame(padded, [kind for kind, _ in rows], ["Characteristic", *titles])


_MEASURES = {True: "median (Q1 to Q3)", False: "mean (SD)"}


def whole_sample(outcome: OutcomeSummary) -> TableOne:
    """Also by the levels of an outcome or event that has a few."""
    analysis, prepared = outcome.plan.analysis, outcome.plan.prepared
    groups: dict[str, list[Part]] = {ALL: [_all_rows(one) for one in prepared]}
    name = analysis.event or analysis.outcome
    columns = [one.measured.column(name) for one in prepared]
    if name in analysis.levels and 1 < len(levels := _levels(columns) or []) <= MOST_GROUPS:
        for level in levels:
            parts = zip(prepared, (_is_level(column, level) for column in columns), strict=True)
            groups[f"{outcome.labels(name)} = {level}"] = list(parts)
    return _describe(groups, [outcome], outcome, name if len(groups) > 1 else None)


def by_subgroup(outcomes: Sequence[OutcomeSummary], main: OutcomeSummary | None) -> TableOne:
    """The features shown are those of `main`, if it has the same."""
    groups: dict[str, list[Part]] = {
        own.labels.in_text(own.plan.analysis.subgroup): [_all_rows(one) for one in own.plan.prepared]
        for own in outcomes
    }
    is_alike = main and main.plan.analysis.features == outcomes[0].plan.analysis.features
    return _describe(groups, outcomes, main if main and is_alike else outcomes[0])


def _all_rows(prepared: Prepared) -> Part:
    return prepared, np.ones(len(prepared.row_labels), dtype=bool)


def _describe(
    groups: Mapping[str, list[Part]], outcomes: Sequence[OutcomeSummary], ranking: OutcomeSummary, by: str | None = None
) -> TableOne:
    """`ranking` chooses among many features. The column `by` makes the groups, and so has no row."""
    first, samples = outcomes[0], [one for own in outcomes for one in own.plan.prepared]
    roles = {
        "Outcome": [name for name in samples[0].roles.names["outcome"] if name != by],
        "Covariates": list(dict.fromkeys(name for own in outcomes for name in own.plan.analysis.covariates)),
        "Features": ranking.featured(MOST_FEATURES),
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
    return TableOne(described, sizes, by_subject, pd.DataFrame(records))


def _characteristic(
    role: str, name: str, outcome: OutcomeSummary, samples: Sequence[Prepared], by_subject: bool
) -> Characteristic:
    columns, is_feature = [one.measured.column(name) for one in samples], role == "Features"
    is_call = is_feature and samples[0].problem.features.holds_calls
    levels = None if is_call else _levels(columns)
    if is_feature or levels:
        by_median = not is_call
    else:
        by_median = abs(Moments.of([np.concatenate([column.values for column in columns])]).skewness[0]) > SKEWED
    has_limit = name in outcome.plan.analysis.non_detects
    varies = by_subject and all(one.describing_rows([name]).all() for one in samples)
    return Characteristic(role, name, outcome.labels(name), levels, bool(by_median), has_limit, varies)


def _levels(columns: Sequence[Column]) -> list[str] | None:
    """Of a factor, or of numbers that take at most two values."""
    if columns[0].levels is not None:
        return list(dict.fromkeys(level for column in columns for level in column.levels or ()))
    ends = sorted({float(end) for column in columns for end in (column.values.min(), column.values.max())})
    has_no_other = len(ends) <= 2 and all(np.isin(column.values, ends).all() for column in columns)
    return list(map(number_label, ends)) if has_no_other else None


def _is_level(column: Column, level: str) -> Bools:
    if column.levels is None:
        return column.values == float(level)
    return column.values == (column.levels.index(level) if level in column.levels else np.nan)


def _statistics(each: Characteristic, one: Prepared, rows: Bools, weighted: bool) -> Iterator[dict[str, Any]]:
    column, rows = one.measured.column(each.name), rows & one.describing_rows([each.name])
    weights = one.problem.weights.values[rows] if weighted and one.problem.weights else None
    counted = {level: _is_level(column, level) for level in each.levels or ()}
    if each.has_limit:
        counted[UNDER_LIMIT] = one.non_detects[each.name]
    has_rows = column.values[rows].size > 0 and (weights is None or weights.sum() > 0)
    if each.levels is None:
        yield {
            "level": "",
            "n": column.values[rows].size,
            **(_spread(column.values[rows], weights) if has_rows else {}),
        }
    for level, holds in counted.items():
        percent = 100 * np.average(holds[rows], weights=weights) if has_rows else np.nan
        yield {"level": level, "n": holds[rows].sum(), "percent": percent}


def _spread(values: Floats, weights: Floats | None) -> dict[str, float]:
    mean, count = np.average(values, weights=weights), len(values)
    variance = np.average((values - mean) ** 2, weights=weights) * count / (count - 1 or np.nan)
    at = list(PERCENTILES.values())
    if weights is None:
        percentiles = np.percentile(values, at)
    else:
        percentiles = np.percentile(values, at, method="inverted_cdf", weights=weights)
    return {"mean": float(mean), "sd": float(np.sqrt(variance)), **dict(zip(PERCENTILES, percentiles, strict=True))}


def _averaged(by_imputation: Sequence[Sequence[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    for records in zip(*by_imputation, strict=True):
        numbers = (key for key in records[0] if key != "level")
        means = {key: sum(record.get(key, np.nan) for record in records) / len(records) for key in numbers}
        yield {"level": records[0]["level"], **means}


def _measures(groups: Sequence[Mapping[Any, float]], by_median: bool) -> list[str]:
    """With the same decimals in every group: those that the first one's spread warrants."""
    first = groups[0]
    spread = (by_median and first["q3"] - first["q1"]) or first["sd"]
    style = f"z,.{max(0, 1 - int(np.floor(np.log10(spread / 4))))}f" if 1e-5 < spread < 1e9 else "z.3g"
    keys, wording = (("median", "q1", "q3"), "{} ({} to {})") if by_median else (("mean", "sd"), "{} ({})")
    texts = (wording.format(*(f"{group[key]:{style}}" for key in keys)) for group in groups)
    # A spreadsheet would take a leading hyphen for a formula.
    return [text.replace("-", "\N{MINUS SIGN}").replace("nan", "n/a") for text in texts]


def _count(found: Mapping[Any, float]) -> str:
    return f"{found['n']:,.0f} ({found['percent']:.1f})".replace("nan", "n/a")
