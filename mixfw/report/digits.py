"""Numbers as they stand in the report's tables and sentences."""

from typing import Any

import numpy as np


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
