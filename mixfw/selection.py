"""Applies a selection rule to a method's result."""

import numpy as np
import xarray as xr

from mixfw.plugin import Rule
from mixfw.results import MEANINGS, variable
from mixfw.store import json_attrs


def apply_rule(result: xr.Dataset, rule: Rule) -> xr.Dataset:
    selection = rule.select(result)
    selected = selection.selected & ~np.isnan(result["score"].values)
    about = {
        "rule": rule.use,
        "description": rule.describe(),
        "guarantee": rule.guarantee() or "",
        **json_attrs(options=rule.model_dump(mode="json")),
    }
    return result.assign(
        selected=variable("feature", selected, MEANINGS["selected"], **about),
        threshold=variable((), float(selection.threshold), MEANINGS["threshold"]),
    )
