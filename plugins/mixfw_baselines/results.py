"""The baselines' estimates as labelled variables."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.slopes import Slopes
from mixfw.numerics.wald import Estimate
from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, evidence, ratio_of, variable
from mixfw.plugin.results import penalty_flag, z_evidence
from mixfw_baselines.model.scan import absolute_z, effects_of

if TYPE_CHECKING:
    from mixfw_baselines.model.paths import TunedPath

MOST_FEATURES_ON_PATH = 1000
SPREAD = "the feature's weighted standard deviation"


def single_result(slopes: Slopes, problem: Problem) -> xr.Dataset:
    """Each feature's effect in a regression without the other features."""
    effect, dims = effects_of(slopes), ("category", "feature") if problem.categories else "feature"
    if categories := problem.categories:
        score, count = absolute_z(slopes), len(categories)
        found = evidence(score, np.zeros(len(score)), df=np.inf if count > 1 else np.min(effect.df), constraints=count)
        meaning = "category of the outcome, against the first"
        found["category"] = variable("category", categories, meaning, label="Category")
    else:
        effect = Estimate(*(part[0] if np.ndim(part) else part for part in vars(effect).values()))
        found = z_evidence(effect, "effect")
    found |= penalty_flag(slopes.penalized, "feature")
    meaning, scale = "change on the link scale for one unit of this feature, fitted alone", problem.family.scale
    found |= estimate("effect", dims, effect, meaning, label="Effect", scale=scale, variance=problem.sampling.variance)
    if scale != OUTCOME_SCALE:
        found |= ratio_of("effect", found)
    found["spread"] = variable("feature", slopes.spread, SPREAD, label="SD")
    return xr.Dataset(found, {"feature": problem.feature_names})


def net_result(tuned: "TunedPath", problem: Problem) -> xr.Dataset:
    """The elastic net's coefficients at the penalty used, and its path."""
    path, covariates, scale = tuned.path, len(problem.terms) - 1, problem.family.scale
    effect, spread = path.coef[tuned.step, covariates:], path.scale[covariates:]
    size, meaning = np.abs(effect) * spread, "shrunken change on the link scale for one unit"
    found = {
        **evidence(size / (size.sum() or 1), np.sign(effect)),
        "effect": variable("feature", effect, meaning, label="Effect", scale=scale),
        "spread": variable("feature", spread, SPREAD, label="SD"),
        "penalty": variable((), path.penalties[tuned.step], "the penalty used", label="Penalty"),
        "converged": variable((), tuned.converged, "whether the fits that chose and gave the result converged"),
        **_along_path(tuned, covariates),
    }
    if terms := problem.regression().terms:  # a Cox regression has no intercept
        coef = np.append(path.intercept[tuned.step], path.coef[tuned.step, :covariates])[-len(terms) :]
        found["term"] = variable("term", terms, "unpenalised term")
        found["coef"] = variable("term", coef, "coefficient of an unpenalised term", label="Coefficient", scale=scale)
    return xr.Dataset(found, {"feature": problem.feature_names})


def _along_path(tuned: "TunedPath", covariates: int) -> Variables:
    from mixfw.numerics.lasso import GRID_SIZE

    def padded(values: Floats) -> Floats:
        """A path may end early, and results that are pooled must have one shape."""
        return np.concatenate([values, np.full((GRID_SIZE - len(values), *values.shape[1:]), np.nan)])

    effects = tuned.path.coef[:, covariates:]
    found = {
        "step": variable("step", np.arange(1, GRID_SIZE + 1), "place on the path of falling penalties"),
        "path_penalty": variable("step", padded(tuned.path.penalties), "the penalty"),
        "path_size": variable("step", padded(np.count_nonzero(effects, axis=1)), "features whose coefficient is not 0"),
    }
    if effects.shape[1] <= MOST_FEATURES_ON_PATH:
        found["path_effect"] = variable(("step", "feature"), padded(effects), "the effect at this penalty")
    if tuned.curve:
        mean, se = padded(tuned.curve.mean), padded(tuned.curve.se)
        found["path_deviance"] = variable("step", mean, "cross-validated mean deviance")
        found["path_deviance_mcse"] = variable("step", se, "standard error of path_deviance over the folds", pool="max")
    return found
