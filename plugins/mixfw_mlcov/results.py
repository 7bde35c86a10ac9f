"""What the search and the final model found, as labelled variables."""

import json
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Column, Problem, Variables, evidence, variable
from mixfw_mlcov.model.boruta import Decision
from mixfw_mlcov.model.final import holm, mean_rmse, trend_p
from mixfw_mlcov.model.search import CovariateSearch, ScreeningData

INT64_DIGITS = 18


def written_values(column: Column) -> NDArray[Any]:
    """Each row's level or number, as integers where all are written as such. They name subjects and folds."""
    if column.levels is None:
        return column.values if (column.values % 1).any() else column.values.astype(np.int64)
    whole = all(text.isdecimal() and len(text) <= INT64_DIGITS and str(int(text)) == text for text in column.levels)
    return np.array(column.levels).astype(np.int64 if whole else str)[column.values.astype(int)]


def result_dataset(subjects: Problem, folds: NDArray[Any], variables: Variables) -> xr.Dataset:
    """The variables with the names of the features, terms, folds and subjects along their axes."""
    terms = np.array([term for feature in subjects.features for term in feature.terms], dtype=str)
    ids = subjects.rows if subjects.cluster is None else written_values(subjects.cluster)
    return xr.Dataset(variables, {"feature": subjects.feature_names, "term": terms, "fold": folds, "subject": ids})


def vote_variables(data: ScreeningData, found: CovariateSearch) -> Variables:
    """The score, which is the share of the folds' votes, and what the lasso and Boruta did in each fold."""
    by_term, term_votes = ("fold", "term"), (found.decision == Decision.CONFIRMED).sum(axis=0)
    has_one_term = data.by_feature(np.ones(len(data.owner))) == 1
    codes = ", ".join(f"{code} {code.name.lower()}" for code in Decision)
    return evidence(found.confirmed.mean(axis=0), np.sign(data.by_feature(found.coef.mean(axis=0))) * has_one_term) | {
        "n_obs": variable((), len(data.y), "subjects"),
        "candidate": variable(
            "feature", data.candidate, "whether the feature was offered for this outcome", label="Candidate"
        ),
        "in_model": variable("feature", found.in_model, "whether the feature is in the final model", label="In model"),
        "confirmed": variable(("fold", "feature"), found.confirmed, "whether the fold voted for the feature"),
        "term_votes": variable("term", term_votes, "folds that confirmed the term", label="Votes"),
        "lasso_penalty": variable("fold", found.penalty, "the lasso's lambda.1se"),
        "lasso_coef": variable(by_term, found.coef, "the lasso's coefficient, in the term's own units"),
        "converged": variable((), found.converged.all(), "whether every lasso fit converged"),
        "decision": variable(by_term, found.decision, f"what the lasso and Boruta made of the term: {codes}"),
        "hit_rate": variable(by_term, found.hit_rate, "Boruta's hits per round played"),
    }


def final_model_variables(
    subjects: Problem, logged: bool, y: Floats, held_out: Bools, residual: Floats, shap: Floats
) -> Variables:
    """The final model's errors out of fold, and its SHAP values (subject, feature). `held_out` is (fold, subject)."""
    by_subject, name, importance = ("subject", "feature"), subjects.outcome.name, np.abs(shap).mean(axis=0)
    scale = ("log " if logged else "") + name + (", adjusted" if subjects.covariates else "")
    levels = json.dumps(dict(subjects.features.levels), ensure_ascii=False)
    rmse = mean_rmse([residual[held] for held in held_out])
    baseline = mean_rmse([y[held] - y[~held].mean() for held in held_out])
    return {
        "rmse": variable(
            (), rmse, "the final model's root mean squared error out of fold", label="RMSE", scale=scale, outcome=name
        ),
        "rmse_baseline": variable((), baseline, "the same for predicting the training mean", label="Baseline RMSE"),
        "shap": variable(by_subject, shap, "SHAP value in the final model"),
        "shap_importance": variable("feature", importance, "mean absolute SHAP value", label="SHAP importance"),
        "residual": variable("subject", residual, "observed less predicted, out of fold"),
        "feature_value": variable(
            by_subject, subjects.feature_matrix, "the feature's value, or its level's number from 0", levels=levels
        ),
    }


def trend_variables(subjects: Problem, residual: Floats, outside: Bools, level: float) -> Variables:
    """Tests of the residuals against each feature that is `outside` the model, flagged at this adjusted level."""
    p = np.full(len(outside), np.nan)
    for index in np.flatnonzero(outside & ~subjects.features.constant()).tolist():
        feature = subjects.features[index]
        p[index] = trend_p(residual, feature.values, feature.levels is not None)
    adjusted, meaning = holm(p), "p-value of the residuals' trend with a candidate outside the model"
    return {
        "trend_p": variable("feature", p, meaning, role="p", label="p for trend"),
        "trend_p_adjusted": variable(
            "feature", adjusted, "trend_p, adjusted by Holm's method", role="p", label="Adjusted p for trend"
        ),
        "trend": variable("feature", adjusted <= level, "whether the residuals' trend is flagged", label="Flagged"),
    }
