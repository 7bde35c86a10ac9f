"""Pools the splits, and labels the estimates."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import count_levels
from mixfw.numerics.wald import Estimate
from mixfw.plugin import JOINT_PERCENTILES, Problem, Variables, estimate, evidence, joint_effect, variable
from mixfw_wqs.holdout import Split, pool
from mixfw_wqs.scoring import Scoring

DIRECTIONS = {1: "positive", -1: "negative"}


def labelled(problem: Problem, scoring: Scoring, signs: Sequence[int], splits: Sequence[Split]) -> xr.Dataset:
    n_terms = len(problem.terms)
    unit = np.eye(n_terms + len(signs))

    def pooled(combination: Floats) -> Estimate:
        return pool(splits, np.broadcast_to(combination, (len(splits), *combination.shape)))

    split_weight = np.array([split.weights for split in splits])
    weight = split_weight.mean(axis=0)
    beta, total = pooled(unit[n_terms:]), pooled(unit[n_terms:].sum(axis=0))
    scores = scoring(problem.feature_matrix)
    at_percentiles = scoring(np.percentile(problem.feature_matrix, JOINT_PERCENTILES, axis=0))
    index_steps = (at_percentiles - at_percentiles[0]) @ split_weight.swapaxes(1, 2)
    by_feature = ("direction", "feature")
    variables = {
        **_evidence(weight, beta, signs),
        "supported": variable((), _supported(beta, total, signs), "whether any index has a clear effect"),
        "weight": variable(by_feature, weight, "the feature's share of the index, averaged over splits"),
        **estimate("beta", "direction", beta, "change in the outcome as the index rises by one"),
        **estimate("beta_total", (), total, "change in the outcome as every score rises by one"),
        **joint_effect(pool(splits, index_steps @ unit[n_terms:])),
        **estimate("coef", "term", pooled(unit[:n_terms]), "coefficient in the validation model"),
        "aic": variable((), np.mean([split.aic for split in splits]), "mean AIC of the validation models"),
        "split_weight": variable(("split", *by_feature), split_weight, "weight in one split"),
        "split_beta": variable(("split", "direction"), [split.coef[n_terms:] for split in splits], "beta in one split"),
        "empty_share": variable(
            "direction",
            np.mean([split.empty_share for split in splits], axis=0),
            "share of fits without signal",
        ),
        "exposure_index": variable(("direction", "row"), weight @ scores.T, "the index under the mean weights"),
        "n_levels": variable("feature", count_levels(scores), "distinct scores"),
    }
    if scoring.cuts is not None:
        variables["breaks"] = variable(("feature", "cut"), scoring.cuts, "cuts between the scores")
    directions = [DIRECTIONS[sign] for sign in signs]
    coords = {
        "feature": problem.feature_names,
        "direction": directions,
        "term": problem.terms,
        "row": problem.rows,
    }
    return xr.Dataset(variables, coords)


def _evidence(weight: Floats, beta: Estimate, signs: Sequence[int]) -> Variables:
    net = np.where(beta.value * signs > 0, beta.value, 0) @ weight
    return evidence(np.abs(net) / np.abs(net).sum() if net.any() else weight.mean(axis=0), np.sign(net))


def _supported(beta: Estimate, total: Estimate, signs: Sequence[int]) -> bool:
    on_its_side = np.where(np.greater(signs, 0), beta.lower > 0, beta.upper < 0)
    return bool(on_its_side.any() or (len(signs) == 2 and total.p < 0.05))
