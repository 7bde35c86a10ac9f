"""Monte Carlo p-values that may be read at any time, and the procedures that select by them.

Besag and Clifford's test refits until `enough` refits have matched the observed statistic, and gives the p-value
enough / refits. Before then, that p-value has a bound which can only fall. A feature that its bound selects is
therefore selected in the end too, and stopping there changes no feature's selection (Fischer, Barry and Ramdas).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from math import ceil
from typing import Literal, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats

Control = Literal["fdr", "fwer", "each"]

ROUNDING = 1 + 1e-9
"""A factor on a bound, so that rounding decides no comparison with it."""


class Verdict(IntEnum):
    """How a refit's statistic stands to the observed one. A failed refit counts as a match."""

    BELOW = 0
    MATCHES = 1
    FAILED = 2


@dataclass(frozen=True)
class Tally:
    """One feature's refits so far."""

    enough: int
    refits: int = 0
    matches: int = 0
    failures: int = 0

    @property
    def finished(self) -> bool:
        return self.matches == self.enough

    @property
    def p(self) -> float:
        """What the p-value would be if every further refit matched."""
        return self.enough / (self.refits + self.enough - self.matches)

    def after(self, verdicts: Iterable[Verdict]) -> Self:
        """Takes no verdict beyond that which finishes the test."""
        refits, matches, failures = self.refits, self.matches, self.failures
        for verdict in () if self.finished else verdicts:
            refits += 1
            matches += verdict != Verdict.BELOW
            failures += verdict == Verdict.FAILED
            if matches == self.enough:
                break
        return replace(self, refits=refits, matches=matches, failures=failures)

    def next_round(self, cuts: Floats) -> int:
        """The refits that are likely to finish the test, or fewer if they could take `p` to the next of `cuts`."""
        lacking = self.enough - self.matches
        to_finish = ceil(lacking * (self.refits + 1) / (self.matches + 1))
        next_cut = cuts[cuts * ROUNDING < self.p].max()
        return min(to_finish, refits_to_reach(next_cut, self.enough) - self.refits + self.matches)


def refits_to_reach(p: float, enough: int) -> int:
    """If none of them matches."""
    return ceil(enough / (p * ROUNDING)) - enough


def critical_values(control: Control, level: float, count: int) -> Floats:
    """What each p-value is held to, from the smallest up: by Benjamini and Hochberg, by Holm, or each on its own."""
    rank = np.arange(1, count + 1)
    return level * {"fdr": rank / count, "fwer": 1 / rank[::-1], "each": np.ones(count)}[control]


def rejected(p: Floats, control: Control, level: float) -> Bools:
    ordered = np.sort(p)
    passes = ordered <= critical_values(control, level, len(p)) * ROUNDING
    if control == "fwer":
        passes = np.logical_and.accumulate(passes)
    return p <= ordered[passes].max(initial=0)
