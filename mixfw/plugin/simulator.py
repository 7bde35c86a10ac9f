"""Simulators: what one is asked for, and what it gives back."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import xarray as xr

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin.columns import Columns, SourceTable, levels_of
from mixfw.plugin.context import Context
from mixfw.plugin.family import Family
from mixfw.plugin.figures import Plot
from mixfw.plugin.options import File, Plugin

WHOLE_TABLE = "all"


@dataclass(frozen=True)
class WantedOutcome:
    """An outcome that the spec names, and that the simulator must draw."""

    name: str
    """Its column or, for survival, the time's."""
    family: Family
    event: str | None = None
    entry: str | None = None
    """The column of a survival outcome's times of entry."""

    @property
    def columns(self) -> list[str]:
        """Its column, and any event's."""
        return [self.name, self.event] if self.event else [self.name]


@dataclass(frozen=True)
class Request:
    """The keys of `data` that the table must serve. `files` holds what the simulator asked for, by option."""

    outcomes: tuple[WantedOutcome, ...]
    offset: str | None = None
    cluster: str | None = None
    files: Mapping[str, SourceTable] = field(default_factory=dict)
    weights: str | None = None
    strata: str | None = None
    matched: str | None = None


@dataclass(frozen=True)
class Truth:
    """How one outcome came about."""

    active: Sequence[str]
    """The columns that act on it."""
    scale: str
    """The signal's scale, named as methods name that of `joint`."""
    signal: Callable[[Columns], Floats] | None = None
    """The signal on any rows of the active columns: over (row), or (row, category) with `categories`."""
    effects: Mapping[str, float] | None = None
    """Each active column's effect. Default: the change in the signal across its interquartile range."""
    response: Floats | None = None
    """The signal plus its noise, where the outcome is that or a function of that."""
    categories: Sequence[str] = ()
    sources: Sequence[str] = ()
    """The columns that the active ones were derived from."""


@dataclass(frozen=True)
class Simulation:
    """What a simulator gives back: a table, and the truth about its outcomes."""

    table: Columns
    truths: Mapping[str, Truth] = field(default_factory=dict)
    """By outcome. One that was drawn like any other column has none."""
    details: xr.Dataset = field(default_factory=xr.Dataset)
    """Stored in the group `simulation`. Over `column`, `column2` or `feature` it may list only those that apply."""
    by: str | None = None
    """The column that holds the groups' labels."""
    real: Columns | None = None
    """The table that it imitates."""


def groups_of(table: Columns, by: str | None) -> dict[str, Bools | slice]:
    """The rows of each group, in sorted order."""
    return dict(levels_of(table[by])) if by else {WHOLE_TABLE: slice(None)}


class Simulator(Plugin):
    """A way to draw a table whose truth is known. It must name itself in `use`, and define `draw`."""

    def inputs(self) -> Mapping[str, File]:
        """The file that each option names. They arrive in `request.files`."""
        return {}

    def unused(self, request: Request) -> Mapping[str, str]:
        """The options that would do nothing here, each with the reason. The core refuses any that a spec states."""
        return {}

    @abstractmethod
    def draw(self, request: Request, ctx: Context) -> Simulation:
        """Draw the table, outcomes included, or raise `InputError(message, option)`."""

    def describe(self, simulation: Simulation) -> xr.Dataset:
        """More variables for the group `simulation`, such as those that `plots` needs. Studies never ask for them."""
        return xr.Dataset()

    def plots(self, table: Columns, result: xr.Dataset) -> Iterable[Plot]:
        """Figures of the drawn table, given the stored group `simulation`. Both go by the columns' labels.

        The coordinate `group` has the attributes `by`, the column of the groups, and `outcomes`, a JSON list.
        """
        return ()
