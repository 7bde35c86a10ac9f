"""The tables of `single` for a paper."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from mixfw.plugin import labels_of, listing
from mixfw.plugin.modifiers import strata_texts
from mixfw.plugin.results import MINUS
from mixfw.plugin.tables import HAZARDS_COLUMN, HAZARDS_NOTE, EstimateRow, EstimateTable, value_at
from mixfw_baselines.single.options import SingleOptions
from mixfw_baselines.single.results import OWN_STEP, TOTALS
from mixfw_baselines.single.text import step_of

TESTS = {"q": "effect_q", **HAZARDS_COLUMN}
At = Mapping[str, Any]


def all_tables(options: SingleOptions, result: xr.Dataset) -> Iterator[EstimateTable]:
    """The effects, and any quantile groups, splines and strata. A multinomial outcome has a set for each category."""
    for category in result["category"].values.tolist() if "category" in result.dims else [None]:
        features = [{"feature": name, "category": category} for name in result["feature"].values.tolist()]
        for table in _tables(options, result, features):
            if category is None:
                yield table
                continue
            note = table.note
            if any(row.variable.endswith("_p") for row in table.rows):
                note += " A row with only a p-value tests all the categories together."
            title = f"{table.title.rstrip(',')}, for category {category},"
            yield replace(table, name=f"{table.name}_{category}", title=title, note=note)


def _tables(options: SingleOptions, result: xr.Dataset, features: list[dict[str, Any]]) -> Iterator[EstimateTable]:
    numeric = [at for at in features if not value_at(result, "n_levels", at) > 0]
    modifier, step = labels_of(result)(options.modifier or ""), step_of(result)
    alone = "Each feature was fitted without the others."
    alone += f" Every model also takes account of the modifier, {modifier}." if modifier else ""
    per = "" if step in ("", OWN_STEP) else f" Estimates are per {step}."
    rows = [EstimateRow(_with_step(result, at), "effect", at, "", _step(result, at), tests=TESTS) for at in numeric]
    rows += [row for at in features if at not in numeric for row in _levels(result, at)]
    yield EstimateTable("features", "Each feature", rows, alone + per, compared=True, legend=" ".join(_legend(result)))
    if "quantile_effect" in result:
        rows = [row for at in numeric for row in _quantiles(result, at)]
        note = f"{alone} {_about_values('Ranges are', result)}"
        if result["quantile_to"].attrs["has_non_detects"]:
            note += " Those under a limit of detection are estimated."
        note += " Counts are unweighted. The trend is in the groups' medians, after any transforms."
        note += " Empty groups are left out." if any(0 in _sizes(result, at) for at in numeric) else ""
        yield EstimateTable("quantiles", "Quantile groups of each feature", rows, note)
    if "curve" in result:
        rows = [row for at in numeric for row in _spline(result, at)]
        note = f"{alone} Estimates are from restricted cubic splines with {options.knots} knots."
        yield EstimateTable(
            "splines", "Dose-response curves of each feature", rows, f"{note} {_about_values('Values are', result)}"
        )
    if "stratum_effect" in result:
        rows = [row for at in features for row in _strata(result, at)]
        yield EstimateTable("strata", f"Each feature, by {modifier},", rows, alone + per, f"Feature and {modifier}")


def _legend(result: xr.Dataset) -> Iterator[str]:
    if "step_from" in result:
        yield _about_values("IQR, interquartile range. Its ends are", result)
    elif "step" in result:
        yield "SD, standard deviation after any transforms."
    if "effect_q" in result:  # earlier releases stored none
        yield "q, Benjamini and Hochberg's q-value."
    if "hazards_p" in result:
        yield HAZARDS_NOTE


def _about_values(subject: str, result: xr.Dataset) -> str:
    """A sentence on the units of the values that had their transforms undone."""
    features: dict[str, list[str]] = {}
    for name, unit in zip(result["feature"].values.tolist(), result["undone_unit"].values.tolist(), strict=True):
        features.setdefault(unit, []).append(name)
    if len(features) == 1 and "" not in features:
        return f"{subject} of {next(iter(features))}."
    others = "; ".join(f"{listing(names, len(names))}: {unit}" for unit, names in features.items() if unit)
    return f"{subject} in the features' own units" + (f" (but for {others})." if others else ".")


def _with_step(result: xr.Dataset, at: At) -> str:
    step = value_at(result, "step_name", at) if "step_name" in result else ""
    return at["feature"] + (f", per {step}" if step else "")


def _step(result: xr.Dataset, at: At) -> dict[str, str]:
    """How large the step is that the effect is given for."""
    low, high, size = (value_at(result, name, at) for name in ("step_from", "step_to", "step"))
    if "step_from" in result:
        return {} if np.isnan(low) else {"IQR": f"{_short(low)} to {_short(high)}"}
    return {} if np.isnan(size) else {"SD": _short(size)}


def _levels(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    name, count = at["feature"], value_at(result, "n_levels", at)
    for place, level in enumerate(result["level"].values[result["level_feature"].values == name].tolist()):
        own, label = {**at, "level": level}, level.removeprefix(name).removeprefix("[").removesuffix("]")
        tests = TESTS if place and count == 2 else {}
        yield EstimateRow(label, "level_effect", own, name, _totals(result, "level", own), tests=tests)
    if count > 2:
        yield EstimateRow("p overall", "overall_p", at, name, tests=TESTS)


def _sizes(result: xr.Dataset, at: At) -> list[float]:
    return [value_at(result, "quantile_n", {**at, "quantile": number}) for number in result.indexes["quantile"]]


def _quantiles(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    numbers = [number for number, size in enumerate(_sizes(result, at), 1) if size]
    below = ""
    for number in numbers:
        own = {**at, "quantile": number}
        low, high = (_short(value_at(result, name, own)) for name in ("quantile_from", "quantile_to"))
        facts = {"Range": _range(below, low, high, number == numbers[-1]), **_totals(result, "quantile", own)}
        yield EstimateRow(f"Q{number}", "quantile_effect", own, at["feature"], facts)
        below = high
    yield EstimateRow("p for trend", "trend_p", at, at["feature"])


def _range(below: str, low: str, high: str, is_last: bool) -> str:
    """`below` ends the group before. The outer groups are open, since the lowest value may stand for a non-detect."""
    if low == high:
        return high
    if not below:
        return f"≤{high}"
    return f">{below}" if is_last else f">{below} to {high}"


def _spline(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    for percentile in (10, 50, 90):
        own = {**at, "grid": percentile}
        facts = {"Value": _short(value_at(result, "grid_undone", own))}
        yield EstimateRow(f"{percentile}th percentile", "curve", own, at["feature"], facts)
    yield EstimateRow("p overall", "overall_p", at, at["feature"])
    yield EstimateRow("p for non-linearity", "nonlinear_p", at, at["feature"])


def _strata(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    heading, count = _with_step(result, at), value_at(result, "n_levels", at)
    if count == 2:
        first, second = _levels(result, at)
        heading += f", {second.label} against {first.label}"
    has_several_effects = count > 2
    if not has_several_effects:
        for stratum, label in strata_texts(result).items():
            yield EstimateRow(label, "stratum_effect", {**at, "stratum": stratum}, heading)
    yield EstimateRow("p for interaction", "interaction_zero_p", at, heading)


def _totals(result: xr.Dataset, prefix: str, at: At) -> dict[str, str]:
    """The rows, cases and person-time of a quantile group or a level."""
    present = (name for name in TOTALS if f"{prefix}_{name}" in result)
    headings = {name: "n" if name == "n" else TOTALS[name][0] for name in present}
    return {heading: f"{value_at(result, f'{prefix}_{name}', at):,.0f}" for name, heading in headings.items()}


def _short(number: float) -> str:
    """Three digits, or a whole number. Undoing a transform leaves a rounding error, which is no digit."""
    if np.isnan(number):
        return ""
    is_whole = abs(number) >= 100 or abs(number - round(number)) < 1e-12
    return (f"{number:z,.0f}" if is_whole else f"{number:#.3g}".removesuffix(".")).replace("-", MINUS)
