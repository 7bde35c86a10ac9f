"""Names, lists and comments as YAML that reads back as it was meant."""

import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby

import yaml

WIDTH = 100
SHORTEST_RANGE = 7

_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][A-Za-z0-9_./-]*")


def quoted(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def comment(text: str, indent: int = 2) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    start = " " * indent + "# "
    return textwrap.wrap(printable, WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def listed(opening: str, items: Iterable[str], closing: str = "") -> list[str]:
    """`opening[a, b, ...]closing`, over as many lines as it takes."""
    lines, indent = [f"{opening}["], " " * (len(opening) - len(opening.lstrip()) + 4)
    for item in items:
        if len(lines[-1]) + len(item) > WIDTH:
            lines.append(indent)
        lines[-1] += f"{item}, "
    lines[-1] = f"{lines[-1].removesuffix(', ')}]{closing}"
    return [line.rstrip() for line in lines]


def selectors(chosen: Iterable[str], names: Sequence[str]) -> list[str]:
    """The chosen names in the file's order, with a range for each long run of neighbours."""
    wanted, found = set(chosen), []
    for is_chosen, neighbours in groupby(names, wanted.__contains__):
        run = list(neighbours) if is_chosen else []
        span = ":".join(run[:1] + run[-1:])
        found += [span] if len(run) >= SHORTEST_RANGE and span.count(":") == 1 and span not in names else run
    return [quoted(selector) for selector in found]
