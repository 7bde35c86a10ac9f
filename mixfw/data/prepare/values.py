"""Cells to numbers or levels, with a refusal wherever they could be either."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.names import spelling
from mixfw.base.wording import and_more_rows, listing
from mixfw.data.readers.frame import LONGEST_EXACT
from mixfw.data.table import UNDER_A_LIMIT, Cells, Code, Texts
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import level_order

# More levels than this, all with digits, are dates or amounts with units unless the spec says otherwise.
MOST_LEVELS_WITH_DIGITS = 12

_GAP_WORDS = re.compile(r"#(n/a|.*[!?])|n/?a|n\.a\.|nan|null|<na>|missing|[-?]+", re.IGNORECASE)
_NO_EVENT = re.compile(r"(?i)controls?|ctrl|healthy|well|normal|unaffected|alive|surviv\w+|noncase|(no|not|non)\b.*")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def typed_column(cells: Cells, kept: Ints, factors: Mapping[str, str | None]) -> Column:
    """The rows `kept` as numbers or as levels. `factors` are the columns under `categorical`, with their references."""
    if cells.is_factor or cells.name in factors:
        return _factor(cells, kept, factors.get(cells.name))
    if cells.is_word.any() and not cells.has_numbers:
        column = _factor(cells, kept, None)
        _refuse_unlikely_levels(column, cells.decimal)
        return column
    return numeric_column(cells, kept)


def numeric_column(cells: Cells, kept: Ints) -> Column:
    """The rows `kept` as numbers. Text and infinite values are refused."""
    if (text := np.flatnonzero(cells.is_word)).size:
        remedy = _remedy_for_text(cells.shown(text[0]), cells.decimal)
        raise InputError(
            f"the column {cells.name} holds the text {cells.shown(text[0])!r} among its numbers, on "
            f"{cells.place(text[0])}{and_more_rows(text.size)}. {remedy}"
        )
    if (infinite := np.flatnonzero(np.isinf(cells.numbers))).size:
        raise InputError(
            f"the column {cells.name} holds {cells.shown(infinite[0])} on {cells.place(infinite[0])}. "
            "Correct the value, or leave the cell empty."
        )
    return Column(cells.name, cells.numbers[kept])


def with_non_detects(cells: Cells, kept: Ints) -> tuple[Column, Floats]:
    """The numbers, NaN for a cell such as <0.05 or <LOD; and the limit that each such cell states."""
    is_under, limits = cells.non_detects()
    return numeric_column(replace(cells, missing=cells.missing | is_under), kept), limits[kept]


def key_column(cells: Cells, kept: Ints) -> Column:
    """The rows `kept` as a factor of keys, such as clusters, in which 007 is not 7."""
    codes, levels = pd.factorize(cells.keys[kept], sort=True)
    for key in filter(_GAP_WORDS.fullmatch, levels):
        raise InputError(f"{key!r} in {cells.name} would make one group of its rows. Leave such cells empty.")
    return Column(cells.name, codes.astype(float), tuple(levels))


def row_labels(cells: Cells, kept: Ints) -> NDArray[Any]:
    """The ids of the rows `kept`. Gaps and repeats are refused."""
    present = cells.numbers[~cells.missing]
    is_whole = cells.text is None and bool(np.all((present == np.trunc(present)) & (np.abs(present) < LONGEST_EXACT)))
    everyone = cells.numbers if is_whole else cells.keys
    labels = everyone[kept]
    cells.refuse_gaps(kept, "Every row needs an id.")
    if (again := np.flatnonzero(pd.Index(labels).duplicated())).size:
        first = int(np.argmax(labels == labels[again[0]]))
        raise InputError(
            f"{cells.name} is {cells.shown(kept[first])!r} on {cells.place(kept[first])} and again on "
            f"{cells.place(kept[again[0]])}. An id names one row; for repeated subjects name it as `cluster` too."
        )
    return labels.astype(np.int64 if is_whole or all(map(_WHOLE.fullmatch, everyone[~cells.missing])) else str)


def doubtful_levels(columns: Iterable[Column]) -> Iterator[str]:
    """Warnings about levels that look like a mark for a gap, or that one row alone has."""
    for column in columns:
        if column.levels is None:
            continue
        for level in filter(_GAP_WORDS.fullmatch, column.levels):
            yield f"{level!r} counts as a level of {column.name}. If it marks a gap, list it under `missing`."
        sizes = np.bincount(column.values.astype(int))
        if lone := [repr(level) for level, size in zip(column.levels, sizes, strict=True) if size == 1]:
            yield f"Only one row has the level {listing(lone)} of {column.name}. Check its spelling, or merge it."


def coded(name: str, labels: Texts, levels: tuple[str, ...]) -> Column:
    """A label that is no level is NaN."""
    codes = pd.Index(levels, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    return Column(name, np.where(codes < 0, np.nan, codes), levels)


def _factor(cells: Cells, kept: Ints, reference: str | None) -> Column:
    labels = cells.level_labels[kept]
    levels = sorted(pd.unique(labels), key=level_order)
    if reference is not None and len(levels) > 1:
        reference = spelling(reference, levels)
        if reference not in levels:
            raise InputError(
                f"`categorical` names {reference!r} as the reference level of {cells.name}, "
                f"whose levels in the rows used are {listing(levels)}. Choose one of those."
            )
        levels.sort(key=lambda level: level != reference)
    return coded(cells.name, labels, tuple(levels))


def _refuse_unlikely_levels(column: Column, decimal: str) -> None:
    levels = column.levels or ()
    if len(levels) > MOST_LEVELS_WITH_DIGITS and all(re.search(r"\d", level) for level in levels):
        raise InputError(
            f"the column {column.name} holds {len(levels)} different texts, such as {levels[0]!r}. "
            + _remedy_for_text(levels[0], decimal)
        )
    spellings: dict[str, str] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).casefold().rstrip(".,;\0")
        if (other := spellings.setdefault(plain, level)) != level:
            raise InputError(
                f"the column {column.name} holds both {other!r} and {level!r}. Spell them alike or, "
                "if they are different levels, list the column under `categorical`."
            )


def _remedy_for_text(text: str, decimal: str) -> str:
    if re.fullmatch(r"n\.?d\.?", text, re.IGNORECASE):
        return (
            "If that is a non-detect, write it as <LOD and use `lod`. If it was not measured, list it under `missing`."
        )
    if text.startswith("<") or UNDER_A_LIMIT.fullmatch(text):
        return "For non-detects, begin `transform` with `lod` on this column."
    if re.fullmatch(r"[-+]?\d[\d.,'\s]*", text):
        return f"Write numbers with the file's decimal mark ({decimal!r}) and no thousands separator."
    return "If it marks a gap, list it under `missing`. If these are levels, list the column under `categorical`."


def in_code_order(column: Column, labels: Mapping[Code, str]) -> Column:
    """The later code is the event, always so of 0 and 1, but not of 1 = yes and 2 = no."""
    codes = {level: level_order(code) if isinstance(code, str) else (code, "", "") for code, level in labels.items()}
    if column.levels is None or not codes.keys() >= set(column.levels):
        return column
    ordered = tuple(sorted(column.levels, key=codes.__getitem__))
    levels = np.array(column.levels, dtype=object)[column.values.astype(int)]
    counts_from_zero = codes[ordered[0]][0] == 0
    return column if ends_in_no_event(ordered) and not counts_from_zero else coded(column.name, levels, ordered)


def ends_in_no_event(levels: tuple[str, ...] | None) -> bool:
    """Whether the later of two levels is a word such as `control`."""
    return levels is not None and len(levels) == 2 and bool(_NO_EVENT.fullmatch(levels[1]))


def doubtful_event(column: Column) -> Iterator[str]:
    """A warning if the level taken as the event is a word such as `control`."""
    if column.levels and ends_in_no_event(column.levels):
        other, event = column.levels
        yield (
            f"The event is {column.name} = {event}, the later of its two values. "
            f"To model {other}, state `categorical: {{{column.name}: {event}}}`."
        )
