"""A tree's value on each row of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.wording import and_more_rows
from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.quantiles import quantile_cuts
from mixfw.plugin.columns import Columns, Values, as_text, first_word, gaps, is_text, number_label, parse_number
from mixfw.plugin.expressions.dates import days_since_1970
from mixfw.plugin.expressions.syntax import COMPARISONS, Node

MANY = 10**6

ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    **dict(
        zip(COMPARISONS, (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal), strict=True)
    ),
}
PREFIXES: Mapping[str, Callable[..., Any]] = {"-": np.negative, "+": np.positive, "not": np.logical_not}
BY_ROW: Mapping[str, Callable[..., Any]] = {
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "cut": lambda x, *breaks: sum(cut < x for cut in breaks),
}
RANDOM = ("normal", "uniform", "bernoulli")
ARGUMENTS: Mapping[str, tuple[int, int]] = {
    **dict.fromkeys([*BY_ROW, "std", "quartile", "missing", "bernoulli"], (1, 1)),
    **dict.fromkeys(["lod", "days"], (1, 2)),
    **dict.fromkeys(["min", "max", "cut", "case", "coalesce"], (2, MANY)),
    "before": (2, 2),
    **dict.fromkeys(["normal", "uniform"], (0, 0)),
}
"""The fewest and the most that each function takes."""


@dataclass(frozen=True)
class Scope:
    """`needed` marks the rows whose value counts. Only there is it a fault to have no finite value, so that a
    condition can guard a logarithm."""

    columns: Columns
    needed: Bools
    rng: np.random.Generator
    reference: "Scope | None" = None
    """The rows from which `std` and `quartile` take their constants, if not these."""
    place: Callable[[int], str] = "row {}".format
    limits: Mapping[str, Floats] = field(default_factory=dict)
    """For columns with non-detects, the limit that each cell states."""
    sample: Bools | None = None
    """Those of its own rows from which `std` and `quartile` take their constants, if not all."""

    def value(self, node: Node) -> Values:
        """The node's numbers or text in each row."""
        rows = len(self.needed)
        match node.kind:
            case "number":
                return np.broadcast_to(float(node.value), rows)
            case "text":
                return np.broadcast_to(node.value, rows)
            case "name":
                column = self.columns[node.value]
                return column if is_text(column) else self._checked(node, np.asarray, column.astype(float))
            case "prefix":
                return self._checked(node, PREFIXES[node.value], self.numbers(node.operands[0]))
            case "in":
                left, *choices = map(self.value, node.operands)
                return reduce(_either, (self._compared(node, "==", left, choice) for choice in choices))
            case "chain":
                return self._chain(node)
            case "call":
                return self._call(node)

    def numbers(self, node: Node) -> Floats:
        """As `value`, where text is to be refused."""
        if is_text(values := self.value(node)):
            raise InputError(
                f"{node.source:.80} is text, such as {first_word(values)!r}, where a number is needed. "
                "Compare text with == or `in`."
            )
        return values

    def _where(self, rows: Bools) -> "Scope":
        return replace(self, needed=self.needed & rows)

    def _checked(self, node: Node, function: Callable[..., Any], *operands: Values) -> Floats:
        """A gap in any operand is a gap in the result."""
        result = np.array(function(*operands), dtype=float)
        missing = reduce(np.logical_or, map(gaps, operands))
        undefined = ~np.isfinite(result) & ~missing
        if (rows := np.flatnonzero(undefined & self.needed)).size:
            given = " and ".join(f"{values[rows[0]]:g}" for values in operands)
            place = self.place(rows[0]) + and_more_rows(rows.size)
            raise InputError(
                f"{node.source:.80} has no finite value for {given}, on {place}. "
                "Change the expression, or give those rows a value with `case`."
            )
        result[missing | undefined] = np.nan
        return result

    def _chain(self, node: Node) -> Floats:
        first, *rest = node.operands
        if node.operators[0] in ("==", "!="):
            return self._compared(node, node.operators[0], self.value(first), self.value(rest[0]))
        total = self.numbers(first)
        for operator, operand in zip(node.operators, rest, strict=True):
            if operator == "or":
                total = _either(total, self._where(~_holds(total)).numbers(operand))
            elif operator == "and":
                total = _both(total, self._where(total != 0).numbers(operand))
            else:
                total = self._checked(node, ARITHMETIC[operator], total, self.numbers(operand))
        return total

    def _compared(self, node: Node, operator: str, left: Values, right: Values) -> Floats:
        if is_text(left) != is_text(right):
            text, numbers = (left, right) if is_text(left) else (right, left)
            parsed = _parsed(text)
            if (np.isnan(parsed) & ~gaps(text)).any():
                raise InputError(
                    f"{node.source:.80} compares numbers with text, such as {first_word(text)!r}. "
                    "Compare text with text in quotes, and numbers with numbers."
                )
            left, right = parsed, numbers
        elif "O" in (left.dtype.kind, right.dtype.kind):  # a number among the words equals the text that spells it
            equal = (left.astype(object) == right) | (_parsed(left) == _parsed(right))
            return np.where(gaps(left) | gaps(right), np.nan, equal == (operator == "=="))
        return self._checked(node, ARITHMETIC[operator], left, right)

    def _call(self, node: Node) -> Values:
        rows = len(self.needed)
        match node.value:
            case "case":
                return self._case(node)
            case "coalesce":
                return self._coalesce(node)
            case "missing":
                return gaps(self.value(node.operands[0])).astype(float)
            case "lod":
                return self._lod(node)
            case "days":
                return self._days(node)
            case "before":
                return self._before(node)
            case "std" | "quartile":
                return self._relative(node)
            case "normal":
                return self.rng.standard_normal(rows)
            case "uniform":
                return self.rng.random(rows)
            case "bernoulli":
                draws = self.rng.random(rows)
                chance = self.numbers(node.operands[0])
                return self._checked(node, lambda p: np.where((p >= 0) & (p <= 1), draws < p, np.nan), chance)
        return self._checked(node, BY_ROW[node.value], *map(self.numbers, node.operands))

    def _lod(self, node: Node) -> Floats:
        cells, given = self.value(node.operands[0]), [*map(self.numbers, node.operands[1:])]
        limits = given[0] if given else np.full(len(cells), np.nan)
        is_marked, values = np.zeros(len(cells), dtype=bool), cells
        if is_text(cells):
            values = _parsed(cells, strip="<")
            is_marked = np.array([isinstance(cell, str) and cell.startswith("<") for cell in cells.tolist()])
        stated = self.limits.get(node.operands[0].value, values)
        limits = np.where(is_marked & ~np.isnan(stated), stated, limits)
        filled = np.where(is_marked | (values < limits), limits / np.sqrt(2), values)
        return self._known(node, cells, filled, "Only a number or a non-detect will do, and <LOD needs lod(x, limit).")

    def _days(self, node: Node) -> Floats:
        dates, order = self.value(node.operands[0]), node.operands[-1].value if node.operands[1:] else None
        days = days_since_1970(dates, order, node.source)
        return self._known(node, dates, days, "Write dates as 2001-02-03, with all four digits of the year.")

    def _before(self, node: Node) -> Values:
        cells, mark = node.operands
        if mark.kind != "text" or not mark.value:
            raise InputError(f'{node.source:.80} needs a mark in quotes, as in before(id, "#").')
        texts = (cell if isinstance(cell, str) else number_label(cell) for cell in as_text(self.value(cells)).tolist())
        return np.array([text.partition(mark.value)[0] for text in texts], dtype=str)

    def _known(self, node: Node, cells: Values, values: Floats, remedy: str) -> Floats:
        if (rows := np.flatnonzero(np.isnan(values) & ~gaps(cells) & self.needed)).size:
            place = self.place(rows[0]) + and_more_rows(rows.size)
            raise InputError(f"{node.source:.80} has no value for {cells[rows[0]]}, on {place}. {remedy}")
        return values

    def _relative(self, node: Node) -> Floats:
        values = self.numbers(node.operands[0])
        sample = self.reference.numbers(node.operands[0]) if self.reference else values
        sample = sample[~np.isnan(sample) & (True if self.sample is None else self.sample)]
        if sample.size < 2 or (node.value == "std" and np.ptp(sample) == 0):
            if self.needed.any():
                raise InputError(f"{node.source:.80} needs values that vary, and has none. Leave it out.")
            return np.full(len(values), np.nan)
        if node.value == "std":
            return self._checked(node, lambda x: (x - sample.mean()) / sample.std(ddof=1), values)
        return self._checked(node, lambda x: BY_ROW["cut"](x, *quantile_cuts(sample[:, None], 4)[0]), values)

    def _case(self, node: Node) -> Values:
        unmatched = np.ones(len(self.needed), dtype=bool)
        unknown = ~unmatched
        branches = []
        for condition, outcome in zip(node.operands[::2], node.operands[1::2], strict=False):
            truth = self._where(unmatched).numbers(condition)
            matched = unmatched & _holds(truth)
            branches.append((matched, self._where(matched).value(outcome)))
            unmatched, unknown = unmatched & ~matched, unknown | np.isnan(truth)
        if len(node.operands) % 2:  # a row that may belong to another branch must not fall into the default
            rest = unmatched & ~unknown
            branches.append((rest, self._where(rest).value(node.operands[-1])))
        return _chosen(node, branches)

    def _coalesce(self, node: Node) -> Values:
        unfilled = np.ones(len(self.needed), dtype=bool)
        branches = []
        for operand in node.operands:
            values = self._where(unfilled).value(operand)
            branches.append((unfilled & ~gaps(values), values))
            unfilled = unfilled & gaps(values)
        return _chosen(node, branches)


def _parsed(text: Values, strip: str = "") -> Floats:
    codes, distinct = pd.factorize(text.astype(object))
    return np.array([parse_number(cell.lstrip(strip)) if isinstance(cell, str) else cell for cell in distinct])[codes]


def _chosen(node: Node, branches: Sequence[tuple[Bools, Values]]) -> Values:
    rows, values = zip(*branches, strict=True)
    if len(set(map(is_text, values))) > 1:
        values = tuple(_numbers_in(node, *branch) for branch in branches)
    return np.select(rows, values, "" if is_text(values[0]) else np.nan)


def _numbers_in(node: Node, rows: Bools, values: Values) -> Floats:
    """A column such as 0.3, <LOD, 1.2 gives numbers once another branch has taken its words."""
    if not is_text(values):
        return values
    numbers = _parsed(values)
    if np.isnan(numbers).all() or (rows & np.isnan(numbers) & ~gaps(values)).any():
        word = first_word(values[rows]) or first_word(values)
        raise InputError(
            f"{node.source:.80} gives both text and numbers (the text {word!r}). Quote all its values, or none."
        )
    return numbers


def _holds(truth: Floats) -> Bools:
    return np.abs(truth) > 0


def _either(left: Floats, right: Floats) -> Floats:
    """As in R and SQL, a gap does not matter where the other side settles the answer."""
    return np.where(_holds(left) | _holds(right), 1.0, np.where((left == 0) & (right == 0), 0.0, np.nan))


def _both(left: Floats, right: Floats) -> Floats:
    return np.where((left == 0) | (right == 0), 0.0, np.where(_holds(left) & _holds(right), 1.0, np.nan))
