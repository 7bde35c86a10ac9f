"""The numbers and words that a spec declares to mean missing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mixfw.assembly.sheet import Sheet, blanked, texts
from mixfw.blocks import MISSING_CALL, Block
from mixfw.columns import parse_number
from mixfw.errors import InputError
from mixfw.names import select_names, spelling
from mixfw.readers.matrix import as_calls_if_possible
from mixfw.readers.table import Cells
from mixfw.wording import listing

Codes = Mapping[str, Sequence[str]]
"""By name, range or glob. One that selects nothing here is meant for another file."""
CUSTOMARY_GAPS = (-1, -9, -99, -999, 5, 9, 99, 999)
MOST_CODES = 4

_SEVERAL = re.compile(r".+[,;].+|-?[\d.]+(( +|[-:/]| to )-?[\d.]+)+")


def sheet_without(sheet: Sheet, missing: Codes, key: str | None) -> Sheet:
    """A glob or a range spares the column `key`, since the id 99 is no gap."""
    key = key and spelling(key, sheet.names)
    is_named = key in {spelling(selector, sheet.names) for selector in missing}
    by_column = _by_column(missing, sheet.names).items()
    return sheet.with_columns(
        {name: partial(_recoded, sheet, name, codes) for name, codes in by_column if name != key or is_named}
    )


def refuse_run_together(codes: Sequence[str], names: Sequence[str], sheet: Sheet) -> None:
    """YAML reads `7, 9` and `[7-9]` as one word, which would match nothing."""
    for code in filter(_SEVERAL.fullmatch, codes):
        if not any(code in texts(sheet.cells(name)) for name in names if name in sheet.columns):
            raise InputError(f"no cell holds {code!r}. List the codes one by one in brackets, as in [7, 8, 9].")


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
    values = _few_values(block)
    calls = values & ({0, 1, 2} if 2 in values else {-1, 0, 1})
    if len(calls) > 1 and len(others := values - calls) == 1 and (code := others.pop()) in CUSTOMARY_GAPS:
        raise InputError(
            f"{source} holds only {listing(f'{call:g}' for call in sorted(calls))} and {code:g}, "
            "as genotypes do whose missing calls have a code. "
            f'Declare it under `data`, as in missing: {{"{block.names[0]}:{block.names[-1]}": [{code:g}]}}.'
        )


def doubtful_coding(block: Block, source: str) -> Iterator[str]:
    if _few_values(block) == {-1, 0, 1} and np.isnan(block.values).any():
        yield (
            f"{source} holds only -1, 0 and 1, so each gap drops its row. "
            "If these are genotypes, code them 0, 1 and 2: a missing call then gets its marker's mean."
        )


def _few_values(block: Block) -> set[float]:
    """Empty for calls, and for more values than three calls and a code."""
    found: set[float] = set()
    for values in () if block.holds_calls else block.values:
        found.update(np.unique(values[~np.isnan(values)]).tolist())
        if len(found) > MOST_CODES:
            return set()
    return found


def _by_column(missing: Codes, names: Sequence[str]) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for selector, stated in missing.items():
        with suppress(InputError):
            for name in select_names([selector], names, ""):
                codes.setdefault(name, []).extend(stated)
    return codes


def _recoded(sheet: Sheet, name: str, stated: Sequence[str]) -> Cells:
    cells, codes = sheet.cells(name), [sheet.level(name, code) for code in stated]
    coded = np.isin(cells.numbers, list(map(parse_number, codes)))
    return blanked(cells, coded if cells.text is None else coded | pd.Index(cells.text, dtype=object).isin(codes))
