"""The tables of `qgcomp` for a paper."""

from collections.abc import Iterator
from dataclasses import replace

import xarray as xr

from mixfw.plugin import labels_of, listing
from mixfw.plugin.modifiers import strata_texts
from mixfw.plugin.tables import (
    HAZARDS_COLUMN,
    HAZARDS_NOTE,
    EstimateRow,
    EstimateTable,
    joint_table,
    mixture_table,
    rows_over,
)
from mixfw_qgcomp.options import QgcompOptions


def all_tables(options: QgcompOptions, result: xr.Dataset) -> Iterator[EstimateTable]:
    """psi with any partial and group effects, each feature's effect, and psi by any modifier."""
    step, modifier = options.step_name, labels_of(result)(options.modifier or "")
    modified = f"Every model also takes account of the modifier, {modifier}, and estimates are averages over it."
    if options.degree > 1:  # a curve has no one slope
        yield from joint_table(result)
    else:
        rows = _rows(result, "psi", f"Per {step} (psi)")
        rows += _rows(result, "group_psi", f"Per {step}") + _rows(result, "split_psi", f"Per {step}, partial effect")
        yield mixture_table(rows, " ".join([*_about_mixture(options, result), *([modified] if modifier else [])]))
    rows = [replace(row, tests=HAZARDS_COLUMN) for row in _rows(result, "effect")]
    note = f"Estimates are per {step} of one feature, with the others held fixed."
    note += f" {modified}" if modifier else ""
    legend = HAZARDS_NOTE if "hazards_p" in result else ""
    yield EstimateTable("features", "Each feature, given the others,", rows, note, compared=True, legend=legend)
    if modifier and options.degree == 1:
        texts = strata_texts(result)
        rows = [
            replace(row, label=row.label.removesuffix(row.at["stratum"]) + texts[row.at["stratum"]])
            for row in _rows(result, "stratum_psi")
        ]
        rows.append(EstimateRow("p for interaction", "interaction_zero_p"))
        note = f"Estimates are psi, per {step} of every feature."
        yield EstimateTable("strata", f"The mixture, by {modifier},", rows, note, modifier)


def _about_mixture(options: QgcompOptions, result: xr.Dataset) -> Iterator[str]:
    if options.marginal:
        yield "Psi is marginal: it compares the mean outcomes of the whole sample."
    if options.groups:
        label = labels_of(result)
        listed = "; ".join(f"{name}: {listing(map(label, own), len(own))}" for name, own in options.groups.items())
        yield f"A group's features are raised with the others held fixed ({listed})."
    if "split_psi" in result:
        splits = int(result.get("n_splits", 1))
        over = f"averaged over {splits} splits" if splits > 1 else "in one split"
        yield f"A partial effect sums the features that had that sign in other rows, {over}."
        for direction in result["direction"].values[result["split_psi"].values * [1, -1] < 0]:
            yield f"The {direction} signs were not borne out."


def _rows(result: xr.Dataset, name: str, label: str = "") -> list[EstimateRow]:
    """The zero part of a two-part model has a scale of its own."""
    rows = rows_over(result, name, label, part="{} part", stratum="{}", direction="{} signs") if name in result else []
    return [
        replace(row, scale=result[name].attrs["zero_scale"]) if row.at.get("part") == "zero" else row for row in rows
    ]
