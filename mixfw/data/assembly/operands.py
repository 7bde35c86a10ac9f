"""A table's columns as an expression takes them: as numbers or as text, according to its use of each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.data.table import Cells, Table, code_text
from mixfw.numerics.arrays import Bools
from mixfw.plugin.columns import Values, parse_number
from mixfw.plugin.expressions import Expression

LOGICALS = {"false": 0.0, "true": 1.0}


def evaluated(expression: Expression, table: Table, needed: Bools, sample: Bools | None = None) -> Values:
    """Its value in each row. A fault counts only in the rows `needed`. `sample` is as for `Expression.values`."""
    columns, limits = {}, {}
    for name in expression.columns:
        cells = table.usable_cells(name)
        if name in expression.may_hold_non_detects:
            is_under, limits[name] = cells.non_detects()
            if is_under.any() and not (cells.is_word & ~is_under).any():
                columns[name] = np.where(is_under, "<LOD", cells.mixed)
                continue
        columns[name] = _operand(cells, expression.literals_beside.get(name), needed)
    return expression.values(columns, needed, table.place, limits, sample)


def doubts(expression: Expression, table: Table) -> Iterator[str]:
    """A misspelt level would else select nothing, or everything, in silence."""
    yield from filter(None, (table.cells(name).remark for name in expression.columns))
    for name, words in expression.literals_beside.items():
        cells = table.cells(name)
        if words and cells.is_word.any():
            levels = sorted(set(cells.level_labels[cells.is_word]))
            may_be_numbers = {word for word in words if cells.has_numbers and not np.isnan(parse_number(word))}
            if absent := [repr(word) for word in words if word not in {*levels, *may_be_numbers}]:
                held = "words" if cells.has_numbers else "levels"
                yield f"{name} is compared with {listing(absent)}, but its {held} are {listing(levels)}."


def _operand(cells: Cells, words: list[str] | None, needed: Bools) -> Values:
    """`words` are the texts that it is compared with: none if it is calculated with, None if only passed on."""
    if words and cells.spelt_apart.intersection(words):
        return cells.level_labels.astype(str)
    if not cells.is_word.any():
        return cells.numbers
    if words:
        return cells.mixed
    levels = pd.Series(cells.level_labels)
    if all(level.casefold() in LOGICALS for level in levels[~cells.missing].unique()):
        return levels.str.casefold().map(LOGICALS).to_numpy(dtype=float)
    if words is not None and cells.value_labels:
        _refuse_numbers_as_labels(cells)
        codes = levels.map({level: code for code, level in cells.value_labels.items() if not isinstance(code, str)})
        numbers = np.where(cells.is_word, codes.to_numpy(dtype=float), cells.numbers)
        if np.array_equal(np.isnan(numbers), cells.missing):
            return numbers
    if cells.is_factor or not cells.has_numbers:
        return cells.mixed
    if (stray := np.flatnonzero(cells.is_word & needed)).size:
        is_under, name = cells.non_detects()[0], cells.name
        row = stray[np.argmin(is_under[stray])]  # lod() is no remedy while there is other text
        fill = f"Transforms come after `derive` and `where`, so write lod({name}) here."
        raise InputError(
            f"the column {name} holds the text {cells.shown(row)!r} among its numbers, on {cells.place(row)}. "
            + (fill if is_under[row] else "If it marks a gap, list it under `missing`.")
        )
    return cells.numbers


def _refuse_numbers_as_labels(cells: Cells) -> None:
    for code, level in cells.value_labels.items():
        if not np.isnan(number := parse_number(level)) and number != code:
            raise InputError(
                f"the code {code_text(code)} of {cells.name} is labelled {level!r}, so a number could mean either. "
                f'Compare it with labels in quotes, as in {cells.name} == "{level}".'
            )
