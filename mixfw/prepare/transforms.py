"""Applies the spec's transforms to the rows used."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixfw.errors import InputError, listing, under
from mixfw.numerics.arrays import Ints
from mixfw.plugin import Transform
from mixfw.prepare.roles import Roles, select_columns
from mixfw.problem import Column
from mixfw.readers.table import Table
from mixfw.registry import Registry


def apply_transforms(
    entries: Sequence[Any],
    columns: dict[str, Column],
    roles: Roles,
    kept: Ints,
    table: Table,
    registry: Registry,
) -> list[Transform]:
    """Replace the transformed columns, and return the transforms with their columns resolved."""
    resolved = []
    for index, entry in enumerate(entries):
        with under("transform", index):
            transform = registry.create(Transform, entry)
            with under("columns"):
                names = _targets(transform, columns, roles, table)
            for name in names:
                columns[name] = _transformed(transform, columns[name], kept, table)
        resolved.append(transform.model_copy(update={"columns": names}))
    return resolved


def _targets(transform: Transform, columns: dict[str, Column], roles: Roles, table: Table) -> list[str]:
    if transform.columns is None:
        return roles.names["features"]
    names = select_columns(transform.columns, table)
    if unused := [name for name in names if name not in columns]:
        raise InputError(
            f"the analysis does not use {listing(unused)}, so {transform.use} would do nothing there. "
            "Give the column a part, or leave it out here."
        )
    return names


def _transformed(transform: Transform, column: Column, kept: Ints, table: Table) -> Column:
    if column.levels is not None:
        raise InputError(
            f"{transform.use} needs numbers, but {column.name} has the levels {listing(column.levels)}. "
            "Name the columns to transform under `columns`."
        )
    with np.errstate(all="ignore"):
        values = transform.learn(column.values)(column.values)
    if (lost := np.flatnonzero(~np.isfinite(values))).size:
        more = f" and for {lost.size - 1} more rows" if lost.size > 1 else ""
        raise InputError(
            f"{transform.use} of {column.name} is not defined for the value {column.values[lost[0]]:g} on "
            f"{table.place(kept[lost[0]])}{more}. {transform.remedy()}"
        )
    return Column(column.name, values)
