"""What the search and the final model found, as labelled variables."""

import json
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.regression import Regression
from mixfw.numerics.wald import Estimate
from mixfw.plugin import Column, Problem, Variables, estimate, evidence, variable
from mixfw_mlcov.model.boruta import Decision
from mixfw_mlcov.model.effects import centred, joint_effects
from mixfw_mlcov.model.final import FinalTrees, holm, mean_rmse, trend_p
from mixfw_mlcov.model.search import CovariateSearch, ScreeningData

INT64_DIGITS = 18
EXPONENT, PER_UNIT, OF_LEVEL = "exponent", "log ratio per unit", "log ratio of levels"


def written_values(column: Column) -> NDArray[Any]:
    """Each row's level or number, as integers where all are written as such. They name subjects and folds."""
    if column.levels is None:
        return column.values if (column.values % 1).any() else column.values.astype(np.int64)
    whole = all(text.isdecimal() and len(text) <= INT64_DIGITS and str(int(text)) == text for text in column.levels)
    return np.array(column.levels).astype(np.int64 if whole else str)[column.values.astype(int)]


def result_dataset(subjects: Problem, variables: Variables) -> xr.Dataset:
    """The variables with the names of the features, terms and subjects along their axes."""
    terms = np.array([term for feature in subjects.features for term in feature.terms], dtype=str)
    ids = subjects.rows if subjects.cluster is None else written_values(subjects.cluster)
    return xr.Dataset(variables, {"feature": subjects.feature_names, "term": terms, "subject": ids})


def vote_variables(data: ScreeningData, found: CovariateSearch) -> Variables:
    """The score, which is the share of the folds' votes, and what the lasso and Boruta did in each fold."""
    by_term, term_votes = ("fold", "term"), (found.decision == Decision.CONFIRMED).sum(axis=0)
    has_one_term = data.by_feature(np.ones(len(data.owner))) == 1
    varies = data.by_feature(np.ptp(data.lasso_terms, axis=0)) > 0
    codes = ", ".join(f"{code} {code.name.lower()}" for code in Decision)
    return evidence(found.confirmed.mean(axis=0), np.sign(data.by_feature(found.coef.mean(axis=0))) * has_one_term) | {
        "n_obs": variable((), len(data.y), "subjects"),
        "candidate": variable(
            "feature", data.candidate, "whether the feature was offered for this outcome", label="Candidate"
        ),
        "tested": variable(
            "feature",
            data.candidate & varies,
            "whether it is a candidate that varies, and so may be selected",
            label="Tested",
        ),
        "confirmed": variable(("fold", "feature"), found.confirmed, "whether the fold voted for the feature"),
        "term_votes": variable("term", term_votes, "folds that confirmed the term", label="Votes"),
        "lasso_penalty": variable("fold", found.penalty, "the lasso's lambda.1se"),
        "lasso_coef": variable(by_term, found.coef, "the lasso's coefficient, in the term's own units"),
        "converged": variable((), found.converged.all(), "whether every lasso fit converged"),
        "decision": variable(by_term, found.decision, f"what the lasso and Boruta made of the term: {codes}"),
        "hit_rate": variable(by_term, found.hit_rate, "Boruta's hits per round played"),
    }


def subject_variables(subjects: Problem, y: Floats) -> Variables:
    """The data, so that the figures need no file."""
    levels = json.dumps(dict(subjects.features.levels), ensure_ascii=False)
    meaning = "the feature's value, or its level's number from 0"
    return {
        "outcome_value": variable("subject", y, "the outcome, after any logarithm and forced covariates"),
        "feature_value": variable(("subject", "feature"), subjects.feature_matrix, meaning, levels=levels),
    }


def shrinkage_variables(shrinkage: float, omega: float) -> Variables:
    """The shrinkage, with the variance that it was taken against."""
    return {
        "shrinkage": variable((), shrinkage, "1 - sd(eta) / sqrt(omega), over the subjects", label="Shrinkage"),
        "omega": variable((), omega, "the variance of the random effect in the population", label="Omega"),
    }


def final_model_variables(subjects: Problem, logged: bool, final: FinalTrees, held_out: Bools) -> Variables:
    """The final model's errors out of fold, and its SHAP values. `held_out` is (fold, subject)."""
    y, shap, name = final.data.y, final.shap_values(), subjects.outcome.name
    scale = ("log " if logged else "") + name + (", adjusted" if subjects.covariates else "")
    rmse = mean_rmse([final.residual[held] for held in held_out])
    baseline = mean_rmse([y[held] - y[~held].mean() for held in held_out])
    in_model = (final.data.by_feature(final.used) > 0) & (final.trees > 0)
    return {
        "in_model": variable("feature", in_model, "whether the feature is in the final model", label="In model"),
        "trees": variable((), final.trees, "the final model's trees", label="Trees", pool="mean"),
        "rmse": variable(
            (), rmse, "the final model's root mean squared error out of fold", label="RMSE", scale=scale, outcome=name
        ),
        "rmse_baseline": variable((), baseline, "the same for predicting the training mean", label="Baseline RMSE"),
        "shap": variable(("subject", "feature"), shap, "SHAP value in the final model"),
        "shap_importance": variable(
            "feature", np.abs(shap).mean(axis=0), "mean absolute SHAP value", label="SHAP importance"
        ),
        "residual": variable("subject", final.residual, "observed less predicted, out of fold"),
    }


def effect_variables(regression: Regression, subjects: Problem, owner: Ints, signal: Ints) -> Variables:
    """The discoveries' effects, by feature and by term. `regression` is that on the forced covariates."""
    forms = [_form(feature, subjects) for feature in subjects.features]
    medians = np.where(np.equal(forms, OF_LEVEL), np.nan, np.median(subjects.feature_matrix, axis=0))
    terms = [
        feature.design if form == OF_LEVEL else centred(feature.design, form == EXPONENT, median)
        for feature, form, median in zip(subjects.features, forms, medians, strict=True)
    ]
    by_term, curvature_p, stands_in = joint_effects(regression, np.hstack(terms), owner, signal)

    def of_first_term(values: Floats | float) -> Floats:
        by_feature = np.full(len(signal), np.nan)
        features, first = np.unique(owner, return_index=True)
        by_feature[features] = np.broadcast_to(values, len(owner))[first]
        return by_feature

    by_feature = Estimate(*map(of_first_term, (by_term.value, by_term.se, by_term.df)))
    meaning = "effect on the log parameter given the other discoveries, in the form `effect_form`"
    curvature = "p-value that the effect bends away from its form"
    return {
        **estimate("effect", "feature", by_feature, f"{meaning}; of a factor, its second level's", label="Effect"),
        **estimate("term_effect", "term", by_term, meaning, label="Effect"),
        "adjusted_for": variable("feature", stands_in, "whether the other effects are given it", label="Adjusted for"),
        "effect_form": variable("feature", forms, "what the feature's effect is", label="Form"),
        "reference": variable("feature", medians, "the median, at which an amount is centred", label="Median"),
        "curvature_p": variable("feature", of_first_term(curvature_p), curvature, role="p", label="p for a bend"),
    }


def _form(feature: Column, subjects: Problem) -> str:
    """An amount that `data.transform` changed, as by a logarithm, is taken as it stands."""
    if feature.levels is not None:
        return OF_LEVEL
    is_transformed = set(subjects.transformed.get(feature.name, ())) - {"lod"}
    return EXPONENT if feature.values.min() > 0 and not is_transformed else PER_UNIT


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
