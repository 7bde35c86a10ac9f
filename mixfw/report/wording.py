"""Numbers and lists as they stand in the report's tables and sentences."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mixfw.errors import listing


def cell_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:z.3g}"
    return "" if value is None else str(value)


def three_digits(number: float) -> str:
    return f"{number:z#.3g}".removesuffix(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def series(items: Iterable[str], most: int = 30) -> str:
    """a, b and c"""
    names = list(items)
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= most else listing(names, most)
