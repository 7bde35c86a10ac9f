"""The elastic net's estimates as labelled variables."""

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.lasso import GRID_SIZE
from mixfw.plugin import Problem, Variables, evidence, variable
from mixfw_baselines.model.tuning import TunedPath

MOST_FEATURES_ON_PATH = 1000
SPREAD = "the feature's weighted standard deviation"


def net_result(tuned: TunedPath, problem: Problem) -> xr.Dataset:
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


def _along_path(tuned: TunedPath, covariates: int) -> Variables:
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
