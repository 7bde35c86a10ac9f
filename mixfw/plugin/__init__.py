"""All that a plugin needs from the core, beside `mixfw.numerics`.

A plugin is a frozen pydantic model of its own options. A package offers its plugins from a module in the
entry-point group `mixfw`, through the hook `mixfw_plugins`.
"""

from collections.abc import Iterable

import pluggy

from mixfw.base.errors import FitError, InputError, under
from mixfw.base.names import select_names, spelling, tidy
from mixfw.base.wording import listing, suggestion
from mixfw.numerics.designs import Design
from mixfw.numerics.moments import Moments, spearman
from mixfw.plugin.blocks import MISSING_CALL, Block, Column, Markers
from mixfw.plugin.columns import (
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
from mixfw.plugin.common import (
    at_joint_percentiles,
    chains_text,
    folds_or_column,
    folds_text,
    named_columns,
    scoring_variables,
)
from mixfw.plugin.context import Context
from mixfw.plugin.expressions import Expression
from mixfw.plugin.family import FAMILIES, LINK_SCALES, OUTCOME_SCALE, Family
from mixfw.plugin.figures import (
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
from mixfw.plugin.method import Capabilities, DataKind, Method, NewRows, OtherFeatures, SameRows, Wanted, WholeFile
from mixfw.plugin.options import FeatureFile, File, FileOrPath, Names, Options, Plugin, as_file
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import (
    JOINT_PERCENTILES,
    ScoreKind,
    Variables,
    estimate,
    evidence,
    interval_text,
    joint_effect,
    ratio_of,
    variable,
)
from mixfw.plugin.rule import NestedRule, RefitRule, Rule, Selection, fit_for_rule, selectable
from mixfw.plugin.simulator import WHOLE_TABLE, Request, Simulation, Simulator, Truth, WantedOutcome, groups_of
from mixfw.plugin.transform import FillsNonDetects, Transform

__all__ = [
    "COLOURS",
    "FAMILIES",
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
    "Design",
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
