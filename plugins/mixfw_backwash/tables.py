"""The omics methods' table for a paper."""

import xarray as xr

from mixfw.plugin.tables import EstimateRow, EstimateTable
from mixfw_backwash.shared_results import contrast_text

LEGEND = "q, the false discovery rate at which the effect is found."


def effects_table(result: xr.Dataset, effect: str, q_value: str, remark: str = "") -> EstimateTable:
    """The estimate named `effect` for each feature and any level of the outcome, beside the variable `q_value`."""
    features, tests = result["feature"].values.tolist(), {"q": q_value}
    if "category" in result.dims:
        rows = [
            EstimateRow(level, effect, {"feature": feature, "category": level}, heading=feature, tests=tests)
            for feature in features
            for level in result["category"].values.tolist()
        ]
    else:
        rows = [EstimateRow(feature, effect, {"feature": feature}, tests=tests) for feature in features]
    # Runs before 0.3 did not store the outcome's coding.
    notes = [contrast_text(result) if "outcome_value" in result else "", remark]
    return EstimateTable("features", "Each feature", rows, " ".join(filter(None, notes)), compared=True, legend=LEGEND)
