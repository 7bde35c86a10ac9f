"""What releases before 0.3 did not store, supplied as their results are read. The files themselves stay as they are."""

import re
from collections.abc import Mapping
from typing import Any

import xarray as xr

from mixfw.data.provenance import COMPLETE
from mixfw.plugin.declarations import undeclared_parts

# Those releases had no declarations, and gave these names their meaning.
AXIS_ROLES = {"rows": r"(.*_)?(row|subject|cluster|member)\d*", "columns": r"(.*_)?feature\d*", "terms": r".*term.*"}
RULE_NOTES = {
    "selection_p": {"label": "p", "note": "p", "note_if_selected": "p ≤", "note_format": ".2g"},
    "selection_share": {"label": "%", "note": "in", "note_format": ".0%"},
}


def with_all_fields(analysis: Mapping[str, Any], label: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """One outcome's stored record, with the fields that it lacks worked out from the spec's `data`."""
    transforms = [
        {
            "use": entry["use"],
            "columns": entry["columns"] or analysis["features"],
            "options": {key: value for key, value in entry.items() if key not in ("use", "columns") and value},
        }
        for entry in data.get("transform", ())
    ]
    flow = [{"name": COMPLETE, "condition": "no missing value in a column used", "rows": analysis["rows_used"]}]
    return {"label": label, "flow": flow, "transforms": transforms, **analysis}


def with_declarations(group: xr.DataTree) -> xr.DataTree:
    """One method's result for one outcome, with its variables' roles. Since 0.3, `selected` has a role already."""
    if "selected" not in group.variables or "role" in group.variables["selected"].attrs:
        return group
    return group.map_over_datasets(_declared)


def _declared(stored: xr.Dataset) -> xr.Dataset:
    result = stored.copy()
    for name, (estimate, role) in undeclared_parts(result).items():
        result.variables[name].attrs |= {"role": role, "of": estimate}
    for key, array in result.variables.items():
        if str(key).startswith("selection_") or key in ("selected", "threshold"):
            array.attrs |= {"role": "selection", **RULE_NOTES.get(str(key), {})}
        if any(re.fullmatch(AXIS_ROLES["rows"], str(dim)) for dim in array.dims):
            array.attrs["row_level"] = 1
        for role, names in AXIS_ROLES.items():
            if key in result.dims and re.fullmatch(names, str(key)):
                array.attrs["role"] = role
    return result
