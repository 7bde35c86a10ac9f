"""Applies a selection rule to a method's result."""

from typing import Any

import xarray as xr

from mixfw.engine.store import json_attrs
from mixfw.plugin import Context, Method, Problem, RefitRule, Rule, Selection
from mixfw.plugin.options import options_of
from mixfw.plugin.results import MEANINGS, variable
from mixfw.plugin.rule import selectable


def select_in_run(result: xr.Dataset, rule: Rule, method: Method, problem: Problem, ctx: Context) -> xr.Dataset:
    """Apply any rule, with the refits that it needs."""
    if caution := rule.caution():
        ctx.warn(caution)
    if isinstance(rule, RefitRule):
        return _with_selection(result, rule, rule.select_by_refits(result, method, problem, ctx))
    return apply_rule(result, rule)


def apply_rule(result: xr.Dataset, rule: Rule) -> xr.Dataset:
    """Apply a rule to a result alone. One that needs refits refuses."""
    return _with_selection(result, rule, rule.applied_to(result))


def _with_selection(result: xr.Dataset, rule: Rule, selection: Selection) -> xr.Dataset:
    selected = selection.selected & selectable(result)
    about: dict[str, Any] = {
        "rule": rule.use,
        "description": selection.description or rule.describe(),
        "guarantee": rule.guarantee() or "",
        **json_attrs(options=options_of(rule)),
    }
    of_earlier_rule = [name for name, array in result.variables.items() if array.attrs.get("role") == "selection"]
    chosen = {
        "selected": variable("feature", selected, MEANINGS["selected"], **about),
        "threshold": variable((), float(selection.threshold), MEANINGS["threshold"]),
        **selection.variables,
    }
    for array in chosen.values():
        array.attrs["role"] = "selection"
    return (result.drop_vars(of_earlier_rule) if of_earlier_rule else result).assign(chosen)
