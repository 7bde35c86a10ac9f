"""Names, ranges and globs, resolved against the names that exist."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import translate

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing, suggestion


def tidy(text: str) -> str:
    """One spelling for text that looks the same: no stray spaces or line breaks, and accents in composed form."""
    return unicodedata.normalize("NFC", " ".join(map(str.strip, text.strip().split("\n"))))


def spelling(name: str, names: Sequence[str]) -> str:
    """The name as `names` has it, where one of them differs from it in letter case alone."""
    name = tidy(name)
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def find_name(stated: str, names: Sequence[str], owner: str) -> str:
    """Its `spelling`, or a refusal. `owner` is what messages say the names belong to."""
    if (name := spelling(stated, names)) not in names:
        raise _unknown(name, names, owner)
    return name


def select_names(selectors: Sequence[str], names: Sequence[str], owner: str) -> list[str]:
    """An exact name wins over a range, and that over a glob."""
    chosen: list[str] = []
    exact = set(names)
    for index, selector in enumerate(selectors):
        with at_key(index):
            if selector not in exact and ":" in selector:
                _refuse_product(selector, selectors, names)
            chosen += [selector] if selector in exact else matching_names(selector, names, owner)
    return list(dict.fromkeys(chosen))


def _refuse_product(selector: str, selectors: Sequence[str], names: Sequence[str]) -> None:
    ends = [spelling(end, names) for end in selector.split(":")]
    if spelling(selector, names) not in names and {*ends} <= {spelling(other, names) for other in selectors} & {*names}:
        raise InputError(
            f"{selector} stands beside its own ends, as a product does in R, but here it means all the columns from "
            f"{ends[0]} to {ends[-1]}. For the range, remove the ends. For the product, list a column made by "
            f"`derive: {{product: {' * '.join(ends)}}}`."
        )


def matching_names(stated: str, among: Sequence[str], owner: str) -> list[str]:
    """Those that one name, range or glob selects, or a refusal if there are none."""
    selector, names = spelling(stated, among), list(among)
    if selector in names:
        return [selector]
    ends = [
        (spelling(selector[: colon.start()], names), spelling(selector[colon.end() :], names))
        for colon in re.finditer(":", selector)
    ]
    for first, last in ends:
        if first in names and last in names:
            if names.index(first) > names.index(last):
                raise InputError(f"{last} stands before {first} in {owner}. Write {last}:{first}.")
            return names[names.index(first) : names.index(last) + 1]
    if matching := list(filter(re.compile(translate(selector)).match, names)):
        return matching
    if "*" in selector or "?" in selector:
        raise InputError(f"no column of {owner} matches {selector!r}. Its columns are {listing(names, 20)}.")
    if "," in selector and selector.split(",")[0].strip() in names:
        raise InputError(f"{owner} has no column {selector!r}. Write a list in brackets: [{selector}].")
    unknown = next((first if last in names else last for first, last in ends if {first, last} & {*names}), selector)
    raise _unknown(unknown, names, owner)


def _unknown(name: str, names: Sequence[str], owner: str) -> InputError:
    return InputError(f"{owner} has no column {name!r}. {suggestion(name, names)}")
