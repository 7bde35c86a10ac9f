"""The default rule, and all that follows from what it selects."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mixfw
from mixfw.base.errors import AnalysisWarning
from mixfw.plugin import Block, Column, Problem
from mixfw.report.images import figure_data
from mixfw_mlcov import Mlcov
from mixfw_mlcov.model.effects import joint_effects


def names(result, flag):
    return result["feature"].values[result[flag].values > 0].tolist()


def findings(result):
    return " ".join(Mlcov().findings(result))


def noise(sd, seed=0):
    return np.random.default_rng(seed).normal(0, sd, 90)


def test_a_u_and_a_threshold_are_found_and_modelled(run, population):
    shapes = 0.3 * ((population["AGE"] - 50) / 17) ** 2 + 0.5 * (population["WT"] > 75)
    result = run(population.assign(CL=np.exp(shapes + noise(0.15))))
    assert names(result, "selected") == names(result, "in_model") == ["WT", "AGE"]
    assert result["rmse"] < 0.6 * result["rmse_baseline"]
    assert "AGE, which bends" in findings(result)


def test_a_proxy_is_named_with_its_partner(run, population):
    frame = population.assign(LBM=0.7 * population["WT"] + noise(0.2))
    result = run(frame, {"features": ["WT", "LBM", "STAGE", "AGE"]})
    assert names(result, "selected") == ["STAGE"]
    assert names(result, "in_model") == ["WT", "LBM", "STAGE"]
    assert "At least one of WT, LBM matters" in findings(result)
    assert "outside that set are adjusted for" in findings(result)
    alone = smf.ols("np.log(CL) ~ np.log(LBM) + STAGE", frame).fit()
    assert result["effect"].sel(feature="LBM") == pytest.approx(alone.params["np.log(LBM)"])


def test_a_feature_that_is_not_offered_is_neither_selected_nor_adjusted_for(run, population):
    frame = population.assign(LBM=0.7 * population["WT"] + noise(0.2))
    result = run(frame, {"features": ["WT", "LBM", "STAGE"]}, candidates={"CL": ["WT"]})
    assert names(result, "selected") == names(result, "signal") == ["WT"]


def test_effects_are_statsmodels_and_the_forest_shows_them(run, population):
    frame = population.assign(Z=(population["WT"] - 70) / 12)
    for feature, term in {"Z": "Z", "WT": "np.log(WT)"}.items():
        result = run(frame, {"features": [feature, "STAGE", "SEX"], "covariates": ["AGE"]})
        fit = smf.ols(f"np.log(CL) ~ {term} + STAGE + AGE", frame).fit(cov_type="HC3")
        terms = [term, "STAGE[T.II]", "STAGE[T.III]"]
        np.testing.assert_allclose(result["term_effect"], [*fit.params[terms], np.nan])
        np.testing.assert_allclose(result["effect_se"], [*fit.bse[terms[:2]], np.nan])
    points = figure_data(next(iter(Mlcov().plots(result))).figure).query("mark == 'point'")
    heavy = np.percentile(frame["WT"], 95, method="nearest") / frame["WT"].median()
    expected = [heavy ** fit.params[term], *np.exp(fit.params[terms[1:]])]
    assert all(np.isclose(points["x"], ratio).any() for ratio in expected)


def test_imputations_pool_the_effects_of_one_selection(run, population):
    tables = [population.assign(imp=seed, WT=population["WT"] + noise(3, seed)) for seed in (1, 2, 3)]
    result = run(pd.concat(tables), {"imputations": "imp"}).sel(feature="WT")
    fits = [smf.ols("np.log(CL) ~ np.log(WT) + STAGE", table).fit(cov_type="HC3") for table in tables]
    slopes, errors = np.array([(fit.params["np.log(WT)"], fit.bse["np.log(WT)"]) for fit in fits]).T
    assert result["effect"] == pytest.approx(slopes.mean())
    assert result["effect_se"] ** 2 == pytest.approx(np.mean(errors**2) + 4 / 3 * slopes.var(ddof=1))


def test_a_final_model_never_predicts_worse_than_the_mean(run):
    overfitted = {"select": {"use": "fixed", "threshold": 0}, "final_model": {"trees": 30, "learning_rate": 1}}
    pruned, published = (run(data={"outcome": "KA"}, defaults=own, **overfitted) for own in ("calibrated", "published"))
    assert pruned["rmse"] <= pruned["rmse_baseline"] < published["rmse"]
    assert pruned["trees"] < published["trees"] == 30
    assert "do not use it" in findings(published)


def test_another_selection_drops_the_final_model_of_the_first(run):
    result = run().to_dataset()
    assert mixfw.select(result, "votes")["rmse"] == result["rmse"]
    with pytest.warns(AnalysisWarning, match="selection changed"):
        other = mixfw.select(result, "fixed", threshold=0)
    assert "confirmed" in other
    assert not {"rmse", "effect", "in_model", "trend"} & set(other)


def test_shrinkage_counts_each_subject_once(run, population):
    records, omega = pd.concat([population, population[:20]]), 4 * population["ETA"].var()
    result = run(records, {"cluster": "ID"}, omega=omega)
    assert result["shrinkage"] == pytest.approx(0.5)
    assert "50%, which is too high" in findings(result)
    assert "shrinkage of CL is 50%" in json.loads(result.attrs["warnings"])[0]
    with pytest.raises(mixfw.InputError, match="'V', which is no outcome"):
        run(omega={"V": 0.1})


def test_occasions_are_refused_until_the_subject_is_stated(run, population):
    occasions = [population.assign(ID=population["ID"].astype(str) + f"#{n}", CL=population["CL"] * n) for n in (1, 4)]
    frame = pd.concat(occasions).sort_values("WT")
    for data in ({"cluster": "ID"}, {"id": "ID"}, {}):
        with pytest.raises(mixfw.InputError, match="occasions"):
            run(frame, data)
    result = run(frame, {"derive": {"subject": 'before(ID, "#")'}, "cluster": "subject"}, varying="mean")
    np.testing.assert_allclose(np.exp(result["outcome_value"]), 2 * population.sort_values("WT")["CL"])


def test_a_set_stands_as_one_member_beside_the_other_effects(population):
    frame = population.assign(HT=1.7 + noise(0.05)).eval("BMI = WT / HT**2").round({"BMI": 1})
    frame = frame.assign(CL=frame["WT"] * frame["HT"] ** 2 * np.exp(noise(0.05, 1)))
    terms = np.log(frame[["WT", "BMI", "HT"]].to_numpy())
    problem = Problem("gaussian", Column("CL", np.log(frame["CL"].to_numpy())), Block([], terms.T[:0]), (), frame.index)
    found = joint_effects(problem.regression(), terms, np.arange(3), np.array([1, 1, 2]))
    fits = [smf.ols(f"np.log(CL) ~ np.log({member}) + np.log(HT)", frame).fit() for member in ("WT", "BMI")]
    best = min(fits, key=lambda fit: fit.ssr)
    assert found.stands_in.tolist() == [*(fit is best for fit in fits), True]
    assert (found.estimate.value[2], found.estimate.se[2]) == pytest.approx((best.params.iloc[2], best.bse.iloc[2]))


def test_validate_predicts_from_what_each_rule_selects(population):
    quick = {"use": "mlcov", "folds": 2, "final_model": {"trees": 20, "learning_rate": 0.3}}
    methods = [quick, quick | {"name": "nothing", "select": {"use": "votes", "min_votes": 3}}]
    data = {"outcome": "CL", "features": ["WT", "STAGE"]}
    errors = mixfw.run({"data": data, "methods": methods, "validate": {"folds": 2}}, population, jobs=1)
    errors = errors["comparison"]["cv_error"]
    assert errors.sel(model="mlcov") < 0.7 * errors.sel(model="nothing")
