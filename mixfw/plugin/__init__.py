"""What a plugin's author needs from the core, beside the mathematics in `mixfw.numerics`.

A plugin is a frozen pydantic model of its own options. A package offers its plugins from a module in the
entry-point group `mixfw`, through the hook `mixfw_plugins`. Less common needs are met by this package's modules,
such as `mixfw.plugin.figures`.
"""

from mixfw.base.errors import FitError, InputError, at_key
from mixfw.base.names import select_names, spelling, tidy
from mixfw.base.wording import listing, suggestion
from mixfw.numerics.designs import Design
from mixfw.plugin.blocks import Block, Column
from mixfw.plugin.context import Context
from mixfw.plugin.expressions import Expression
from mixfw.plugin.family import FAMILIES, LINK_SCALES, OUTCOME_SCALE, Family
from mixfw.plugin.figures import Plot, correlation_map, feature_panels, panel_grid
from mixfw.plugin.helpers import folds_or_column, named_columns
from mixfw.plugin.hooks import hookimpl
from mixfw.plugin.labels import labels_of
from mixfw.plugin.method import Capabilities, Method, NewRows, OtherFeatures, SameRows, WholeFile
from mixfw.plugin.options import File, Names, Options, Plugin
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import Variables, estimate, evidence, interval_text, joint_effect, ratio_of, variable
from mixfw.plugin.rule import DataRule, Fitted, NestedRule, RefitRule, Rule, Selection, fit_for_rule
from mixfw.plugin.simulator import Request, Simulation, Simulator, Truth
from mixfw.plugin.transform import Transform

__all__ = [
    "FAMILIES",
    "LINK_SCALES",
    "OUTCOME_SCALE",
    "Block",
    "Capabilities",
    "Column",
    "Context",
    "DataRule",
    "Design",
    "Expression",
    "Family",
    "File",
    "FitError",
    "Fitted",
    "InputError",
    "Method",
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
    "Selection",
    "Simulation",
    "Simulator",
    "Transform",
    "Truth",
    "Variables",
    "WholeFile",
    "at_key",
    "correlation_map",
    "estimate",
    "evidence",
    "feature_panels",
    "fit_for_rule",
    "folds_or_column",
    "hookimpl",
    "interval_text",
    "joint_effect",
    "labels_of",
    "listing",
    "named_columns",
    "panel_grid",
    "ratio_of",
    "select_names",
    "spelling",
    "suggestion",
    "tidy",
    "variable",
]
