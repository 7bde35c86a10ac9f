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
CUSTOMARY_GAPS = (-1, -9, -99, -999, 9, 99, 999)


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


def refuse_undeclared_code(block: Block, source: str) -> None:
    """Genotypes with -9 for a missing call would be fitted as amounts."""
    if block.holds_calls:
        return
    others: set[float] = set()
    for values in block.values:
        others.update(np.setdiff1d(values[~np.isnan(values)], [0, 1, 2]).tolist())
        if len(others) > 1:
            return
    if (code := next(iter(others), None)) in CUSTOMARY_GAPS and (block.values == 2).any():
        raise InputError(
            f"{source} holds only 0, 1, 2 and {code:g}, as genotypes do whose missing calls have a code. "
            f'Declare it under `data`, as in missing: {{"{block.names[0]}:{block.names[-1]}": [{code:g}]}}.'
        )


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
