"""What a column's name and values suggest that it is."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.data.table import Cells
from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin.columns import parse_number

MOST_LEVELS = 12
MOST_CODES = 6
SKEWED = 1.0

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True)
class Profile:
    """A column, with the facts from which its part is guessed."""

    cells: Cells
    missing_codes: list[float]
    missing: Bools
    """Those codes included."""
    distinct: Floats
    """Of the numbers that are no such code."""
    words: list[str]
    """The distinct cells that are not numbers."""

    @classmethod
    def of(cls, cells: Cells, codes: list[float]) -> Self:
        """Examine a column, in which these codes stand for gaps."""
        distinct = np.unique(cells.numbers[~np.isnan(cells.numbers)])
        words = [] if cells.text is None else list(dict.fromkeys(cells.text[cells.is_word]))
        if not codes:
            return cls(cells, codes, cells.missing, distinct, words)
        missing = cells.missing | np.isin(cells.numbers, codes)
        return cls(cells, codes, missing, np.setdiff1d(distinct, codes), words)

    def within(self, rows: Bools) -> Self:
        """The profile of these rows alone."""
        return self.of(self.cells.take(np.flatnonzero(rows)), self.missing_codes)

    @property
    def name(self) -> str:
        """The column's name."""
        return self.cells.name

    @property
    def count(self) -> int:
        """The number of distinct values."""
        return len(self.distinct) + len(self.words)

    @cached_property
    def name_words(self) -> list[str]:
        """The words of its name: `maternalAge_2` has `maternal` and `age`."""
        return [word.lower() for word in _WORD.findall(self.name)]

    def called(self, pattern: str) -> bool:
        """Whether its name, or a word of it, fits."""
        return any(re.fullmatch(pattern, word) for word in (self.name.lower(), *self.name_words))

    @cached_property
    def limits(self) -> list[float]:
        """What each kind of non-detect states: 0.05 for <0.05, and NaN for <LOD. Empty if there is other text."""
        if not (len(self.distinct) and all(word.startswith("<") for word in self.words)):
            return []
        return [parse_number(word[1:].strip().replace(",", ".")) for word in self.words]

    @cached_property
    def is_whole(self) -> bool:
        """Whether every value is a whole number."""
        return not self.words and bool((self.distinct == self.distinct.round()).all())

    @property
    def is_text(self) -> bool:
        """Whether it holds levels and no amounts."""
        return self.cells.is_factor or not len(self.distinct)

    @cached_property
    def is_coded(self) -> bool:
        """Whether it holds only a few whole numbers."""
        return not self.is_text and self.count <= MOST_CODES and self.is_whole

    @property
    def is_amount(self) -> bool:
        """Whether it holds measurements."""
        return not self.is_text and not self.is_coded

    @property
    def holds_calls(self) -> bool:
        """Whether it holds only 0, 1 and 2, as genotypes do."""
        return self.is_coded and self.distinct[0] >= 0 and self.distinct[-1] <= 2

    @property
    def is_unique(self) -> bool:
        """Whether every row has a value, and no two the same."""
        return len(self.keys()) == len(self.missing) and not self.cells.missing.any()

    def keys(self) -> set[str | float]:
        """The distinct cells, as typed."""
        return set(self.cells.as_typed[~self.cells.missing].tolist())

    @property
    def is_skewed(self) -> bool:
        """Whether its skewness exceeds `SKEWED`."""
        values = self.cells.numbers[~self.missing & ~np.isnan(self.cells.numbers)]
        centred = (values - values.mean()) / (np.abs(values).max() or 1)
        return bool(np.mean(centred**3) > SKEWED * np.mean(centred**2) ** 1.5)

    @property
    def fault(self) -> str | None:
        """Why it cannot be used as it stands."""
        if self.cells.refusal:
            return "1.234 could be thousands; state `decimal`"
        if self.count < 2:
            return "one value only" if self.count else "empty"
        if self.is_text:
            return "too many levels" if self.count > MOST_LEVELS and not self.cells.is_factor else None
        if self.words and not self.limits:
            return f"{next(word for word in self.words if not word.startswith('<'))!r} among the numbers"
        return "an infinite value" if np.isinf(self.distinct).any() else None
