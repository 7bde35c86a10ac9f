"""Applies the spec's transforms to the rows used, and keeps what they learnt for new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixfw.blocks import Column
from mixfw.errors import InputError, listing, under
from mixfw.names import select_names
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Transform
from mixfw.prepare.roles import Roles
from mixfw.readers.table import Table
from mixfw.registry import Registry


@dataclass(frozen=True)
class Step:
    """A transform with its constants for one column."""

    transform: Transform
    function: Callable[[Floats], Floats]

    def applied(self, column: Column, rows: Ints, table: Table) -> Column:
        with np.errstate(all="ignore"):
            values = self.function(column.values)
        if (lost := np.flatnonzero(~np.isfinite(values))).size:
            more = f" and for {lost.size - 1} more rows" if lost.size > 1 else ""
            raise InputError(
                f"{self.transform.use} of {column.name} is not defined for the value {column.values[lost[0]]:g} on "
                f"{table.place(rows[lost[0]])}{more}. {self.transform.remedy()}"
            )
        return Column(column.name, values)


def apply_transforms(
    entries: Sequence[Any], columns: dict[str, Column], roles: Roles, kept: Ints, table: Table, registry: Registry
) -> tuple[list[Transform], dict[str, list[Step]]]:
    """Replace the transformed columns. Returns the transforms with their columns resolved, and each column's steps."""
    resolved = []
    steps: dict[str, list[Step]] = {}
    for index, entry in enumerate(entries):
        with under("transform", index):
            transform = registry.create(Transform, entry)
            with under("columns"):
                names = _targets(transform, columns, roles, table)
            for name in names:
                step = Step(transform, transform.learn(columns[name].values))
                columns[name] = step.applied(columns[name], kept, table)
                steps.setdefault(name, []).append(step)
        resolved.append(transform.model_copy(update={"columns": names}))
    return resolved, steps


def _targets(transform: Transform, columns: dict[str, Column], roles: Roles, table: Table) -> list[str]:
    stated = transform.columns
    names = roles.names["features"] if stated is None else select_names(stated, table.names, table.source)
    names = [name for name in names if name in columns or name not in roles.outcomes]
    if unused := [name for name in names if name not in columns]:
        raise InputError(
            f"the analysis does not use {listing(unused)}, so {transform.use} would do nothing there. "
            "Give the column a part, or leave it out here."
        )
    for name in names:
        if (levels := columns[name].levels) is not None:
            raise InputError(
                f"{transform.use} needs numbers, but {name} has the levels {listing(levels)}. "
                "Name the columns to transform under `columns`."
            )
    return names
