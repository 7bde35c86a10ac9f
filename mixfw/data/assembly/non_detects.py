"""Cells such as <0.05 and <LOD."""

import re

import numpy as np
import pandas as pd

from mixfw.data.readers.table import Cells
from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin.columns import parse_number

_NON_DETECT = re.compile(r"(?:<=?|≤)\s*(?P<limit>[\d.,].*)")
UNDER_A_LIMIT = re.compile(r"(<=?|≤)\s*(l?lo[dq]|m?dl|ld)|bl?lo[dq]|blq|bql|bdl", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def non_detects(cells: Cells, decimal: str) -> tuple[Bools, Floats]:
    """Which cells are such, and the limit that each states, else NaN."""
    limits, is_under = np.full(len(cells.numbers), np.nan), np.zeros(len(cells.numbers), dtype=bool)
    if cells.text is not None:
        rows = np.flatnonzero(cells.is_word)
        codes, distinct = pd.factorize(cells.text[rows])
        found = map(_NON_DETECT.fullmatch, distinct)
        stated = np.array([_limit(match and match["limit"], decimal) for match in found], dtype=float)
        is_word = np.array([bool(UNDER_A_LIMIT.fullmatch(text)) for text in distinct], dtype=bool)
        limits[rows], is_under[rows] = stated[codes], (is_word | (stated > 0))[codes]
    return is_under, limits


def _limit(text: str | None, decimal: str) -> float:
    """A text cell keeps the mark that it was typed with, whatever that of the file's numbers."""
    if not text:
        return np.nan
    return parse_number(text, decimal) if _THOUSANDS.fullmatch(text) else parse_number(text.replace(",", "."))
