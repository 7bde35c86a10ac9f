"""Splits the prepared rows by the levels of a column."""

from dataclasses import replace

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import counted, listing
from mixfw.data.assembly.sheet import level_labels
from mixfw.data.prepare import FEWEST_ROWS
from mixfw.data.prepare.prepared import Prepared
from mixfw.plugin.columns import level_order

MOST_SUBGROUPS = 30


def subgroups(prepared: Prepared, by: str) -> dict[str, Prepared]:
    cells = prepared.raw.sheet.cells(by)
    if (role := prepared.roles.role_of(cells.name)) in ("outcome", "features"):
        raise InputError(f"{cells.name} is under `{role}`, so it cannot also split the rows. Choose another column.")
    everyone = level_labels(cells)
    labels = everyone[prepared.raw.rows]
    levels = sorted(set(labels) - {""}, key=level_order)
    if not 2 <= len(levels) <= MOST_SUBGROUPS:
        raise InputError(
            f"{cells.name} has {counted(len(levels), 'value')} in the rows used, and `by` "
            f"takes 2 to {MOST_SUBGROUPS}. For a measurement, `derive` its groups with cut() or case()."
        )
    if small := [level for level in levels if np.sum(labels == level) < FEWEST_ROWS]:
        raise InputError(f"under {FEWEST_ROWS} rows have {cells.name} {listing(small)}. Leave them out with `where`.")
    if unplaced := int(np.sum(labels == "")):
        warning = f"{cells.name} is missing in {unplaced:,} of the rows used, which are in no subgroup."
        prepared = replace(prepared, warnings=[*prepared.warnings, warning])
    return {
        level: prepared.subgroup(
            np.flatnonzero(labels == level),
            prepared.unobserved[everyone[prepared.unobserved] == level],
            cells.name,
            level,
        )
        for level in levels
    }
