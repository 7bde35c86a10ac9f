"""The spec's transforms, each with the columns that it is to change."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names
from mixfw.base.wording import listing
from mixfw.data.prepare.roles import Roles
from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Transform
from mixfw.plugin.blocks import Column
from mixfw.plugin.transform import FillsNonDetects, Inverse, MatrixTransform, Unit, unit_after
from mixfw.spec.registry import Registry


@dataclass(frozen=True)
class LearntTransform:
    """A transform with its constants for one column."""

    transform: Transform
    column: str
    function: Callable[..., Floats]
    inverse: Inverse | None


def resolve_transforms(
    entries: Sequence[Any],
    roles: Roles,
    used: Collection[str],
    spare: Collection[str],
    table: Table,
    registry: Registry,
) -> list[Transform]:
    """Each with its columns by name. One that is not `used` is refused, or left out if it is `spare`."""
    names = list(dict.fromkeys([*table.names, *roles.names["features"]]))
    created = []
    for index, entry in enumerate(entries):
        with at_key("transform", index):
            transform = registry.create(Transform, entry)
            found = {}
            for option, name in transform.inputs().items():
                with at_key(option):
                    found[option] = table.name_of(name)
            created.append(transform.with_inputs(found))
    used = {*used, *(name for transform in created for name in transform.inputs().values())}
    resolved: list[Transform] = []
    for index, transform in enumerate(created):
        with at_key("transform", index, "columns"):
            stated = transform.columns
            targets = roles.names["features"] if stated is None else select_names(stated, names, table.source)
            targets = [name for name in targets if name in used or name not in spare]
            if unused := [name for name in targets if name not in used]:
                raise InputError(
                    f"the analysis does not use {listing(unused)}, so {transform.use} would do nothing there. "
                    "Give the column a part, or leave it out here."
                )
            if itself := [name for name in transform.inputs().values() if name in targets]:
                raise InputError(f"{transform.use} would use {itself[0]} on itself. Name the others under `columns`.")
            changed = {name for earlier in resolved for name in earlier.columns or ()}.intersection(targets)
            if isinstance(transform, MatrixTransform) and (changed or targets != roles.names["features"]):
                raise InputError(
                    f"{transform.use} needs all the features as they were measured. Put it first, without `columns`."
                )
            if changed and isinstance(transform, FillsNonDetects):
                raise InputError(
                    f"an earlier transform has changed {listing(sorted(changed))}, and limits hold for the values as "
                    f"measured. Put {transform.use} first."
                )
        resolved.append(transform.model_copy(update={"columns": targets}))
    return resolved


def applied_to_columns(
    transforms: Sequence[Transform],
    steps: Iterable[LearntTransform],
    features: Sequence[str],
    labels: Mapping[str, str],
) -> tuple[dict[str, tuple[str, ...]], dict[str, Unit]]:
    """For each column that had any, the names of its transforms, and the unit that they leave it in."""
    of_all = [(own, None) for own in transforms if isinstance(own, MatrixTransform)]
    applied: dict[str, list[tuple[Transform, Inverse | None]]] = {name: [*of_all] for name in features if of_all}
    for step in steps:
        read = {option: labels.get(name, name) for option, name in step.transform.inputs().items()}
        worded = step.transform.with_inputs(read) if read else step.transform
        applied.setdefault(step.column, []).append((worded, step.inverse))
    uses = {name: tuple(transform.use for transform, _ in each) for name, each in applied.items()}
    return uses, {name: unit_after(each) for name, each in applied.items()}


def with_partners(names: Collection[str], steps: Sequence[LearntTransform]) -> dict[str, None]:
    """These columns, and those that their transforms read."""
    needed = dict.fromkeys(names)
    for step in reversed(steps):
        if step.column in needed:
            needed |= dict.fromkeys(step.transform.inputs().values())
    return needed


def limit_columns(transforms: Iterable[Transform]) -> set[str]:
    """The columns of limits and flags. A gap in one costs no row."""
    return {name for own in transforms if isinstance(own, FillsNonDetects) for name in own.inputs().values()}


def gaps_in(cells: Cells, transforms: Iterable[Transform], table: Table) -> Bools:
    """A column's empty cells, less those that another column flags as non-detects."""
    for transform in transforms:
        if isinstance(transform, FillsNonDetects) and transform.inputs() and cells.name in (transform.columns or ()):
            inputs = {option: table.cells(name).numbers for option, name in transform.inputs().items()}
            return cells.missing & np.logical_not(transform.flagged(**inputs))
    return cells.missing


def refuse_levels(transform: Transform, columns: Iterable[Column]) -> None:
    """Refuse any factor among the columns that a transform reads."""
    for column in (column for column in columns if column.levels is not None):
        if options := [option for option, name in transform.inputs().items() if name == column.name]:
            raise InputError(
                f"`{options[0]}` needs numbers, but {column.name} has the levels {listing(column.levels or ())}. "
                "Make a column of numbers from it under `derive`.",
                options[0],
            )
        raise InputError(
            f"{transform.use} needs numbers, but {column.name} has the levels {listing(column.levels or ())}. "
            "Name the columns to transform under `columns`.",
            "columns",
        )


def kept_gaps(values: Floats, transform: Transform) -> Bools:
    """A NaN is a gap that a feature was allowed to keep, unless it is a non-detect for this transform to fill."""
    return np.isnan(values) & (not isinstance(transform, FillsNonDetects))
