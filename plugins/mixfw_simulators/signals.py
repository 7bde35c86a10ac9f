"""The option `signal`: which expression belongs to which outcome, and its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Expression, InputError, at_key, listing, spelling, suggestion
from mixfw.plugin.columns import Columns, Values, first_word, is_text, level_order
from mixfw.plugin.simulator import WantedOutcome

Stated = str | dict[str, str]
"""One outcome's expression or, for a multinomial one, each level's."""


def signals_by_outcome(
    given: str | Mapping[str, Stated] | None, outcomes: Sequence[WantedOutcome]
) -> dict[str, Stated]:
    names = [outcome.name for outcome in outcomes]
    if given is None:
        return {}
    if isinstance(given, str):
        if len(names) > 1:
            raise InputError(f"`data.outcome` is a list, so map each of {listing(names)} to its own expression.")
        return {names[0]: given}
    by_level = {level: text for level, text in given.items() if isinstance(text, str)}
    if len(names) == 1 and outcomes[0].family == "multinomial" and len(by_level) == len(given):
        return {names[0]: by_level}
    for name in given:
        if spelling(name, names) not in names:
            raise InputError(
                f"{name!r} is not under `data.outcome`. {suggestion(name, names)} "
                "A mapping of levels needs `family: multinomial`.",
                name,
            )
    return {spelling(name, names): stated for name, stated in given.items()}


@dataclass(frozen=True)
class Signal:
    table: Columns
    expressions: list[Expression]
    categories: list[str]
    """For a multinomial outcome, the level of each expression."""

    @classmethod
    def parse(cls, stated: Stated, outcome: WantedOutcome, table: Columns) -> Self:
        if outcome.family != "multinomial":
            if not isinstance(stated, str):
                raise InputError("a mapping of levels needs `family: multinomial`. State that, or one expression.")
            return cls(table, [Expression.parse(stated, list(table))], [])
        if isinstance(stated, str) or len(stated) < 2:
            raise InputError("for the family multinomial, map each of two or more levels to its own expression.")
        levels, expressions = sorted(stated, key=level_order), []
        for level in levels:
            with at_key(level):
                expressions.append(Expression.parse(stated[level], list(table)))
        return cls(table, expressions, levels)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for expression in self.expressions for name in expression.columns))

    def values(self) -> Floats:
        return self._joined([expression.values(self.table) for expression in self.expressions])

    def at(self, points: Columns) -> Floats:
        return self._joined([expression.values_at(points, self.table) for expression in self.expressions])

    def _joined(self, parts: list[Values]) -> Floats:
        for text in filter(is_text, parts):
            raise InputError(f"it gives text, such as {first_word(text)!r}. Compare text with == to get a number.")
        return np.column_stack(parts) if self.categories else parts[0]
