"""Puts the methods' results side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Bools, Ints
from mixfw.plugin.results import JOINT_PERCENTILES, JOINT_VARIABLES, MEANINGS, Variables, caveats_of, variable


def compare(results: Mapping[str, xr.Dataset], truth: xr.Dataset | None = None) -> xr.Dataset:
    """The group `comparison`, from each method's result by its name. With `truth` it counts hits and misses."""
    fitted = list(results.values())
    by_feature = {
        name: variable(("model", "feature"), [result[name].values for result in fitted], MEANINGS[name])
        for name in ("score", "sign", "selected")
    }
    rank = pd.DataFrame(by_feature["score"].values).rank(axis=1, ascending=False, method="min")
    absent = np.full(len(JOINT_PERCENTILES), np.nan)
    joint = {
        name: variable(
            ("model", "percentile"),
            [result[name].values if name in result else absent for result in fitted],
            MEANINGS[name],
        )
        for name in JOINT_VARIABLES
    }
    return xr.Dataset(
        {
            **by_feature,
            "rank": variable(("model", "feature"), rank, "rank of the score within its model; 1 is strongest"),
            "votes": variable("feature", by_feature["selected"].sum("model"), "models that selected the feature"),
            **joint,
            **({} if truth is None else _hits_and_misses(by_feature["selected"].values, truth["truth"].values)),
        },
        coords={
            "model": list(results),
            "feature": fitted[0]["feature"].values,
            "percentile": list(JOINT_PERCENTILES),
            "kind": ("model", [result["score"].attrs["kind"] for result in fitted]),
            "caveats": ("model", [", ".join(caveats_of(result)) for result in fitted]),
            "scale": (
                "model",
                [result["joint"].attrs["scale"] if "joint" in result else "" for result in fitted],
            ),
        },
    )


def _hits_and_misses(selected: Bools, acts: Bools) -> Variables:
    return {
        "true_positives": variable("model", (selected & acts).sum(axis=1), "selected features that act"),
        "false_positives": variable("model", (selected & ~acts).sum(axis=1), "selected features that do not act"),
        "false_negatives": variable("model", (~selected & acts).sum(axis=1), "features that act and were not selected"),
    }


def strongest_features(comparison: xr.Dataset, truth: xr.Dataset | None) -> Ints:
    """The features' positions: those with the most votes first, then those known to act, then by mean rank."""
    votes = comparison["votes"].values
    mean_rank = np.nan_to_num(comparison["rank"].values, nan=len(votes)).mean(axis=0)
    acts = truth["truth"].values if truth else np.zeros(len(votes), dtype=bool)
    return np.lexsort((mean_rank, ~acts, -votes))
