"""Labels the estimates."""

import numpy as np
import xarray as xr

from mixfw.numerics.quantiles import count_levels
from mixfw.plugin import (
    JOINT_PERCENTILES,
    OUTCOME_SCALE,
    Problem,
    Variables,
    estimate,
    evidence,
    joint_effect,
    variable,
)
from mixfw_qgcomp.collinearity import Collinearity
from mixfw_qgcomp.effects import SIMULTANEOUS, OutcomeModel, signed_weights
from mixfw_qgcomp.scoring import Scoring


def labelled(problem: Problem, scoring: Scoring, model: OutcomeModel, collinearity: Collinearity) -> xr.Dataset:
    count = len(problem.features)
    effect = model.change(np.eye(count))
    weight, positive, negative = signed_weights(effect.value)
    at_percentiles = scoring(np.percentile(problem.feature_matrix, JOINT_PERCENTILES, axis=0))
    variables = {
        **evidence(np.abs(effect.statistic), np.sign(effect.value) * ~collinearity.unstable, df=effect.df),
        **estimate(
            "psi",
            (),
            model.change(np.ones(count)),
            "change in the outcome as every score rises by one",
            scale=OUTCOME_SCALE,
        ),
        **estimate("effect", "feature", effect, "change in the outcome as this score alone rises by one"),
        "weight": variable("feature", weight, "signed share of the summed effects on its side"),
        "psi_positive": variable((), positive, "sum of the positive effects"),
        "psi_negative": variable((), negative, "sum of the negative effects"),
        **joint_effect(model.change(at_percentiles - at_percentiles[0])),
        **estimate("coef", "term", model.covariate_coef(), "coefficient in the outcome model"),
        **_bounds(model, scoring, count),
        **_collinearity(model, collinearity),
        "n_levels": variable("feature", count_levels(scoring(problem.feature_matrix)), "distinct scores"),
    }
    if scoring.cuts is not None:
        variables["breaks"] = variable(("feature", "cut"), scoring.cuts, "cuts between the scores")
    names = problem.feature_names
    return xr.Dataset(variables, {"feature": names, "feature2": names, "term": problem.terms, "level": scoring.levels})


def _bounds(model: OutcomeModel, scoring: Scoring, count: int) -> Variables:
    together = np.outer(scoring.levels, np.ones(count))
    curve = model.mean_at(together)
    margin = SIMULTANEOUS * curve.se
    return {
        **estimate("curve", "level", curve, "mean outcome with every score at the level"),
        "band_lower": variable("level", curve.value - margin, "lower limit of the simultaneous 95% band"),
        "band_upper": variable("level", curve.value + margin, "upper limit of the simultaneous 95% band"),
        **estimate("contrast", "level", model.change(together - together[0]), "curve less its first value"),
    }


def _collinearity(model: OutcomeModel, found: Collinearity) -> Variables:
    block_effect = model.change(np.equal.outer(found.block, found.block).astype(float))
    return {
        "vif": variable("feature", found.vif, "variance inflation factor"),
        "unstable": variable("feature", found.unstable, "too collinear for its sign and weight to be trusted"),
        "block": variable("feature", found.block, "number shared by strongly correlated features"),
        **estimate("block_effect", "feature", block_effect, "summed effect of the feature's block"),
        "score_correlation": variable(("feature", "feature2"), found.correlation, "correlation of the scores"),
    }
