"""The baselines' estimates as labelled variables."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.wald import Estimate
from mixfw.plugin import (
    OUTCOME_SCALE,
    Problem,
    Variables,
    estimate,
    evidence,
    ratio_of,
    variable,
)
from mixfw_baselines.model.scan import Effects

if TYPE_CHECKING:
    from mixfw_baselines.model.paths import Tuned

MOST_FEATURES_ON_PATH = 1000


def single_variables(effects: Effects, df: float, problem: Problem) -> Variables:
    scale, meaning = problem.family.scale, "change on the link scale for one unit of this feature, fitted alone"
    if categories := problem.categories:
        unsigned = np.zeros(len(effects.score))
        found = {
            "category": variable(
                "category", categories, "category of the outcome, against the first", label="Category"
            ),
            **evidence(effects.score, unsigned, df=np.inf if len(categories) > 1 else df, constraints=len(categories)),
            **estimate(
                "effect",
                ("category", "feature"),
                Estimate(effects.value.T, effects.se.T, df),
                meaning,
                scale=scale,
                label="Effect per unit",
            ),
        }
    else:
        effect = Estimate(effects.value[:, 0], effects.se[:, 0], df)
        found = {
            **evidence(effects.score, np.sign(np.nan_to_num(effect.value)), df=df, estimate="effect"),
            **estimate("effect", "feature", effect, meaning, scale=scale, label="Effect per unit"),
        }
    if scale != OUTCOME_SCALE:
        found |= ratio_of("effect", found)
    return found | {
        "spread": variable("feature", effects.spread, "the feature's weighted standard deviation", label="SD")
    }


def labelled(tuned: "Tuned", problem: Problem) -> xr.Dataset:
    path, covariates, scale = tuned.path, len(problem.terms) - 1, problem.family.scale
    effect, spread = path.coef[tuned.step, covariates:], path.scale[covariates:]
    size = np.abs(effect) * spread
    coef = np.append(path.intercept[tuned.step], path.coef[tuned.step, :covariates])
    first = int(problem.family.has_time)
    variables = {
        **evidence(size / (size.sum() or 1), np.sign(effect)),
        "effect": variable(
            "feature", effect, "shrunken change on the link scale for one unit", scale=scale, label="Effect per unit"
        ),
        "spread": variable("feature", spread, "the feature's weighted standard deviation", label="SD"),
        "penalty": variable((), path.penalties[tuned.step], "the penalty used", label="Penalty"),
        "converged": variable((), tuned.converged, "whether the fits that chose and gave the result converged"),
        **_along_path(tuned, covariates),
    }
    if problem.terms[first:]:
        variables["term"] = variable("term", problem.terms[first:], "unpenalised term")
        variables["coef"] = variable(
            "term", coef[first:], "coefficient of an unpenalised term", scale=scale, label="Coefficient"
        )
    return xr.Dataset(variables, {"feature": problem.feature_names})


def _along_path(tuned: "Tuned", covariates: int) -> Variables:
    from mixfw.numerics.lasso import GRID_SIZE

    def along(values: Floats, meaning: str, *dims: str) -> xr.Variable:
        """A path may end early, and results that are pooled must have one shape."""
        padding = np.full((GRID_SIZE - len(values), *values.shape[1:]), np.nan)
        return variable(("step", *dims), np.concatenate([values, padding]), meaning)

    effects = tuned.path.coef[:, covariates:]
    found = {
        "step": variable("step", np.arange(1, GRID_SIZE + 1), "place on the path of falling penalties"),
        "path_penalty": along(tuned.path.penalties, "the penalty"),
        "path_size": along(np.count_nonzero(effects, axis=1), "features whose coefficient is not 0"),
    }
    if effects.shape[1] <= MOST_FEATURES_ON_PATH:
        found["path_effect"] = along(effects, "the effect at this penalty", "feature")
    if tuned.curve:
        found["path_deviance"] = along(tuned.curve.mean, "cross-validated mean deviance")
        found["path_deviance_mcse"] = along(tuned.curve.se, "standard error of path_deviance over the folds")
        found["path_deviance_mcse"].attrs["pool"] = "max"
    return found
