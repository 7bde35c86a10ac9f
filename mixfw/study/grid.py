"""The values that a study tries of the simulator's options."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from mixfw.base.wording import as_stated

Grid = Mapping[str, Sequence[Any]]
ONLY_SCENARIO = "all"


def scenarios_of(grid: Grid) -> list[dict[str, Any]]:
    """Every combination of the values, with the last key changing fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def label_of(values: Mapping[str, Any]) -> str:
    """A scenario's label, such as `rows=200, r2=0.1`."""
    return ", ".join(f"{key}={as_stated(value)}" for key, value in values.items()) or ONLY_SCENARIO


def is_numeric(values: Sequence[Any]) -> bool:
    """Whether a key's values are all numbers, and so can stand on an axis."""
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
