"""The numbers and words that a spec declares to mean missing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mixfw.assembly.sheet import Sheet, blanked
from mixfw.blocks import MISSING_CALL, Block
from mixfw.columns import parse_number
from mixfw.errors import InputError
from mixfw.names import select_names
from mixfw.readers.matrix import as_calls_if_possible
from mixfw.readers.table import Cells

Codes = Mapping[str, Sequence[str]]
"""By name, range or glob. One that selects nothing here is meant for another file."""


def sheet_without(sheet: Sheet, missing: Codes) -> Sheet:
    return sheet.with_columns(
        {
            name: partial(_recoded, sheet.columns[name], [sheet.level(name, code) for code in codes])
            for name, codes in _by_column(missing, sheet.names).items()
        }
    )


def block_without(block: Block, missing: Codes) -> Block:
    codes = _by_column(missing, block.names)
    values, gap = block.values, MISSING_CALL if block.holds_calls else np.nan
    for index, name in enumerate(block.names if codes else ()):
        if (coded := np.isin(values[index], list(map(parse_number, codes.get(name, ()))))).any():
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


def _recoded(column: Callable[[], Cells], codes: Sequence[str]) -> Cells:
    cells = column()
    coded = np.isin(cells.numbers, list(map(parse_number, codes)))
    return blanked(cells, coded if cells.text is None else coded | pd.Index(cells.text, dtype=object).isin(codes))
