"""The columns and files that a method's options name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mixfw.blocks import Column
from mixfw.errors import InputError, listing
from mixfw.numerics.arrays import Ints
from mixfw.plugin import NewRows, SameRows
from mixfw.prepare import Prepared
from mixfw.prepare.values import level_labels, typed_column
from mixfw.readers import read_table
from mixfw.readers.table import Cells, Table


@dataclass(frozen=True)
class Input:
    wanted: Any
    cells: Sequence[Cells] = ()
    """Columns of the data, whose gaps drop rows."""
    file: Table | None = None


def read_input(wanted: Any, data: Table, folder: Path) -> Input:
    if not isinstance(wanted, SameRows | NewRows):
        return Input(wanted, [data.cells(name) for name in wanted])
    file = read_table(folder / wanted.file.path, wanted.file.sheet)
    if isinstance(wanted, SameRows) and len(file) != len(data):
        raise InputError(
            f"{file.source} has {len(file)} rows and {data.source} has {len(data)}. "
            "It needs one row for each row of the data, the incomplete ones too."
        )
    return Input(wanted, file=file)


def input_columns(found: Input, prepared: Prepared) -> tuple[Column, ...]:
    file, problem = found.file, prepared.problem
    if file is None:
        return tuple(prepared.columns[cells.name] for cells in found.cells)
    if isinstance(found.wanted, NewRows):
        fitted = (*problem.features, *(problem.covariates if found.wanted.with_covariates else ()))
        return tuple(_like(column, file, prepared) for column in fitted)
    return tuple(typed_column(_complete(file, name, prepared.kept), prepared.kept, file, {}) for name in file.names)


def _complete(file: Table, name: str, rows: Ints) -> Cells:
    cells = file.cells(name)
    if (gaps := rows[cells.missing[rows]]).size:
        raise InputError(f"{cells.name} is missing on {file.place(gaps[0])}. Fill it in.")
    return cells


def _like(fitted: Column, file: Table, prepared: Prepared) -> Column:
    """New rows of a column, with the levels or the transforms of the fitted ones."""
    rows = np.arange(len(file))
    cells = _complete(file, fitted.name, rows)
    if fitted.levels is None:
        column = typed_column(cells, rows, file, {})
        if column.levels is not None:
            raise InputError(f"{fitted.name} holds text in {file.source}, but numbers in the data. Write numbers.")
        column = Column(fitted.name, column.values)
        for step in prepared.steps.get(fitted.name, ()):
            column = step.applied(column, rows, file)
        return column
    labels = level_labels(cells, rows)
    if unseen := [row for row, label in enumerate(labels) if label not in fitted.levels]:
        raise InputError(
            f"{fitted.name} is {labels[unseen[0]]!r} on {file.place(unseen[0])}, a level that no fitted row has. "
            f"Use one of {listing(fitted.levels)}."
        )
    return Column(fitted.name, np.array([fitted.levels.index(label) for label in labels], dtype=float), fitted.levels)
