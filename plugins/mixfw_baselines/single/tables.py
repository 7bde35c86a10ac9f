"""The tables of `single` for a paper."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from mixfw.plugin import labels_of
from mixfw.plugin.results import MINUS
from mixfw.plugin.tables import EstimateRow, EstimateTable, value_at
from mixfw_baselines.single.options import SingleOptions
from mixfw_baselines.single.results import OWN_STEP, TOTALS
from mixfw_baselines.single.text import step_of

ALONE = "Each feature was fitted without the others."
At = Mapping[str, Any]


def all_tables(options: SingleOptions, result: xr.Dataset) -> Iterator[EstimateTable]:
    """The effects, and any quantile groups, splines and strata. A multinomial outcome has a set for each category."""
    for category in result["category"].values.tolist() if "category" in result.dims else [None]:
        features = [{"feature": name, "category": category} for name in result["feature"].values.tolist()]
        for table in _tables(options, result, features):
            if category is None:
                yield table
            else:
                title = f"{table.title} (category {category} against the first)"
                yield replace(table, name=f"{table.name}_{category}", title=title)


def _tables(options: SingleOptions, result: xr.Dataset, features: list[dict[str, Any]]) -> Iterator[EstimateTable]:
    numeric = [at for at in features if not value_at(result, "n_levels", at) > 0]
    step = step_of(result)
    per = "" if step in ("", OWN_STEP) else f" Estimates are per {step}."
    rows = [EstimateRow(_with_step(result, at), "effect", at) for at in numeric]
    rows += [row for at in features if at not in numeric for row in _levels(result, at)]
    yield EstimateTable("features", "Each feature", rows, ALONE + per, compared=True)
    if "quantile_effect" in result:
        rows = [row for at in numeric for row in _quantiles(result, at)]
        note = (
            f"{ALONE} Ranges are after any transforms, and counts are unweighted. The trend is in the groups' medians."
        )
        yield EstimateTable("quantiles", "Quantile groups of each feature", rows, note)
    if "curve" in result:
        rows = [row for at in numeric for row in _spline(at)]
        note = f"{ALONE} Estimates are from restricted cubic splines with {options.knots} knots."
        yield EstimateTable("splines", "Dose-response curves of each feature", rows, note)
    if "stratum_effect" in result:
        rows = [row for at in features for row in _strata(result, at)]
        modifier = labels_of(result)(options.modifier or "")
        yield EstimateTable("strata", f"Each feature, by {modifier},", rows, ALONE + per)


def _with_step(result: xr.Dataset, at: At) -> str:
    step = value_at(result, "step_name", at) if "step_name" in result else ""
    return at["feature"] + (f", per {step}" if step else "")


def _levels(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    name = at["feature"]
    for level in result["level"].values[result["level_feature"].values == name].tolist():
        own, label = {**at, "level": level}, level.removeprefix(name).removeprefix("[").removesuffix("]")
        yield EstimateRow(label, "level_effect", own, name, _totals(result, "level", own))
    if value_at(result, "n_levels", at) > 2:
        yield EstimateRow("p overall", "overall_p", at, name)


def _quantiles(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    for number in result["quantile"].values.tolist():
        own = {**at, "quantile": number}
        low, high = (value_at(result, name, own) for name in ("quantile_from", "quantile_to"))
        facts = {} if np.isnan(low) else {"Range": f"{_short(low)} to {_short(high)}"}
        facts |= _totals(result, "quantile", own)
        yield EstimateRow(f"Q{number}", "quantile_effect", own, at["feature"], facts)
    yield EstimateRow("p for trend", "trend_p", at, at["feature"])


def _spline(at: At) -> Iterator[EstimateRow]:
    for percentile in (10, 90):
        yield EstimateRow(f"{percentile}th against 50th percentile", "curve", {**at, "grid": percentile}, at["feature"])
    yield EstimateRow("p overall", "overall_p", at, at["feature"])
    yield EstimateRow("p for non-linearity", "nonlinear_p", at, at["feature"])


def _strata(result: xr.Dataset, at: At) -> Iterator[EstimateRow]:
    heading = _with_step(result, at)
    for stratum in [] if value_at(result, "n_levels", at) > 2 else result["stratum"].values.tolist():
        yield EstimateRow(str(stratum), "stratum_effect", {**at, "stratum": stratum}, heading)
    yield EstimateRow("p for interaction", "interaction_zero_p", at, heading)


def _totals(result: xr.Dataset, prefix: str, at: At) -> dict[str, str]:
    """The rows, cases and person-time of a quantile group or a level."""
    present = (name for name in TOTALS if f"{prefix}_{name}" in result)
    headings = {name: "n" if name == "n" else TOTALS[name][0] for name in present}
    return {heading: f"{value_at(result, f'{prefix}_{name}', at):,.0f}" for name, heading in headings.items()}


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:z#.3g}".removesuffix(".").replace("-", MINUS)
