"""All that a plugin needs from the core, beside `mixfw.numerics`.

A plugin is a frozen pydantic model of its own options. A package offers its plugins from a module in the
entry-point group `mixfw`, through the hook `mixfw_plugins`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, get_args

import pluggy
import xarray as xr
from pydantic import Field

from mixfw.columns import Columns, Values, as_text, count_rows, first_word, gaps, is_text, level_order, parse_number
from mixfw.context import Context
from mixfw.errors import FitError, InputError, listing, suggestion, under
from mixfw.expressions import Expression
from mixfw.figures import (
    COLOURS,
    GREY,
    SIGN_COLOURS,
    Plot,
    draw_band,
    draw_intervals,
    feature_panels,
    new_figure,
    strongest,
)
from mixfw.moments import Moments, spearman
from mixfw.names import select_names, spelling, tidy
from mixfw.numerics.arrays import Bools, Floats
from mixfw.options import File, FileOrPath, Names, Options
from mixfw.problem import Column, DesignKey, Family, Problem
from mixfw.results import (
    JOINT_PERCENTILES,
    LINK_SCALES,
    OUTCOME_SCALE,
    ScoreKind,
    Variables,
    estimate,
    evidence,
    interval_text,
    joint_effect,
    variable,
)
from mixfw.simulation import WHOLE_TABLE, Request, Simulation, SourceTable, Truth, WantedOutcome, groups_of

__all__ = [
    "COLOURS",
    "GREY",
    "JOINT_PERCENTILES",
    "LINK_SCALES",
    "OUTCOME_SCALE",
    "SIGN_COLOURS",
    "WHOLE_TABLE",
    "Capabilities",
    "Column",
    "Columns",
    "Context",
    "Expression",
    "Family",
    "File",
    "FileOrPath",
    "FitError",
    "InputError",
    "Method",
    "Moments",
    "Names",
    "NewRows",
    "Options",
    "Plot",
    "Plugin",
    "Problem",
    "Request",
    "Rule",
    "SameRows",
    "ScoreKind",
    "Selection",
    "Simulation",
    "Simulator",
    "SourceTable",
    "Transform",
    "Truth",
    "Values",
    "Variables",
    "WantedOutcome",
    "as_text",
    "count_rows",
    "draw_band",
    "draw_intervals",
    "estimate",
    "evidence",
    "feature_panels",
    "first_word",
    "gaps",
    "groups_of",
    "hookimpl",
    "interval_text",
    "is_text",
    "joint_effect",
    "level_order",
    "listing",
    "new_figure",
    "parse_number",
    "select_names",
    "spearman",
    "spelling",
    "strongest",
    "suggestion",
    "tidy",
    "under",
    "variable",
]

hookimpl = pluggy.HookimplMarker("mixfw")


@pluggy.HookspecMarker("mixfw")
def mixfw_plugins() -> Iterable[type["Plugin"]]:
    """Return the classes of the package's methods, rules, transforms and simulators."""
    raise NotImplementedError


class Plugin(Options, ABC):
    use: ClassVar[str]
    """The name that a spec calls it by."""

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]

    def entry(self) -> dict[str, Any]:
        """As a spec would state it, with every default filled in."""
        return {"use": self.use, **self.model_dump(mode="json")}


@dataclass(frozen=True)
class Capabilities:
    """What a method can take and what it gives. The core refuses the rest on its behalf."""

    score_kind: ScoreKind
    families: tuple[Family, ...] = ("gaussian",)
    honours: tuple[DesignKey, ...] = ()
    factor_features: bool = False
    constant_features: bool = False


@dataclass(frozen=True)
class SameRows:
    """All the columns of a file that has one row for each row of the data file."""

    file: File


@dataclass(frozen=True)
class NewRows:
    """The features, and then the covariates, of other rows: in raw units, and transformed as the data were."""

    file: File
    with_covariates: bool = True


class Method(Plugin):
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @abstractmethod
    def default_rule(self) -> str | Mapping[str, Any]:
        """The selection rule for an entry without `select`, as a spec would state it."""

    def inputs(self) -> Mapping[str, Sequence[str] | SameRows | NewRows]:
        """The columns or the file that each option names. They arrive in `problem.inputs`."""
        return {}

    def check(self, problem: Problem) -> None:
        """Raise `InputError(message, option)` for what cannot be fitted. Runs before any method starts."""

    @abstractmethod
    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset | xr.DataTree:
        """Return at least `evidence(...)`. A tree's children, such as `posterior`, are stored with it."""

    def findings(self, result: xr.DataTree) -> Iterable[str]:
        """The main results in a few sentences, for the terminal and the report."""
        return ()

    def plots(self, result: xr.DataTree) -> Iterable[Plot]:
        return ()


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


class Transform(Plugin):
    columns: Annotated[Names, Field(min_length=1)] | None = None
    """Names, globs or ranges. Default: the features."""

    @abstractmethod
    def learn(self, values: Floats) -> Callable[[Floats], Floats]:
        """The function for one column, with any constants taken from `values`."""

    @abstractmethod
    def remedy(self) -> str:
        """What to tell a user whose value it turns into no finite number."""


class Simulator(Plugin):
    def inputs(self) -> Mapping[str, File]:
        """The file that each option names. They arrive in `request.files`."""
        return {}

    def unused(self, request: Request) -> Mapping[str, str]:
        """The options that would do nothing here, each with the reason. The core refuses any that a spec states."""
        return {}

    @abstractmethod
    def draw(self, request: Request, ctx: Context) -> Simulation:
        """Draw the table, outcomes included, or raise `InputError(message, option)`."""

    def plots(self, simulation: Simulation, result: xr.Dataset) -> Iterable[Plot]:
        """`result` is the group `simulation`."""
        return ()
