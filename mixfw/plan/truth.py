"""A simulation as results: its table, its description, and the truth in the methods' own terms."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from mixfw.base.wording import listing
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.transforms import limit_columns
from mixfw.data.sources import Simulated
from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.moments import Moments, spearman
from mixfw.plugin.columns import Columns, Values, count_rows, gaps, is_text
from mixfw.plugin.family import OUTCOME_SCALE
from mixfw.plugin.results import JOINT_PERCENTILES, MEANINGS, Variables, percentile_axis, variable
from mixfw.plugin.simulator import Truth, groups_of

MOST_COLUMNS_CORRELATED = 100


def data_group(table: Columns) -> xr.Dataset:
    """The drawn table as the group `data`. Each variable's `long_name` is its column's name."""
    variables: Variables = {}
    for name, values in table.items():
        key = name.replace("/", "_")
        while key in variables or key in ("row", ".") or (key != name and key in table):
            key += "_"
        variables[key] = variable("row", values, name)
    return xr.Dataset(variables, {"row": np.arange(count_rows(table))})


def description(simulated: Simulated, features: list[str]) -> xr.Dataset:
    """The drawn table's estimates, beside the simulator's own details."""
    simulation = simulated.simulation
    table, details = simulation.table, simulation.details.merge(simulated.simulator.describe(simulation), join="left")
    columns = [name for name, values in table.items() if not is_text(values)]
    groups = groups_of(table, simulation.by)
    labels = details["group"].values.tolist() if "group" in details.coords else list(groups)
    samples = [[table[name][groups.get(label, slice(0))] for name in columns] for label in labels]
    moments = [Moments.of(sample) for sample in samples]
    rows = np.arange(count_rows(table))
    variables = {"rows": variable("group", [rows[groups.get(label, slice(0))].size for label in labels], "rows drawn")}
    for name in ("mean", "sd", "skewness"):
        values = [getattr(group, name) for group in moments]
        variables[f"sample_{name}"] = variable(("group", "column"), values, f"{name} in the drawn table")
    if len(columns) <= MOST_COLUMNS_CORRELATED:
        variables["sample_spearman"] = variable(
            ("group", "column", "column2"), list(map(spearman, samples)), "rank correlation in the drawn table"
        )
    axes = {"group": labels, "column": columns, "column2": columns, "feature": features}
    whole = details.reindex({dim: axis for dim, axis in axes.items() if dim in details.dims}).assign(variables)
    drawn: dict[str, Any] = {"by": simulation.by or "", "outcomes": json.dumps(list(simulation.truths))}
    coords = {
        "group": variable("group", labels, "group of rows", **drawn),
        **{dim: variable(dim, columns, "numeric column of the table", role="columns") for dim in ("column", "column2")},
        "feature": features,
    }
    return whole.assign_coords({dim: axis for dim, axis in coords.items() if dim in whole.dims})


def acting(truth: Truth, prepared: Prepared) -> Bools:
    """A feature that `data.derive` makes from an active column acts too."""
    active, sources = set(truth.active), prepared.table.derived_from
    return np.array([not active.isdisjoint(sources.get(name, [name])) for name in prepared.problem.feature_names])


def mixed_in(prepared: Prepared) -> set[str]:
    """The columns that transforms bring into the features, as `ratio` does its divisor."""
    features = set(prepared.problem.feature_names)
    read = {name for step in prepared.steps if step.column in features for name in step.transform.inputs().values()}
    return read - limit_columns(prepared.transforms)


def doubts(truth: Truth, prepared: Prepared) -> Iterator[str]:
    """Warnings where the features as analysed are not those that the truth is stated for."""
    if partners := sorted(mixed_in(prepared)):
        yield (
            f"A transform brings {listing(partners)} into the features, so the signal has no true `joint` at their "
            "percentiles. In a study, methods that score quantiles still have theirs."
        )
    only_sources = {*truth.sources} - {*truth.active}
    if indirect := [name for name in prepared.problem.feature_names if name in only_sources]:
        yield (
            f"The signal depends on {listing(indirect)} only through the simulator's `derive`, so they count as not "
            "acting. To count them, write the expression in `signal` itself."
        )


def true_joint(truth: Truth, table: Columns, prepared: Prepared) -> Floats:
    """The true change in the signal as all the features move through `JOINT_PERCENTILES` of the rows in `table`."""
    features = prepared.problem.feature_names
    along = signal_at(truth, table, dict.fromkeys(features, JOINT_PERCENTILES), len(JOINT_PERCENTILES))
    is_known = all(feature in table for feature in features)  # the signal is not stated in terms of any other
    return along - along[0] if is_known and not mixed_in(prepared) else along * np.nan


def reference_table(table: Columns, prepared: Prepared) -> Columns:
    """The drawn rows from which the methods take their percentiles."""
    rows = prepared.table.positions[(prepared.whole or prepared).rows]
    return table if len(rows) == count_rows(table) else {name: values[rows] for name, values in table.items()}


def truth_of(truth: Truth, table: Columns, prepared: Prepared) -> xr.Dataset:
    """One outcome's truth, as it is stored in the group `simulation`."""
    features, acts = prepared.problem.feature_names, acting(truth, prepared)
    category = ("category",) if truth.categories else ()
    scale = scale_of(truth, prepared)
    variables = {
        "truth": variable("feature", acts, "whether the feature acts on the outcome"),
        "n_true": variable((), acts.sum(), "features that act on the outcome"),
        "effect": variable(("feature", *category), _effects(truth, table, features), "the feature's true effect"),
    }
    if truth.signal:
        signal = truth.signal(table)
        joint = true_joint(truth, reference_table(table, prepared), prepared)
        variables |= {
            **percentile_axis(),
            "joint": variable(("percentile", *category), joint, f"true {MEANINGS['joint']}", scale=scale),
            "row": variable("row", np.arange(len(signal)), "position in the drawn table"),
            "signal": variable(("row", *category), signal, "the part of the outcome that the columns determine"),
        }
        if truth.response is not None:
            share = np.nanvar(signal[~np.isnan(truth.response)]) / (np.nanvar(truth.response) or np.nan)
            variables["sample_r2"] = variable((), share, "variance of the signal over that of signal and noise")
    return xr.Dataset(variables, {"feature": features, **{dim: list(truth.categories) for dim in category}})


def scale_of(truth: Truth, prepared: Prepared) -> str:
    """A signal shares the methods' axis only if the transforms leave the outcome on its scale, or bring it there."""
    problem, kept = prepared.problem, prepared.table.positions[prepared.rows]
    if truth.response is None or problem.family.scale != OUTCOME_SCALE:
        return truth.scale
    if np.allclose(truth.response[kept], problem.outcome.values, rtol=1e-9, atol=1e-12):
        return OUTCOME_SCALE
    return "untransformed outcome" if truth.scale == OUTCOME_SCALE else truth.scale


def _effects(truth: Truth, table: Columns, features: Sequence[str]) -> Floats:
    effects = np.zeros((len(features), *([len(truth.categories)] if truth.categories else [])))
    active = set(truth.active)
    for index, feature in enumerate(features):
        if feature not in table or is_text(table[feature]):
            effects[index] = np.nan
        elif feature in active and truth.effects is not None:
            effects[index] = truth.effects[feature]
        elif feature in active:
            low, high = signal_at(truth, table, {feature: (25, 75)}, 2)
            effects[index] = high - low
    return effects


def signal_at(truth: Truth, table: Columns, percentiles: dict[str, Sequence[float]], points: int) -> Floats:
    """The signal with some columns at these percentiles, and the rest at their median or commonest level."""
    if truth.signal is None:
        return np.full(points, np.nan)
    names = truth.active or list(table)[:1]  # a constant signal still needs to know how many rows there are
    return truth.signal({name: typical(table[name], percentiles.get(name, [50] * points)) for name in names})


def typical(values: Values, percentiles: Sequence[float]) -> Values:
    """A column's percentiles or, for text, its commonest level as many times."""
    present = values[~gaps(values)]
    if not is_text(values):
        return np.percentile(present, percentiles) if present.size else np.full(len(percentiles), np.nan)
    levels, counts = np.unique(present, return_counts=True)
    return np.full(len(percentiles), levels[counts.argmax()])
