"""Arithmetic on a table's columns, as a spec may state it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.names import spelling
from mixfw.base.wording import listing, suggestion
from mixfw.numerics.arrays import Bools
from mixfw.plugin.columns import Columns, Values, count_rows
from mixfw.plugin.expressions.evaluation import ARGUMENTS, MANY, RANDOM, Scope
from mixfw.plugin.expressions.syntax import Node, parse


@dataclass(frozen=True)
class Expression:
    """A formula such as `log(lead) / creatinine`. Make one with `parse`, and work it out with `values`."""

    tree: Node
    spellings: dict[str, str]
    """The column that each of its names stands for."""
    rng: np.random.Generator | None

    @classmethod
    def parse(cls, text: str, columns: Sequence[str], rng: np.random.Generator | None = None) -> Self:
        """Refuse whatever is outside the grammar or the columns. Only with `rng` may it draw random numbers."""
        tree = parse(text)
        spellings = {}
        for node in tree.walk():
            if node.kind == "call":
                _check_call(node, may_draw=rng is not None)
            elif node.kind == "name" and node.value not in spellings:
                spellings[node.value] = spelling(node.value, columns)
                if spellings[node.value] not in columns:
                    raise InputError(f"there is no column {node.value!r}. {_remedy(node.value, columns)}")
        return cls(tree, spellings, rng)

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return list(dict.fromkeys(self.spellings.values()))

    @property
    def reads_other_rows(self) -> bool:
        """Whether a row's value depends on other rows, as that of `std(x)` does."""
        return any(node.kind == "call" and node.value in ("std", "quartile") for node in self.tree.walk())

    @cached_property
    def may_hold_non_detects(self) -> set[str]:
        """The columns that only lod() and missing() are given."""
        calls = (node for node in self.tree.walk() if node.kind == "call" and node.value in ("lod", "missing"))
        given = Counter(self.spellings[own.value] for call in calls if (own := call.operands[0]).kind == "name")
        everywhere = Counter(self.spellings[node.value] for node in self.tree.walk() if node.kind == "name")
        return {name for name, count in given.items() if count == everywhere[name]}

    @cached_property
    def literals_beside(self) -> dict[str, list[str]]:
        """For each column that it compares or calculates with, the texts that stand beside it there."""
        found: dict[str, list[str]] = {}
        for node in self.tree.walk():
            kinds = [operand.kind for operand in node.operands]
            passes_on = node.kind == "call" and node.value in ("case", "missing", "coalesce")
            if not passes_on or (node.value == "coalesce" and "number" in kinds):
                words = [operand.value for operand in node.operands if operand.kind == "text"]
                words = [] if node.kind == "call" and node.value in ("days", "before") else words  # no levels
                for name in (operand.value for operand in node.operands if operand.kind == "name"):
                    found.setdefault(self.spellings[name], []).extend(words)
        return found

    def values(
        self,
        table: Columns,
        needed: Bools | None = None,
        place: Callable[[int], str] | None = None,
        limits: Columns | None = None,
        sample: Bools | None = None,
    ) -> Values:
        """Numbers or text for each row. A gap gives a gap; any other value that is not finite is refused.

        Outside the rows `needed`, such a value is a gap too. `place` names a row in a refusal, and `limits` gives
        lod() the limit that each cell of a column states. std() and quartile() take their constants from the
        rows `sample`, or from all.
        """
        scope = self._scope(table, np.ones(count_rows(table), dtype=bool) if needed is None else needed)
        stated = {name: limits[own] for name, own in self.spellings.items() if limits and own in limits}
        with np.errstate(all="ignore"):
            return np.array(replace(scope, place=place or scope.place, limits=stated, sample=sample).value(self.tree))

    def values_at(self, points: Columns, table: Columns) -> Values:
        """Its values on other rows, with `std` and `quartile` as on `table`. What is not finite is NaN."""
        with np.errstate(all="ignore"):
            reference = self._scope(table, np.zeros(count_rows(table), dtype=bool))
            return np.array(self._scope(points, np.zeros(count_rows(points), dtype=bool), reference).value(self.tree))

    def _scope(self, table: Columns, needed: Bools, reference: Scope | None = None) -> Scope:
        named = {name: table[column] for name, column in self.spellings.items()}
        return Scope(named, needed, self.rng or np.random.default_rng(0), reference)


def _remedy(unknown: str, columns: Sequence[str]) -> str:
    if unknown.casefold() in ("true", "false"):
        return "Write 1 for true, and 0 for false."
    return f"{suggestion(unknown, columns)} Text needs quotes, and an odd name backticks."


def _check_call(call: Node, may_draw: bool) -> None:
    name = call.value
    if name not in ARGUMENTS:
        offered = sorted(function for function in ARGUMENTS if may_draw or function not in RANDOM)
        raise InputError(f"there is no function {name!r}. Choose from: {listing(offered, len(offered))}.")
    if name in RANDOM and not may_draw:
        raise InputError(f"{name}() draws random numbers, which only a simulator's `derive` may do. Move it there.")
    fewest, most = ARGUMENTS[name]
    if not fewest <= len(call.operands) <= most:
        few = ("no value", "one value", "one value or two" if fewest == 1 else "two values")
        wanted = f"{fewest} or more values" if most == MANY else few[most]
        raise InputError(f"{name}() takes {wanted}, and {call.source:.80} gives it {len(call.operands)}.")
