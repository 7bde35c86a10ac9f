"""A table's columns as an expression takes them: as numbers or as text, according to its use of each."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.data.assembly.non_detects import non_detects
from mixfw.data.assembly.sheet import Sheet, level_labels
from mixfw.numerics.arrays import Bools
from mixfw.plugin.columns import Values, parse_number
from mixfw.plugin.expressions import Expression

LOGICALS = {"false": 0.0, "true": 1.0}


def evaluated(expression: Expression, sheet: Sheet, needed: Bools) -> Values:
    """A fault counts only in the rows `needed`. Elsewhere it is a gap."""
    beside = expression.literals_beside
    marked = {name: own for name in expression.may_hold_non_detects if (own := _marked(name, sheet)) is not None}
    others = (name for name in expression.columns if name not in marked)
    columns = marked | {name: _operand(name, beside.get(name), sheet, needed) for name in others}
    return expression.values(columns, needed, sheet.place)


def doubts(expression: Expression, sheet: Sheet) -> Iterator[str]:
    """A misspelt level would else select nothing, or everything, in silence."""
    yield from (sheet.remarks[name] for name in expression.columns if name in sheet.remarks)
    for name, words in expression.literals_beside.items():
        cells = sheet.cells(name)
        if words and cells.is_word.any():
            levels = sorted(set(level_labels(cells)[cells.is_word]))
            may_be_numbers = {word for word in words if cells.has_numbers and not np.isnan(parse_number(word))}
            if absent := [repr(word) for word in words if word not in {*levels, *may_be_numbers}]:
                held = "words" if cells.has_numbers else "levels"
                yield f"{name} is compared with {listing(absent)}, but its {held} are {listing(levels)}."


def _marked(name: str, sheet: Sheet) -> Values | None:
    """As text, with its non-detects spelt as lod() takes them. None unless they are its only words."""
    cells = sheet.cells(name)
    is_under, limits = non_detects(cells, sheet.decimal_of(name))
    if not is_under.any() or (cells.is_word & ~is_under).any():
        return None
    marks = np.char.add("<", np.where(np.isnan(limits), "LOD", limits.astype(str)))
    return np.where(is_under, marks, level_labels(cells).astype(str))


def _operand(name: str, words: list[str] | None, sheet: Sheet, needed: Bools) -> Values:
    """`words` are the texts that it is compared with: none if it is calculated with, None if only passed on."""
    cells = sheet.cells(name)
    if not cells.is_word.any():
        return cells.numbers
    levels = level_labels(cells)
    if words:
        return levels.astype(str)
    if all(level.casefold() in LOGICALS for level in pd.unique(levels[~cells.missing])):
        return pd.Series(levels).str.casefold().map(LOGICALS).to_numpy(dtype=float)
    if words is not None and (labels := sheet.value_labels.get(name)):
        _refuse_numbers_as_labels(name, labels)
        codes = pd.Series(levels).map({level: parse_number(code) for code, level in labels.items()})
        numbers = np.where(cells.is_word, codes.to_numpy(dtype=float), cells.numbers)
        if np.array_equal(np.isnan(numbers), cells.missing):
            return numbers
    if name in sheet.declared_factors or not cells.has_numbers:
        return levels.astype(str)
    if (stray := np.flatnonzero(cells.is_word & needed)).size:
        is_under, _ = non_detects(cells, sheet.decimal_of(name))
        row = stray[np.argmin(is_under[stray])]  # lod() is no remedy while there is other text
        raise InputError(
            f"the column {name} holds the text {cells.shown(row)!r} among its numbers, on {sheet.place(row, name)}. "
            + (
                f"Transforms come after `derive` and `where`, so write lod({name}) here."
                if is_under[row]
                else "If it marks a gap, list it under `missing`."
            )
        )
    return cells.numbers


def _refuse_numbers_as_labels(name: str, labels: Mapping[str, str]) -> None:
    for code, level in labels.items():
        if not np.isnan(number := parse_number(level)) and number != parse_number(code):
            raise InputError(
                f"the code {code} of {name} is labelled {level!r}, so a number could mean either. "
                f'Compare it with labels in quotes, as in {name} == "{level}".'
            )
