"""Learns the spec's transforms on some rows, and applies them to those or others."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names
from mixfw.base.wording import and_more_rows, listing
from mixfw.data.assembly.sheet import Sheet
from mixfw.data.prepare.roles import Roles
from mixfw.data.prepare.sample import Sample
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Transform
from mixfw.plugin.blocks import Column
from mixfw.plugin.transform import FillsNonDetects
from mixfw.spec.registry import Registry


@dataclass(frozen=True)
class Step:
    """A transform with its constants for one column."""

    transform: Transform
    column: str
    function: Callable[..., Floats]

    def applied(self, sample: Sample, strict: bool = True) -> Column:
        """What has no finite result is refused or, if not `strict`, NaN."""
        given = sample.column(self.column).values
        others = {option: sample.column(name).values for option, name in self.transform.inputs().items()}
        if isinstance(self.transform, FillsNonDetects):
            others["limits"] = sample.limits.get(self.column, np.full(len(given), np.nan))
        with np.errstate(all="ignore"):
            values = self.function(given, **others)
        if strict and (lost := np.flatnonzero(~np.isfinite(values))).size:
            raise self._undefined(sample, lost)
        return Column(self.column, np.where(np.isfinite(values), values, np.nan))

    def _undefined(self, sample: Sample, rows: Ints) -> InputError:
        read = (self.column, *self.transform.inputs().values())
        given, *others = (sample.column(name).values[rows[0]] for name in read)
        what = "the non-detect" if np.isnan(given) else f"the value {given:g}"
        beside = "".join(f" (with {name} {value:g})" for name, value in zip(read[1:], others, strict=True))
        return InputError(
            f"{self.transform.use} of {self.column} is not defined for {what}{beside} on "
            f"{sample.place(rows[0], self.column)}{and_more_rows(rows.size)}. {self.transform.remedy()}"
        )


def resolve_transforms(
    entries: Sequence[Any],
    roles: Roles,
    used: Collection[str],
    spare: Collection[str],
    sheet: Sheet,
    registry: Registry,
) -> list[Transform]:
    """Each with its columns by name. One that is not `used` is refused, or left out if it is `spare`."""
    names = list(dict.fromkeys([*sheet.names, *roles.names["features"]]))
    created = []
    for index, entry in enumerate(entries):
        with at_key("transform", index):
            transform = registry.create(Transform, entry)
            found = {}
            for option, name in transform.inputs().items():
                with at_key(option):
                    found[option] = sheet.name_of(name)
            created.append(transform.model_copy(update=found))
    used = {*used, *(name for transform in created for name in transform.inputs().values())}
    resolved: list[Transform] = []
    for index, transform in enumerate(created):
        with at_key("transform", index, "columns"):
            stated = transform.columns
            targets = roles.names["features"] if stated is None else select_names(stated, names, sheet.source)
            targets = [name for name in targets if name in used or name not in spare]
            if unused := [name for name in targets if name not in used]:
                raise InputError(
                    f"the analysis does not use {listing(unused)}, so {transform.use} would do nothing there. "
                    "Give the column a part, or leave it out here."
                )
            if itself := [name for name in transform.inputs().values() if name in targets]:
                raise InputError(f"{transform.use} would use {itself[0]} on itself. Name the others under `columns`.")
            changed = {name for earlier in resolved for name in earlier.columns or ()}.intersection(targets)
            if changed and isinstance(transform, FillsNonDetects):
                raise InputError(
                    f"an earlier transform has changed {listing(sorted(changed))}, and limits hold for the values as "
                    f"measured. Put {transform.use} first."
                )
        resolved.append(transform.model_copy(update={"columns": targets}))
    return resolved


def learn_steps(
    transforms: Sequence[Transform], sample: Sample, rows: Ints | slice = slice(None)
) -> tuple[Sample, list[Step]]:
    """Transform all of `sample` with constants from `rows`."""
    columns = dict(sample.columns)
    sample, steps = replace(sample, columns=columns), []
    for index, transform in enumerate(transforms):
        with at_key("transform", index):
            for name in transform.columns or ():
                for read in (name, *transform.inputs().values()):
                    _refuse_levels(transform, sample.column(read))
                values = sample.column(name).values
                steps.append(Step(transform, name, transform.learn(values[rows])))
                columns[name] = steps[-1].applied(sample)
    return sample, steps


def apply_steps(steps: Sequence[Step], sample: Sample, names: Collection[str], strict: bool = True) -> Sample:
    columns = dict(sample.columns)
    sample = replace(sample, columns=columns)
    for step in steps:
        if step.column in names:
            columns[step.column] = step.applied(sample, strict)
    return sample


def with_partners(names: Collection[str], steps: Sequence[Step]) -> dict[str, None]:
    """These columns, and those that their transforms read."""
    needed = dict.fromkeys(names)
    for step in reversed(steps):
        if step.column in needed:
            needed |= dict.fromkeys(step.transform.inputs().values())
    return needed


def _refuse_levels(transform: Transform, column: Column) -> None:
    if column.levels is not None:
        raise InputError(
            f"{transform.use} needs numbers, but {column.name} has the levels {listing(column.levels)}. "
            "Name the columns to transform under `columns`.",
            "columns",
        )
