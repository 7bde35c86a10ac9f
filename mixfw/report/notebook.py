"""A run at a glance, for a notebook or a prompt."""

import json
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.engine.outcomes import one_outcome
from mixfw.engine.store import warnings_of
from mixfw.plugin.results import JOINT_VARIABLES, OUTCOME, limits_text

MOST_ROWS = 30
SIGNS = {1: " +", -1: " -", 0: ""}


@dataclass(frozen=True, repr=False)
class Overview:
    tables: dict[str, pd.DataFrame]
    """By caption."""
    warnings: list[str]

    def __repr__(self) -> str:
        tables = (f"{caption}\n{table.to_string(max_rows=MOST_ROWS)}" for caption, table in self.tables.items())
        return "\n\n".join([*tables, *self.warnings])

    def _repr_html_(self) -> str:
        tables = (
            f"<p><b>{escape(caption)}</b></p>{table.to_html(max_rows=MOST_ROWS)}"
            for caption, table in self.tables.items()
        )
        # These classes keep a notebook from reading a $ in a name as mathematics.
        parts = [*tables, *(f"<p>{escape(message)}</p>" for message in self.warnings)]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def overview(results: xr.DataTree) -> Overview:
    """The comparison, or a study's performance, with every warning. It takes a run, or one of its variants."""
    groups = {name: group.to_dataset() for name, group in getattr(results, "children", {}).items()}
    tables = {}
    if "performance" in groups:
        tables["Performance (Monte Carlo standard error)"] = _measured(groups["performance"])
    elif "comparison" not in groups and "analyses" not in results.attrs:
        raise InputError("overview needs a run: what `run` or `load` returns, or one of its variants.")
    elif OUTCOME in groups.get("comparison", xr.Dataset()).dims:
        for outcome in groups["comparison"][OUTCOME].values.tolist():
            if own := one_outcome(xr.DataTree(groups["comparison"]), outcome).to_dataset():
                tables |= {f"{outcome}: {caption}": table for caption, table in _compared(own).items()}
    elif "comparison" in groups:
        tables = _compared(groups["comparison"])
    of_data = (
        message for analysis in json.loads(results.attrs.get("analyses", "[]")) for message in analysis["warnings"]
    )
    warnings = [
        *(f"{name} failed: {group.attrs['error']}" for name, group in groups.items() if "error" in group.attrs),
        *dict.fromkeys(of_data),
        *(f"{name}: {message}" for name, group in groups.items() for message in warnings_of(group)),
    ]
    return Overview(tables, warnings)


def _measured(performance: xr.Dataset) -> pd.DataFrame:
    frame = performance.drop_dims("feature", errors="ignore").to_dataframe()
    cells = {
        name: [
            "" if np.isnan(value) else f"{value:z.3g} ({error:.2g})" for value, error in frame[[name, errors]].values
        ]
        for name in frame.columns
        if (errors := f"{name}_mcse") in frame and frame[name].notna().any()
    }
    return pd.DataFrame(cells, frame.index).assign(caveats=frame["caveats"])


def _compared(comparison: xr.Dataset) -> dict[str, pd.DataFrame]:
    n_features = comparison.sizes["feature"]
    mean_rank = comparison["rank"].fillna(n_features).mean("model")
    strongest = comparison.isel(feature=np.lexsort((mean_rank, -comparison["votes"]))[:MOST_ROWS])
    cell = np.vectorize(lambda score, sign, chosen: f"{'* ' * bool(chosen)}{score:.2f}{SIGNS[sign]}", otypes=[object])
    cells = xr.apply_ufunc(cell, *(strongest[name] for name in ("score", "sign", "selected")))
    scores = cells.transpose("feature", "model").to_pandas().assign(votes=strongest["votes"].values)
    models = comparison[["kind", "scale", "caveats"]].to_dataframe()
    limits = (comparison[name].isel(percentile=-1).values for name in JOINT_VARIABLES)
    models.insert(1, "joint (95% interval)", [limits_text(*each) for each in zip(*limits, strict=True)])
    if "cv_error" in comparison:
        models["cv_error"] = comparison["cv_error"].values
    shown = f"the strongest {MOST_ROWS} of {n_features:,}; " if n_features > MOST_ROWS else ""
    return {f"Scores ({shown}* selected; + and - give the direction)": scores, "Methods": models}
