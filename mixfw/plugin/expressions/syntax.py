"""Text to a tree. Nothing but this grammar is understood, and Python never sees the text."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from mixfw.base.errors import InputError
from mixfw.base.names import tidy

MOST_CHARACTERS = 20_000
MOST_DEPTH = 40

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_TOKEN = re.compile(
    r"""(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)
      | (?P<symbol>(and|or|not|in)\b | [=!<>]= | \*(?!\*) | [-+/^<>(),\[\]])
      | (?P<name>[^\W\d]\w* | `[^`]+`)
      | (?P<text>'[^']*' | "[^"]*")
      | (?P<other>\*\*|\S)""",
    re.VERBOSE,
)
_REMEDIES = {
    "**": "Write a power with ^.",
    "=": "Compare with ==.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`, or != to compare.",
    **dict.fromkeys("'\"`", "Close the quote."),
}
_GENERAL_REMEDY = "Join values with an operator such as * or +, and put a column's odd name in backticks."


@dataclass(frozen=True)
class Node:
    """`value` is the literal, the column's name, or the function's or the prefix's.

    A chain such as `a + b - c` is one node with its `operators`, so that a long sum is not a deep tree.
    """

    kind: Literal["number", "text", "name", "call", "prefix", "chain", "in"]
    source: str
    value: str = ""
    operands: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()

    def walk(self) -> Iterator["Node"]:
        """This node, and all the nodes below it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    start: int


def parse(text: str) -> Node:
    """The tree of an expression. Anything outside the grammar is refused with its place."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"an expression may hold {MOST_CHARACTERS:,} characters. Split it into derived columns.")
    return _Parser(tidy(text)).whole()


class _Parser:
    """Recursive descent: each method reads one level of precedence, from the loosest to the tightest."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = [_Token(str(found.lastgroup), found[0], found.start()) for found in _TOKEN.finditer(text)]
        self._tokens.append(_Token("end", "", len(text)))
        self._at = 0
        self._depth = 0

    def whole(self) -> Node:
        node = self._either()
        if self._next.kind != "end":
            raise self._unexpected()
        return node

    def _either(self) -> Node:
        return self._chain(("or",), self._both)

    def _both(self) -> Node:
        return self._chain(("and",), self._negation)

    def _negation(self) -> Node:
        return self._prefixed(("not",), self._negation) or self._comparison()

    def _comparison(self) -> Node:
        start = self._next.start
        node = self._chain(COMPARISONS, self._sum)
        if len(node.operators) > 1 and node.operators[0] in COMPARISONS:
            raise InputError(f"{node.source:.80} is a chain of comparisons. Join single ones with `and`.")
        negated = self._take("not")
        if not negated and self._next.text != "in":
            return node
        self._expect("in")
        choices = self._listed("]" if self._expect("(", "[") == "[" else ")")
        node = Node("in", self._since(start), operands=(node, *choices))
        return Node("prefix", node.source, "not", (node,)) if negated else node

    def _sum(self) -> Node:
        return self._chain(("+", "-"), self._product)

    def _product(self) -> Node:
        return self._chain(("*", "/"), self._signed)

    def _signed(self) -> Node:
        return self._prefixed(("-", "+"), self._signed) or self._power()

    def _power(self) -> Node:
        start = self._next.start
        base = self._atom()
        if not self._take("^"):
            return base
        exponent = self._nested(self._signed)
        return Node("chain", self._since(start), operands=(base, exponent), operators=("^",))

    def _atom(self) -> Node:
        if self._take("("):
            inner = self._nested(self._either)
            self._expect(")")
            return inner
        token = self._next
        if token.kind not in ("number", "text", "name"):
            raise self._unexpected("A value must stand here.")
        self._at += 1
        if token.kind == "number":
            if math.isinf(float(token.text)):
                raise InputError(f"the number {token.text:.40} is too large. Write a finite one.")
            return Node("number", token.text, token.text)
        if token.text[0] in "'\"`":
            return Node("text" if token.kind == "text" else "name", token.text, tidy(token.text[1:-1]))
        if not self._take("("):
            return Node("name", token.text, token.text)
        arguments = () if self._take(")") else self._listed(")")
        return Node("call", self._since(token.start), token.text, arguments)

    def _chain(self, symbols: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        start = self._next.start
        operands, operators = [operand()], []
        while symbol := self._take(*symbols):
            operators.append(symbol)
            operands.append(operand())
        return Node("chain", self._since(start), "", tuple(operands), tuple(operators)) if operators else operands[0]

    def _prefixed(self, symbols: tuple[str, ...], operand: Callable[[], Node]) -> Node | None:
        start = self._next.start
        if not (symbol := self._take(*symbols)):
            return None
        inner = self._nested(operand)
        return Node("prefix", self._since(start), symbol, (inner,))

    def _listed(self, closing: str) -> tuple[Node, ...]:
        items = [self._nested(self._either)]
        while self._expect(closing, ",") == ",":
            items.append(self._nested(self._either))
        return tuple(items)

    def _nested(self, read: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise InputError(f"an expression may nest {MOST_DEPTH} levels deep. Split it into derived columns.")
        node = read()
        self._depth -= 1
        return node

    @property
    def _next(self) -> _Token:
        return self._tokens[self._at]

    def _take(self, *symbols: str) -> str | None:
        token = self._next
        if token.kind != "symbol" or token.text not in symbols:
            return None
        self._at += 1
        return token.text

    def _expect(self, *symbols: str) -> str:
        if symbol := self._take(*symbols):
            return symbol
        raise self._unexpected(f"{' or '.join(map(repr, symbols))} must stand here.")

    def _since(self, start: int) -> str:
        return self._text[start : self._next.start].rstrip()

    def _unexpected(self, remedy: str = _GENERAL_REMEDY) -> InputError:
        token = self._next
        if token.kind == "other":
            remedy = _REMEDIES.get(token.text, _GENERAL_REMEDY)
        found = "the expression ends" if token.kind == "end" else f"{token.text[:40]!r} is out of place"
        before = self._text[: token.start].strip()[-40:]
        return InputError(f"{found} {f'after {before!r}' if before else 'at its start'}. {remedy}")
