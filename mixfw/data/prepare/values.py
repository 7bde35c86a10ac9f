"""Cells to numbers or levels, with a refusal wherever they could be either."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.names import spelling
from mixfw.base.wording import and_more_rows, listing
from mixfw.data.readers.frame import LONGEST_EXACT
from mixfw.data.table import UNDER_A_LIMIT, Cells, Texts
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import level_order

# More levels than this, all with digits, are dates or amounts with units unless the spec says otherwise.
MOST_LEVELS_WITH_DIGITS = 12

GAP_WORDS = re.compile(r"#(n/a|.*[!?])|n/?a|n\.a\.|nan|null|<na>|missing|[-?]+", re.IGNORECASE)
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def typed_column(cells: Cells, kept: Ints, factors: Mapping[str, Sequence[str]]) -> Column:
    """The rows `kept` as numbers or as levels. `factors` is `categorical`, with each column's first levels."""
    if cells.is_factor or cells.name in factors:
        return _factor(cells, kept, factors.get(cells.name, ()))
    if cells.is_word.any() and not cells.has_numbers:
        column = _factor(cells, kept, ())
        _refuse_unlikely_levels(column, cells.decimal)
        return column
    return numeric_column(cells, kept)


def numeric_column(cells: Cells, kept: Ints) -> Column:
    """The rows `kept` as numbers. Text and infinite values are refused."""
    if (text := np.flatnonzero(cells.is_word)).size:
        remedy = _remedy_for_text(cells.shown(text[0]), cells.decimal)
        remedy += " If that row holds units, state `rows` beside `path`." if text.tolist() == [0] else ""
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
    for key in filter(GAP_WORDS.fullmatch, levels):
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
        for level in filter(GAP_WORDS.fullmatch, column.levels):
            yield f"{level!r} counts as a level of {column.name}. If it marks a gap, list it under `missing`."
        sizes = np.bincount(column.values.astype(int))
        if lone := [repr(level) for level, size in zip(column.levels, sizes, strict=True) if size == 1]:
            yield f"Only one row has the level {listing(lone)} of {column.name}. Check its spelling, or merge it."


def coded(name: str, labels: Texts, levels: tuple[str, ...]) -> Column:
    """A label that is no level is NaN."""
    codes = pd.Index(levels, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    return Column(name, np.where(codes < 0, np.nan, codes), levels)


def _factor(cells: Cells, kept: Ints, stated: Sequence[str]) -> Column:
    """The levels `stated` come first, then those of a typed file in its order, and then the rest in sorted order."""
    labels = cells.level_labels[kept]
    levels = sorted(pd.unique(labels), key=level_order)
    first = [spelling(level, levels) for level in stated]
    if len(first) == 1 and first[0] not in levels and len(levels) > 1:
        raise InputError(
            f"`categorical` names {first[0]!r} as the reference level of {cells.name}, "
            f"whose levels in the rows used are {listing(levels)}. Choose one of those."
        )
    if len(first) > 1 and (unlisted := [repr(level) for level in levels if level not in first]):
        raise InputError(f"`categorical` lists the levels of {cells.name}, but not {listing(unlisted)}. List them all.")
    typed = [level if level in levels else cells.level(level) for level in cells.order] if cells.order else []
    present = set(levels)
    return coded(cells.name, labels, tuple(dict.fromkeys(own for own in (*first, *typed, *levels) if own in present)))


def plainly_spelt(level: str) -> str:
    """Without the letter case and the closing marks in which typists differ."""
    return unicodedata.normalize("NFKC", level).casefold().rstrip(".,;\0")


def _refuse_unlikely_levels(column: Column, decimal: str) -> None:
    levels = column.levels or ()
    if len(levels) > MOST_LEVELS_WITH_DIGITS and all(re.search(r"\d", level) for level in levels):
        raise InputError(
            f"the column {column.name} holds {len(levels)} different texts, such as {levels[0]!r}. "
            + ("If these are ids, name it as `id` or `cluster` instead. " if levels[0][:1].isalpha() else "")
            + _remedy_for_text(levels[0], decimal)
        )
    spellings: dict[str, str] = {}
    for level in levels:
        if (other := spellings.setdefault(plainly_spelt(level), level)) != level:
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
        return (
            f"The decimal mark was taken to be {decimal!r}. State `decimal` beside `path`, and the other mark will "
            "separate thousands. If these are levels, list the column under `categorical`."
        )
    return "If it marks a gap, list it under `missing`. If these are levels, list the column under `categorical`."
