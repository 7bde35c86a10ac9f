"""An expression as a paper's methods would word it."""

from collections.abc import Callable

from mixfw.base.errors import InputError
from mixfw.base.wording import series
from mixfw.plugin.expressions.syntax import COMPARISONS, Node, parse

TIMES = "\N{MULTIPLICATION SIGN}"
OPERATORS = {"==": "is", "!=": "is not", "<=": "≤", ">=": "≥", "*": TIMES, "-": "\N{MINUS SIGN}"}
LOOSEST_FIRST = (("or",), ("and",), COMPARISONS, ("+", "-"), ("*", "/"), ("^",))
PHRASE = -1
CALLS = {
    "std": "the z-score of {}",
    "quartile": "the quartile of {}",
    "coalesce": "the first known value among {}",
    "min": "the least of {}",
    "max": "the greatest of {}",
    "missing": "{} is missing",
    "days": "the day of {}",
}
"""The others read well as formulas, as `log(x)` does."""


def in_words(text: str, labels: Callable[[str], str] = str) -> str:
    """Such as `"old" where Age ≥ 60, and otherwise "young"`, with `labels` for the columns."""
    try:
        return _Wording(labels).of(parse(text))
    except InputError:  # the flow's own steps are worded already
        return text


class _Wording:
    def __init__(self, labels: Callable[[str], str]) -> None:
        self._labels = labels

    def of(self, node: Node) -> str:
        if node.kind == "name":
            return self._labels(node.value)
        if node.kind == "call":
            return self._call(node)
        if node.kind == "in":
            return self._choice(node, "is")
        if node.kind == "prefix":
            return self._prefixed(node)
        if node.kind == "chain":
            first, *others = (self._operand(own, _tightness(node)) for own in node.operands)
            steps = (f" {OPERATORS.get(sign, sign)} {own}" for sign, own in zip(node.operators, others, strict=True))
            return first + "".join(steps)
        return f'"{node.value}"' if node.kind == "text" else node.value

    def _operand(self, node: Node, beside: int) -> str:
        """In brackets, unless it binds more tightly than the operator beside it."""
        return self.of(node) if _tightness(node) > beside else f"({self.of(node)})"

    def _choice(self, node: Node, verb: str) -> str:
        subject, *choices = (self._operand(own, _tightness(node)) for own in node.operands)
        return f"{subject} {verb} {'one of ' if len(choices) > 1 else ''}{', '.join(choices)}"

    def _prefixed(self, node: Node) -> str:
        (inner,) = node.operands
        if node.value != "not":
            return OPERATORS.get(node.value, node.value) + self._operand(inner, _tightness(node))
        if inner.kind == "in":
            return self._choice(inner, "is not")
        if inner.kind == "call" and inner.value == "missing":
            return f"{self.of(inner.operands[0])} is known"
        return f"not {self._operand(inner, len(LOOSEST_FIRST))}"

    def _call(self, node: Node) -> str:
        if node.value == "case":
            words = [self._operand(own, PHRASE) for own in node.operands]
            cases = [f"{value} where {condition}" for condition, value in zip(words[::2], words[1::2], strict=False)]
            return ", else ".join(cases) + (f", and otherwise {words[-1]}" if len(words) % 2 else "")
        words = [self._operand(own, len(LOOSEST_FIRST)) for own in node.operands]
        if node.value == "cut":
            return f"the band of {words[0]}, cut at {series(words[1:], len(words))}"
        if node.value in CALLS:
            return CALLS[node.value].format(series(words[:1] if node.value == "days" else words, len(words)))
        return f"{node.value}({', '.join(map(self.of, node.operands))})"


def _tightness(node: Node) -> int:
    """Its place in `LOOSEST_FIRST`. A value is tighter than all of those, and a phrase looser."""
    if node.kind == "chain":
        return next(place for place, signs in enumerate(LOOSEST_FIRST) if node.operators[0] in signs)
    if node.kind == "in" or (node.kind, node.value) in (("prefix", "not"), ("call", "missing")):
        return LOOSEST_FIRST.index(COMPARISONS)
    if node.kind == "prefix":
        return len(LOOSEST_FIRST) - 1
    if node.kind == "call" and node.value in (*CALLS, "case", "cut"):
        return PHRASE
    return len(LOOSEST_FIRST) + 1
