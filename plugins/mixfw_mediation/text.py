"""A mediation in words."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import OUTCOME_SCALE, Problem, interval_text
from mixfw.plugin.family import ratio_name
from mixfw.plugin.labels import labels_of
from mixfw_mediation.results import PARTS

ASSUMPTIONS = (
    "The split assumes that the mediator follows the features and precedes the outcome; that the covariates hold every "
    "common cause of any two of the three; and that the features affect no common cause of mediator and outcome."
)


def methods(problem: Problem, of_mediator: Problem, q: int, interaction: bool, horizon: float, adjusted: bool) -> str:
    """The sentences for a paper's methods paragraph."""
    mediator = problem.labels(of_mediator.outcome.name)
    products = ", with a product of it and each score" if interaction else ""
    means = f"risks by the time {horizon:g}" if np.isfinite(horizon) else "expected outcomes"
    within = "The latter also adjusted for what the scores left of the uncut features. " if adjusted else ""
    return (
        f"Each feature was scored by its {q} quantile groups. We fitted a {of_mediator.model_name} of {mediator} on "
        f"the scores and the covariates, and a {problem.model_name} of the outcome on those and {mediator}{products}. "
        f"{within}The natural direct and indirect effects compare the mean {means} of all rows, with the scores half "
        "a quantile below and above their own. Standard errors came from the delta method on the two fits' joint "
        f"sandwich estimator, and the limits of the share mediated from Fieller's method. {ASSUMPTIONS}"
    )


def findings(result: xr.Dataset, mediator: str, step: str) -> Iterator[str]:
    """The split, and what it rests on."""
    mediator, scale = labels_of(result)(mediator), result["total"].attrs["scale"]
    what, end = ("change", "") if scale == OUTCOME_SCALE else (ratio_name(scale), "_ratio")
    total, direct, indirect = (interval_text(result, name + end) for name in PARTS)
    split = f"{indirect} through {mediator}, and {direct} directly"
    yield f"For one {step} more of every feature, the {what} is {total}: {split}."
    share, lower, upper = (float(result[f"share_mediated{side}"]) for side in ("", "_lower", "_upper"))
    if np.isnan(lower):
        yield "The total effect may be 0, so no share of it can be given."
    elif 0 <= share <= 1:
        yield f"The share mediated is {share:.0%} ({lower:z.0%} to {upper:z.0%})."
    else:
        yield "The two parts have opposite directions, so neither is a share of the total."
    if not result["tested"]:
        yield f"No effect of {mediator} itself was found, so no feature is selected."
    yield ASSUMPTIONS
