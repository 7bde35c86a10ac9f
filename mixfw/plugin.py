"""All that a plugin needs from the core, beside `mixfw.numerics`.

A plugin is a frozen pydantic model of its own options. A package offers its plugins from a module in the
entry-point group `mixfw`, through the hook `mixfw_plugins`.
"""

from collections.abc import Iterable

import pluggy

from mixfw.blocks import MISSING_CALL, Block, Column, Markers
from mixfw.columns import (
    Columns,
    SourceTable,
    Values,
    as_text,
    count_rows,
    first_word,
    gaps,
    is_text,
    level_order,
    parse_number,
)
from mixfw.context import Context
from mixfw.errors import FitError, InputError, under
from mixfw.expressions import Expression
from mixfw.figures import (
    COLOURS,
    GREY,
    INK,
    MARKERS,
    SIGN_COLOURS,
    Plot,
    correlation_map,
    draw_band,
    draw_correlations,
    draw_intervals,
    feature_panels,
    new_figure,
    panel_grid,
    strongest,
)
from mixfw.kinds.base import Plugin
from mixfw.kinds.common import (
    at_joint_percentiles,
    categories_of,
    chains_text,
    folds_or_column,
    folds_text,
    named_columns,
    refuse_multinomial_offset,
    sampling_of,
    scoring_variables,
)
from mixfw.kinds.method import Capabilities, DataKind, Method, NewRows, OtherFeatures, SameRows, Wanted, WholeFile
from mixfw.kinds.rule import NestedRule, RefitRule, Rule, Selection, fit_for_rule, selectable
from mixfw.kinds.simulator import Simulator
from mixfw.kinds.transform import FillsNonDetects, Transform
from mixfw.moments import Moments, spearman
from mixfw.names import select_names, spelling, tidy
from mixfw.options import FeatureFile, File, FileOrPath, Names, Options, as_file
from mixfw.problem import Family, Problem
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
    ratio_of,
    variable,
)
from mixfw.simulation import WHOLE_TABLE, Request, Simulation, Truth, WantedOutcome, groups_of
from mixfw.wording import listing, suggestion

__all__ = [
    "COLOURS",
    "GREY",
    "INK",
    "JOINT_PERCENTILES",
    "LINK_SCALES",
    "MARKERS",
    "MISSING_CALL",
    "OUTCOME_SCALE",
    "SIGN_COLOURS",
    "WHOLE_TABLE",
    "Block",
    "Capabilities",
    "Column",
    "Columns",
    "Context",
    "DataKind",
    "Expression",
    "Family",
    "FeatureFile",
    "File",
    "FileOrPath",
    "FillsNonDetects",
    "FitError",
    "InputError",
    "Markers",
    "Method",
    "Moments",
    "Names",
    "NestedRule",
    "NewRows",
    "Options",
    "OtherFeatures",
    "Plot",
    "Plugin",
    "Problem",
    "RefitRule",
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
    "Wanted",
    "WantedOutcome",
    "WholeFile",
    "as_file",
    "as_text",
    "at_joint_percentiles",
    "categories_of",
    "chains_text",
    "correlation_map",
    "count_rows",
    "draw_band",
    "draw_correlations",
    "draw_intervals",
    "estimate",
    "evidence",
    "feature_panels",
    "first_word",
    "fit_for_rule",
    "folds_or_column",
    "folds_text",
    "gaps",
    "groups_of",
    "hookimpl",
    "interval_text",
    "is_text",
    "joint_effect",
    "level_order",
    "listing",
    "named_columns",
    "new_figure",
    "panel_grid",
    "parse_number",
    "ratio_of",
    "refuse_multinomial_offset",
    "sampling_of",
    "scoring_variables",
    "select_names",
    "selectable",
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
def mixfw_plugins() -> Iterable[type[Plugin]]:
    """Return the classes of the package's methods, rules, transforms and simulators."""
    raise NotImplementedError
