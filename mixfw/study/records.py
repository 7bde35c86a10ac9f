"""The little that a study keeps of each data set and each fit."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray


class Slot(NamedTuple):
    """One thing to know of each replicate. `model` is a place in the spec's `methods`."""

    kind: Literal["truth", "selection", "fit"]
    outcome: str
    model: int = 0


class Record(NamedTuple):
    values: Mapping[str, NDArray[Any]]
    """Over the features or over the percentiles."""
    warnings: Sequence[str] = ()
    scale: str = ""
    """That of the joint effect."""
    seconds: float = 0.0
    error: str | None = None
    is_final: bool = True
    """False after an error that another try might not meet, such as a lack of memory."""


class Replicate(NamedTuple):
    scenario: int
    number: int
    records: dict[Slot, Record]
    fits: dict[Slot, bytes]
    """Whole results, packed, on which a later rule needs no refit."""
