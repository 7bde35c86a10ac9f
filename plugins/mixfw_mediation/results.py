"""The variables of a mediation."""

from typing import Any

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.wald import Estimate
from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, ratio_of, variable
from mixfw.plugin.helpers import scoring_variables
from mixfw.plugin.results import Dims, penalty_flag, z_evidence
from mixfw_mediation.model import MediationModel, share_of_total

PARTS = {
    "total": ("Total effect", "effect"),
    "direct": ("Direct effect", "effect, with the mediator held as it was,"),
    "indirect": ("Indirect effect", "effect, through the mediator alone,"),
}
LEVEL = 0.05


def mediation_result(model: MediationModel, problem: Problem, cuts: Floats) -> xr.Dataset:
    """The effects of all the features together, and of each given the others."""
    count, scale = len(problem.features), problem.family.scale
    together, each = model.effects(np.ones((1, count))), model.effects(np.eye(count))
    found = z_evidence(each.indirect, "feature_indirect") | scoring_variables(model.scores, cuts)
    found |= penalty_flag(model.outcome_fit.penalized or model.mediator_fit.penalized)
    for (name, (label, effect)), of_all, of_each in zip(PARTS.items(), together, each, strict=True):
        single = Estimate(of_all.value[0], of_all.se[0], np.ravel(of_all.df)[0])
        found |= _effect(name, (), single, f"{effect} of one quantile more of every feature", label, scale)
        meaning = f"{effect} of one quantile more of this feature, given the others"
        found |= _effect(f"feature_{name}", "feature", of_each, meaning, label, scale)
    meaning = "change on the link scale for one unit of the mediator, at the mean scores"
    found |= estimate("mediator_slope", (), model.mediator_slope(), meaning, label="Mediator's slope", scale=scale)
    if np.isfinite(model.horizon):
        found["horizon"] = variable((), model.horizon, "time by which risks are compared", label="Horizon")
    return xr.Dataset(found, {"feature": problem.feature_names})


def with_conclusions(result: xr.Dataset) -> xr.Dataset:
    """With what follows from the estimates: the share mediated, and whether anything runs through the mediator."""
    parts = (
        Estimate(result[name].values, result[f"{name}_se"].values, result[f"{name}_se"].attrs.get("df", np.inf))
        for name in PARTS
    )
    share, *limits = share_of_total(*parts)
    found = {"share_mediated": variable((), share, "indirect effect over total effect", label="Share mediated")}
    for side, limit in zip(("lower", "upper"), limits, strict=True):
        declared: dict[str, Any] = {"role": side, "of": "share_mediated", "pool": "mean"}
        found[f"share_mediated_{side}"] = variable((), limit, f"{side} 95% limit of share_mediated", **declared)
    acts = bool(result["mediator_slope_p"] < LEVEL)
    return result.assign(found | {"tested": variable((), acts, "whether the mediator itself was found to act")})


def _effect(name: str, dims: Dims, effect: Estimate, meaning: str, label: str, scale: str) -> Variables:
    found = estimate(name, dims, effect, meaning, label=label, scale=scale)
    return found if scale == OUTCOME_SCALE else found | ratio_of(name, found)
