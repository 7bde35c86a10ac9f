"""What tables and figures call each column. The results keep the columns' own names."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*")
WORD_BEFORE = re.compile(r"([A-Za-z']+) $")
WORD_AFTER = re.compile(r"[ -]([A-Za-z]+)")
LINKS = frozenset({"and", "by", "for", "in", "is", "of", "or", "with"})
"""The words that may stand beside a column's name in a title or a list."""


class Labels:
    def __init__(self, stated: Mapping[str, str]) -> None:
        uses = Counter(stated.values())
        self._labels = {name: label if uses[label] == 1 else f"{label} ({name})" for name, label in stated.items()}

    def __bool__(self) -> bool:
        return bool(self._labels)

    def __call__(self, name: str) -> str:
        return self._labels.get(name, name)

    def in_text(self, text: str) -> str:
        """For text that a plugin wrote: a term such as `sex[M]`, a title or a sentence."""
        if not self._labels or text in self._labels:
            return self(text)
        return self._names.sub(lambda found: found[0] if _may_be_prose(found) else self(found[0]), text)

    @cached_property
    def _names(self) -> re.Pattern[str]:
        longest_first = sorted(self._labels, key=len, reverse=True)
        return re.compile(rf"(?<![\w\[])(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")


NO_LABELS = Labels({})


def _may_be_prose(found: re.Match[str]) -> bool:
    """A column may be named `score` or `1`, and the same word or number then also occurs in its usual sense."""
    if not any(map(str.isalpha, found[0])):
        return True
    beside = (WORD_BEFORE.search(found.string[: found.start()]), WORD_AFTER.match(found.string, found.end()))
    return bool(PLAIN_WORD.fullmatch(found[0])) and any(word and word[1].lower() not in LINKS for word in beside)
