"""Whether the fits can be trusted, and how well they predict, as tables to print."""

from typing import Any

import numpy as np
import pandas as pd

from mixfw.base.wording import listing
from mixfw.report.summary import ModelSummary, OutcomeSummary

BASELINE = "covariates alone"


def diagnostics_table(outcome: OutcomeSummary) -> pd.DataFrame:
    """Without the columns for which no method has a value."""
    table = pd.DataFrame(map(_diagnostics, outcome.models), dtype=object)
    return table.dropna(axis="columns", how="all")


def _diagnostics(model: ModelSummary) -> dict[str, Any]:
    values = {name: array.values for name, array in model.result.variables.items()}
    sizes = [values[name] for name in ("ess_bulk", "ess_tail") if name in values and np.isfinite(values[name]).any()]
    rhat, by_imputation = values.get("rhat", np.nan), values.get("imputation_score", np.full((1, 1), np.nan))
    return {
        "Method": model.name,
        "Rows": round(values["n_obs"].item()),
        "Converged": bool(values["converged"].all()) if "converged" in values else None,
        "Largest R-hat": None if np.isnan(rhat).all() else f"{np.nanmax(rhat):.3f}",
        "Fewest effective draws": int(min(map(np.nanmin, sizes))) if sizes else None,
        "Widest range of a score over the imputations": float(np.fmax.reduce(np.ptp(by_imputation, axis=0))),
        "Warnings": len(model.warnings),
        "Caveats": listing(model.caveats) or None,
    }


def validation_table(outcome: OutcomeSummary) -> pd.DataFrame:
    """Empty without `validate`."""
    errors = outcome.comparison
    if "cv_error" not in errors:
        return pd.DataFrame()
    baseline, baseline_by_fold = float(errors["cv_error_baseline"]), errors["cv_fold_error_baseline"].values
    rows = [(BASELINE, f"{baseline:.4g}", "", "")]
    for model in outcome.models:
        own = errors.sel(model=model.name)
        if np.isnan(error := float(own["cv_error"])):
            rows.append((model.flagged, "no prediction", "", ""))
        else:
            better = f"{np.sum(own['cv_fold_error'].values < baseline_by_fold)} of {len(baseline_by_fold)}"
            rows.append((model.flagged, f"{error:.4g}", f"{error / (baseline or np.nan) - 1:+.1%}", better))
    return pd.DataFrame(rows, columns=["Model", "Held-out RMSE", "Against covariates alone", "Folds where better"])
