"""Which value of an outcome is the event. It is taken unasked only where no other reading is possible."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.names import spelling
from mixfw.base.wording import listing, quoted
from mixfw.data.prepare.values import GAP_WORDS, plainly_spelt
from mixfw.data.table import Cells
from mixfw.numerics.arrays import Ints
from mixfw.plugin.blocks import Column

UNMISTAKABLE = (("0", "1"), ("false", "true"), ("no", "yes"))
"""The second of each is the event."""
MOST_CODES = 7
_CENSORING = re.compile(r"cnsr|(?<!li)cens(?!us)", re.IGNORECASE)


def stated_event(cells: Cells, kept: Ints, stated: Sequence[str]) -> Column:
    """1 where the column has one of the values that `events` lists, and 0 elsewhere."""
    labels = cells.level_labels
    present = list(dict.fromkeys(labels[~cells.missing]))
    events = [spelling(level, present) for value in stated for level in cells.levels(value)]
    if absent := [level for level in events if level not in present]:
        raise InputError(f"{cells.name} is never {absent[0]!r}. Its values are {listing(present)}.")
    others = [level for level in present if level not in events]
    _refuse_doubtful_others(cells.name, events, others, set(labels[kept]))
    levels = (others[0] if len(others) == 1 else "any other", " or ".join(events))
    return Column(cells.name, np.isin(labels[kept], events).astype(float), levels)


def _refuse_doubtful_others(name: str, events: Sequence[str], others: Sequence[str], used: Collection[str]) -> None:
    """Beside a plain non-event, a misspelt event or a word for a gap would count as one too."""
    for level in (level for level in others if level in used and len(others) > 1):
        if plainly_spelt(level) in map(plainly_spelt, events):
            raise InputError(
                f"{name} also holds {level!r}, which would not count as the event. If it is, state "
                f"`events: {{{quoted(name)}: [{', '.join(map(quoted, [*events, level]))}]}}`. "
                "If not, `derive` the event."
            )
        if GAP_WORDS.fullmatch(level):
            raise InputError(
                f"{name} holds {level!r}, which would count as no event. If it marks a gap, state "
                f"`missing: {{{quoted(name)}: [{quoted(level)}]}}`. If not, `derive` the event."
            )


def evident_event(column: Column, cells: Cells) -> Column:
    """A column of two values with its event last, or a refusal if that could be either."""
    factor = column.as_factor()
    levels = factor.levels or ()
    codes = {level: f"{code:g}" for code, level in cells.value_labels.items() if not isinstance(code, str)}
    readings = {
        level
        for spelt in ({level: level.casefold() for level in levels}, codes)
        for pair in UNMISTAKABLE
        for level in levels
        if {spelt.get(own) for own in levels} <= {*pair} and spelt[level] == pair[1]
    }
    if len(readings) != 1 or _CENSORING.search(f"{column.name} {listing(readings)}"):
        reason = "is named for censoring" if _CENSORING.search(column.name) else "does not show which is the event"
        choices = " or ".join(f"`events: {{{quoted(column.name)}: {quoted(level)}}}`" for level in levels[:2])
        raise InputError(
            f"{column.name} holds {listing(levels)}, and {reason}. Name the event under `data`, as in {choices}."
        )
    if column.levels is None or levels[-1] in readings:
        return column
    return Column(column.name, 1 - factor.values, levels[::-1])


def refuse_few_values(column: Column) -> None:
    """Refuse to take an outcome of a few whole values for a measurement."""
    values = np.unique(column.values)
    if column.levels is None and 2 < len(values) <= min(MOST_CODES, len(column.values) / 2) and not (values % 1).any():
        name = quoted(column.name)
        raise InputError(
            f"{column.name} holds only {listing(f'{value:g}' for value in values)}, which could be codes, counts or "
            f"scores. State `family` as multinomial, poisson or gaussian under `data`; or list a code for a gap under "
            f"`missing`; or name the event, as in `events: {{{name}: {values[1]:g}}}`."
        )
