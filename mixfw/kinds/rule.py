"""Selection rules."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, get_args

import xarray as xr

from mixfw.kinds.base import Plugin
from mixfw.numerics.arrays import Bools
from mixfw.results import ScoreKind


@dataclass(frozen=True)
class Selection:
    selected: Bools
    threshold: float


class Rule(Plugin):
    kinds: ClassVar[tuple[ScoreKind, ...]] = get_args(ScoreKind)
    """The kinds of score that it fits."""
    methods: ClassVar[tuple[str, ...] | None] = None
    """The methods that it fits, if it needs more of a result than the score."""

    @abstractmethod
    def select(self, result: xr.Dataset) -> Selection: ...

    @abstractmethod
    def describe(self) -> str:
        """What it selects, in a few words."""

    def guarantee(self) -> str | None:
        """The error rate that it controls, if any."""
        return None

    def caution(self) -> str | None:
        """A warning to give wherever it is used."""
        return None
