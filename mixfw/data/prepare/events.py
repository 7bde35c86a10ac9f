"""Which of an outcome's levels is the event."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from mixfw.data.prepare.values import coded
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import level_order

_NO_EVENT = re.compile(r"(?i)controls?|ctrl|healthy|well|normal|unaffected|alive|surviv\w+|noncase|(no|not|non)\b.*")


def in_code_order(column: Column, labels: Mapping[str, str]) -> Column:
    """The later code is the event, always so of 0 and 1, but not of 1 = yes and 2 = no."""
    codes = {level: level_order(code) for code, level in labels.items()}
    if column.levels is None or not codes.keys() >= set(column.levels):
        return column
    ordered = tuple(sorted(column.levels, key=codes.__getitem__))
    levels = np.array(column.levels, dtype=object)[column.values.astype(int)]
    counts_from_zero = codes[ordered[0]][0] == 0
    return column if ends_in_no_event(ordered) and not counts_from_zero else coded(column.name, levels, ordered)


def ends_in_no_event(levels: tuple[str, ...] | None) -> bool:
    return levels is not None and len(levels) == 2 and bool(_NO_EVENT.fullmatch(levels[1]))


def doubtful_event(column: Column) -> Iterator[str]:
    if column.levels and ends_in_no_event(column.levels):
        other, event = column.levels
        yield (
            f"The event is {column.name} = {event}, the later of its two values. "
            f"To model {other}, state `categorical: {{{column.name}: {event}}}`."
        )
