"""The tables of `qgcomp` for a paper."""

from collections.abc import Iterator
from dataclasses import replace

import xarray as xr

from mixfw.plugin import labels_of
from mixfw.plugin.tables import EstimateRow, EstimateTable, joint_table, mixture_table, rows_over
from mixfw_qgcomp.options import QgcompOptions


def all_tables(options: QgcompOptions, result: xr.Dataset) -> Iterator[EstimateTable]:
    """psi with any partial and group effects, each feature's effect, and psi by any modifier."""
    per = f"Per {options.step}"
    if options.degree > 1:  # a curve has no one slope
        yield from joint_table(result)
    else:
        rows = _rows(result, "psi", f"{per} (psi)")
        rows += _rows(result, "group_psi", per) + _rows(result, "split_psi", f"{per}, partial effect")
        yield mixture_table(rows)
    note = f"Estimates are per {options.step} of one feature, with the others held fixed."
    yield EstimateTable("features", "Each feature, given the others,", _rows(result, "effect"), note, compared=True)
    if options.modifier and options.degree == 1:
        modifier = labels_of(result)(options.modifier)
        rows = _rows(result, "stratum_psi")
        rows.append(EstimateRow("p for interaction", "interaction_zero_p"))
        note = f"Estimates are psi, per {options.step} of every feature."
        yield EstimateTable("strata", f"The mixture, by {modifier},", rows, note, modifier)


def _rows(result: xr.Dataset, name: str, label: str = "") -> list[EstimateRow]:
    """The zero part of a two-part model has a scale of its own."""
    rows = rows_over(result, name, label, part="{} part", stratum="{}", direction="{} signs") if name in result else []
    return [
        replace(row, scale=result[name].attrs["zero_scale"]) if row.at.get("part") == "zero" else row for row in rows
    ]
