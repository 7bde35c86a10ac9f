"""A table and a spec to the Problem that every method is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.blocks import Block, Column
from mixfw.errors import InputError, listing, under
from mixfw.numerics.arrays import Ints
from mixfw.plugin import Transform
from mixfw.prepare.checks import check_covariates, check_design, coded_outcome
from mixfw.prepare.roles import Roles, assign_roles
from mixfw.prepare.transforms import Step, apply_transforms
from mixfw.prepare.values import doubtful_levels, key_column, row_labels, typed_column
from mixfw.problem import Problem
from mixfw.readers.table import Cells, Table
from mixfw.registry import Registry
from mixfw.spec import DataSpec, Outcome


@dataclass(frozen=True)
class Prepared:
    problem: Problem
    columns: Mapping[str, Column]
    """Every column that the analysis uses, those that the methods' options name included."""
    kept: Ints
    """The positions in the table of the rows used."""
    missing: Mapping[str, int]
    """Gaps by column, for the columns that have any."""
    transforms: list[Transform]
    steps: Mapping[str, Sequence[Step]]
    warnings: list[str]


def prepare(data: DataSpec, stated: Outcome, table: Table, also: Sequence[Cells], registry: Registry) -> Prepared:
    """`also` holds the columns that the methods' options name: their gaps drop rows for all methods alike."""
    roles = assign_roles(data, stated, table)
    cells = {found.name: found for found in also} | roles.cells
    kept, missing = _complete_rows(cells, table)
    columns = {name: _column(found, kept, roles, table) for name, found in cells.items()}
    transforms, steps = apply_transforms(data.transform, columns, roles, kept, table, registry)

    def single(role: str) -> Column | None:
        return columns[roles.names[role][0]] if roles.names[role] else None

    with under("outcome"):
        family, outcome, event = coded_outcome(data.family, [columns[name] for name in roles.names["outcome"]])
    problem = Problem(
        family,
        outcome,
        features=Block.of(columns[name] for name in roles.names["features"]),
        covariates=tuple(columns[name] for name in roles.names["covariates"]),
        rows=_row_labels(data, kept, table),
        event=event,
        weights=single("weights"),
        offset=single("offset"),
        cluster=next((key_column(cells[name], kept) for name in roles.names["cluster"]), None),
    )
    with under("covariates"):
        check_covariates(problem)
    check_design(problem)
    warnings = [*table.notes, *doubtful_levels((*problem.features, *problem.covariates, problem.outcome))]
    return Prepared(problem, columns, kept, missing, transforms, steps, warnings)


def _complete_rows(cells: Mapping[str, Cells], table: Table) -> tuple[Ints, dict[str, int]]:
    kept = np.flatnonzero(~np.any([found.missing for found in cells.values()], axis=0))
    missing = {name: int(found.missing.sum()) for name, found in cells.items() if found.missing.any()}
    missing = dict(sorted(missing.items(), key=lambda gap: -gap[1]))
    if len(kept) < 3:
        gaps = listing(f"{name} {count}" for name, count in missing.items()) or "none"
        raise InputError(
            f"only {len(kept)} of the {len(table)} rows of {table.source} have every column that the "
            f"analysis uses. Missing values: {gaps}. Leave out the columns with the most gaps."
        )
    return kept, missing


def _column(cells: Cells, kept: Ints, roles: Roles, table: Table) -> Column:
    role = roles.role_of(cells.name)
    if role == "cluster":
        return key_column(cells, kept)
    with under(*([role] if role else [])):
        return typed_column(cells, kept, table, roles.factors)


def _row_labels(data: DataSpec, kept: Ints, table: Table) -> NDArray[Any]:
    with under("id"):
        return kept if data.id is None else row_labels(table.cells(data.id), kept, table)
