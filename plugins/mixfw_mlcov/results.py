"""Labels what the search and the final model found."""

import json

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Problem, Variables, evidence, variable
from mixfw_mlcov.model.boruta import Decision
from mixfw_mlcov.model.search import Assessment, Sample, Search, holm, labels_of, trend_p

HEADINGS = {
    "candidate": "Candidate",
    "in_model": "In the final model",
    "term_votes": "Votes",
    "rmse": "Cross-validated RMSE",
    "rmse_baseline": "RMSE of the mean alone",
    "shap_importance": "Mean absolute SHAP value",
    "trend_p": "p for a residual trend",
    "trend_p_adjusted": "Holm-adjusted p",
    "trend": "Trend flagged",
}
"""The `label` of each variable that the report's tables show."""


def labelled(sample: Sample, found: Search, assessment: Assessment, shap: Floats, level: float) -> xr.Dataset:
    """`shap` is (subject, feature), and `level` that of the trend tests."""
    subjects = sample.subjects
    result = xr.Dataset(
        _votes(sample, found)
        | _model(sample, assessment, shap)
        | _trends(subjects, assessment.residual, sample.candidate & ~found.in_model, level),
        {
            "feature": subjects.feature_names,
            "term": np.array([term for feature in subjects.features for term in feature.terms], dtype=str),
            "fold": found.folds,
            "subject": subjects.rows if subjects.cluster is None else labels_of(subjects.cluster),
        },
    )
    for name, heading in HEADINGS.items():
        result.variables[name].attrs["label"] = heading
    return result


def _votes(sample: Sample, found: Search) -> Variables:
    screens, by_term = found.screens, ("fold", "term")
    coef, decision = np.array([each.coef for each in screens]), np.array([each.decision for each in screens], np.int8)
    has_one_term = sample.by_feature(np.ones(len(sample.owner))) == 1
    codes = ", ".join(f"{code} {code.name.lower()}" for code in Decision)
    return evidence(found.confirmed.mean(axis=0), np.sign(sample.by_feature(coef.mean(axis=0))) * has_one_term) | {
        "n_obs": variable((), len(sample.y), "subjects"),
        "candidate": variable("feature", sample.candidate, "whether the feature was offered for this outcome"),
        "in_model": variable("feature", found.in_model, "whether the feature is in the final model"),
        "confirmed": variable(("fold", "feature"), found.confirmed, "whether the fold voted for the feature"),
        "term_votes": variable("term", (decision == Decision.CONFIRMED).sum(axis=0), "folds that confirmed the term"),
        "lasso_penalty": variable("fold", [each.penalty for each in screens], "the lasso's lambda.1se"),
        "lasso_coef": variable(by_term, coef, "the lasso's coefficient, in the term's own units"),
        "converged": variable((), all(each.converged for each in screens), "whether every lasso fit converged"),
        "decision": variable(by_term, decision, f"what the lasso and Boruta made of the term: {codes}"),
        "hit_rate": variable(by_term, [each.hit_rate for each in screens], "Boruta's hits per round played"),
    }


def _model(sample: Sample, assessment: Assessment, shap: Floats) -> Variables:
    subjects, by_subject = sample.subjects, ("subject", "feature")
    name = subjects.outcome.name
    scale = ("log " if sample.logged else "") + name + (", adjusted" if subjects.covariates else "")
    levels = json.dumps(dict(subjects.features.levels), ensure_ascii=False)
    return {
        "rmse": variable(
            (), assessment.rmse, "the final model's root mean squared error out of fold", scale=scale, outcome=name
        ),
        "rmse_baseline": variable((), assessment.rmse_baseline, "the same for predicting the training mean"),
        "shap": variable(by_subject, shap, "SHAP value in the final model"),
        "shap_importance": variable("feature", np.abs(shap).mean(axis=0), "mean absolute SHAP value"),
        "residual": variable("subject", assessment.residual, "observed less predicted, out of fold"),
        "feature_value": variable(
            by_subject, subjects.feature_matrix, "the feature's value, or its level's number from 0", levels=levels
        ),
    }


def _trends(subjects: Problem, residual: Floats, outside: Bools, level: float) -> Variables:
    p = np.full(len(outside), np.nan)
    for index in np.flatnonzero(outside & ~subjects.features.constant()).tolist():
        feature = subjects.features[index]
        p[index] = trend_p(residual, feature.values, feature.levels is not None)
    adjusted = holm(p)
    return {
        "trend_p": variable(
            "feature", p, "p-value of the residuals' trend with a candidate outside the model", role="p"
        ),
        "trend_p_adjusted": variable("feature", adjusted, "trend_p, adjusted by Holm's method", role="p"),
        "trend": variable("feature", adjusted <= level, "whether the residuals' trend is flagged"),
    }
