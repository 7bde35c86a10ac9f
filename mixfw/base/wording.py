"""The wording that messages and reports share."""

import json
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches

import yaml


def listing(names: Iterable[object], most: int = 12) -> str:
    """Such as `a, b, c and 9 more`."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def series(items: Iterable[str], most: int = 30) -> str:
    """Such as `a, b and c`."""
    names = list(items)
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= most else listing(names, most)


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a wrong one, or else the valid names."""
    by_folded = {choice.casefold(): choice for choice in valid}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {listing(by_folded.values(), 20)}." if by_folded else "There is none to choose from."


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def and_more_rows(rows: int) -> str:
    """To follow the place of the first of so many rows."""
    return f" and in {counted(rows - 1, 'more row')}" if rows > 1 else ""


def as_stated(value: object) -> str:
    """An option's value as a spec would state it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str).replace('"', "")


def quoted(text: str) -> str:
    """A name or a level as a spec must write it, so that YAML reads it back the same."""
    if re.fullmatch(r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][A-Za-z0-9_./-]*", text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
