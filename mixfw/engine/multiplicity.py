"""With a list of outcomes, each method's tests corrected for all the outcomes together."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from mixfw.engine.description import Groups
from mixfw.numerics.arrays import Floats
from mixfw.numerics.wald import q_values, two_sided_p
from mixfw.plugin.results import variable

LEVEL = 0.05
MEANINGS = {
    "feature_q": "false discovery rate over all the model's features and outcomes, at which the feature is found",
    "joint_q": "false discovery rate over the model's outcomes, at which joint differs from 0",
    "selected_across": f"whether the feature is selected, with a feature_q of at most {LEVEL:g}",
}


def correct_across_outcomes(by_outcome: Sequence[Groups]) -> None:
    """Add `MEANINGS` to each outcome's comparison. A rate is NaN for a method without p-values or probabilities."""
    compared = [groups for groups in by_outcome if "score" in groups["comparison"].variables]
    by_feature: list[list[Floats]] = [[] for _ in compared]
    joint: list[list[float]] = [[] for _ in compared]
    models = [groups["comparison"].variables["model"].values.tolist() for groups in compared]
    for name in by_outcome[0]:
        if not (places := [place for place, own in enumerate(models) if name in own]):
            continue
        results = [compared[place][name] for place in places]
        evidence = [_evidence(result) for result in results]
        is_posterior = results[0].variables["score"].attrs["kind"] == "probability"
        rates = (_posterior_rates if is_posterior else q_values)(np.concatenate(evidence))
        parts = np.split(rates, np.cumsum(list(map(len, evidence)))[:-1])
        for place, part, q in zip(places, parts, q_values(np.array(list(map(_joint_p, results)))), strict=True):
            by_feature[place].append(part)
            joint[place].append(q)
    for groups, feature_q, joint_q in zip(compared, by_feature, joint, strict=True):
        comparison = groups["comparison"].to_dataset()
        selected = comparison.variables["selected"].values & (np.array(feature_q) <= LEVEL)
        added = {"feature_q": feature_q, "joint_q": joint_q, "selected_across": selected}
        variables = {
            key: variable(("model", "feature")[: np.ndim(own)], own, MEANINGS[key]) for key, own in added.items()
        }
        groups["comparison"] = xr.DataTree(comparison.assign(variables))


def _evidence(result: xr.DataTree) -> Floats:
    """Each feature's posterior chance of doing nothing, or else its p-value: the rule's, or that of its z."""
    score = result.variables["score"]
    if score.attrs["kind"] == "probability":
        return 1 - score.values
    if "selection_p" in result.variables:
        return result.variables["selection_p"].values
    is_z = score.attrs["kind"] == "abs_z"
    return two_sided_p(score.values, score.attrs.get("df", np.inf)) if is_z else np.full(score.shape, np.nan)


def _joint_p(result: xr.DataTree) -> float:
    """For a posterior, that of a normal distribution with its mean and its standard deviation."""
    found = result.variables
    if "joint_p" in found:
        return float(found["joint_p"].values[-1])
    if "joint_sd" not in found or not found["joint_sd"].values[-1] > 0:
        return np.nan
    return float(two_sided_p(found["joint"].values[-1] / found["joint_sd"].values[-1]))


def _posterior_rates(chances: Floats) -> Floats:
    """The mean chance of doing nothing, over each feature and all that are at least as sure."""
    ordered = np.sort(chances[~np.isnan(chances)])
    means = np.append(np.cumsum(ordered) / np.arange(1, len(ordered) + 1), np.nan)
    return np.where(np.isnan(chances), np.nan, means[np.searchsorted(ordered, chances, side="right") - 1])
