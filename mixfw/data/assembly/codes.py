"""The numbers and words that a spec declares to mean missing."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.names import select_names, spelling
from mixfw.data.assembly.suspects import is_false_zero
from mixfw.data.readers.matrix import as_calls_if_possible
from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin.blocks import MISSING_CALL, Block
from mixfw.plugin.columns import parse_number

Codes = Mapping[str, Sequence[str]]
"""By name, range or glob. One that selects nothing here is meant for another file."""

_BETWEEN_CODES = re.compile(r"\s*(?:[,;:]|\bto\b|(?<=\d)-)\s*|(?<=\d) +")


def table_without(table: Table, missing: Codes, key: str | None, factors: Collection[str] = ()) -> Table:
    """A glob or a range spares the column `key`, since the id 99 is no gap. In `factors`, 1.10 is not 1.1."""
    key = key and spelling(key, table.names)
    is_named = key in {spelling(selector, table.names) for selector in missing}
    by_column = _by_column(missing, table.names).items()
    real = real_columns(missing, table.names)
    return table.with_columns(
        {
            name: partial(_recoded, table, name, codes, name in real, name in factors)
            for name, codes in by_column
            if name != key or is_named
        }
    )


def real_columns(missing: Codes, names: Sequence[str]) -> set[str]:
    """Those that an empty list declares to hold no further code."""
    return set(_by_column({selector: codes for selector, codes in missing.items() if not codes}, names))


def refuse_run_together(codes: Sequence[str], names: Sequence[str], table: Table) -> None:
    """YAML reads `7, 9` and `[7-9]` as one word, which would match nothing."""

    def occurs(code: str) -> bool:
        return any(_is_coded(table.cells(name), [code]).any() for name in names if name in table)

    if len(codes) == 1 and len(parts := _BETWEEN_CODES.split(codes[0])) > 1 and not occurs(codes[0]):
        are_two_numbers = len(parts) == 2 and not np.isnan(list(map(parse_number, parts))).any()
        if are_two_numbers or any(map(occurs, parts)):
            raise InputError(f"no cell holds {codes[0]!r}. List the codes one by one in brackets, as in [7, 8, 9].")


def block_without(block: Block, missing: Codes) -> Block:
    """A file's features, with gaps in place of the codes."""
    codes = _by_column(missing, block.names)
    values, gap = block.values, MISSING_CALL if block.holds_calls else np.nan
    for index, name in enumerate(block.names if codes else ()):
        if (coded := _is_among(values[index], list(map(parse_number, codes.get(name, ()))))).any():
            values = values.copy() if values is block.values else values
            values[index, coded] = gap
    if values is block.values:
        return block
    return replace(block, values=values if block.holds_calls else as_calls_if_possible(values))


def _by_column(missing: Codes, names: Sequence[str]) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for selector, stated in missing.items():
        with suppress(InputError):
            for name in select_names([selector], names, ""):
                codes.setdefault(name, []).extend(stated)
    return codes


def _recoded(table: Table, name: str, codes: Sequence[str], is_real: bool, is_factor: bool) -> Cells:
    cells = table.cells(name)
    return replace(cells.without(_is_coded(cells, codes, is_factor)), values_are_real=is_real or cells.values_are_real)


def _is_coded(cells: Cells, stated: Sequence[str], is_factor: bool = False) -> Bools:
    codes = [level for code in stated for level in cells.levels(code)]
    by_number = [code for code in codes if not ((is_factor or cells.is_factor) and code in cells.spelt_apart)]
    coded = _is_among(cells.numbers, [parse_number(code, mark) for code in by_number for mark in (".", cells.decimal)])
    return coded if cells.text is None else coded | pd.Index(cells.text, dtype=object).isin(codes)


def _is_among(numbers: Floats, codes: Sequence[float]) -> Bools:
    return np.isin(numbers, codes) | (is_false_zero(np.array(codes)).any() and is_false_zero(numbers))
