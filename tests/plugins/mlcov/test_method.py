import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import mixfw
from mixfw.plugin import Block, Column, Context, Problem
from mixfw_mlcov.method import Mlcov


@pytest.fixture(scope="module")
def fitted(run):
    return run()


def chosen(result, name="selected"):
    return result["feature"].values[result[name].values].tolist()


def warnings_of(result):
    return " ".join(json.loads(result.attrs["warnings"]))


def problem_of(frame, outcome="CL", covariates=()):
    levels, codes = np.unique(frame["STAGE"], return_inverse=True)
    numbers = {name: Column(name, frame[name].to_numpy(copy=True)) for name in ("WT", "AGE", outcome)}
    features = [Column("STAGE", 1.0 * codes, tuple(levels))] + [
        numbers[n] for n in ("WT", "AGE") if n not in covariates
    ]
    forced = tuple(numbers[name] for name in covariates)
    return Problem("gaussian", numbers[outcome], Block.of(features), forced, np.arange(len(frame)))


def test_a_factor_is_chosen_whole_and_its_level_is_named(fitted):
    assert chosen(fitted) == chosen(fitted, "in_model") == ["WT", "STAGE"]
    assert fitted["term_votes"].sel(term=["STAGE[II]", "STAGE[III]"]).values.tolist() == [2, 0]
    assert fitted["sign"].values[:2].tolist() == [1, 0]
    assert (fitted["hit_rate"].isnull() == (fitted["decision"] == 0)).all()
    assert (fitted["shap"].sel(feature=["AGE", "SEX"]) == 0).all()
    assert all("long_name" in array.attrs for array in fitted.data_vars.values())


def test_shap_values_are_the_true_contributions(fitted, population):
    shap = fitted["shap"].to_pandas()
    assert np.polyfit(population["WT"], shap["WT"], 1)[0] == pytest.approx(0.025, rel=0.15)
    assert np.polyfit(population["STAGE"] == "II", shap["STAGE"], 1)[0] == pytest.approx(0.6, rel=0.15)


def test_residuals_are_observed_less_predicted_and_names_are_exact(fitted, population):
    assert np.corrcoef(fitted["residual"], population["ETA"])[0, 1] > 0
    assert fitted["trend_p"].notnull().values.tolist() == [False, False, True, True]
    assert fitted["trend_p"].sel(feature="AGE") == pytest.approx(
        stats.pearsonr(population["AGE"], fitted["residual"])[1]
    )


def test_too_few_rounds_leave_terms_tentative_and_the_residuals_flag_them(run):
    result = run(defaults="published", max_rounds=3)
    assert chosen(result) == []
    assert (result["decision"].sel(term="WT") == 2).all()
    assert chosen(result, "trend") == ["WT", "STAGE"]
    assert result["rmse"] == result["rmse_baseline"]
    assert "Raise `max_rounds`" in warnings_of(result)
    assert "undecided" in " ".join(Mlcov().findings(result))


def test_repeated_rows_count_once_in_order_of_appearance(run, fitted, population):
    result = run(pd.concat([population] * 3), {"cluster": "ID"})
    assert result["n_obs"] == 90
    assert result["subject"].values.tolist() == population["ID"].tolist()
    xr.testing.assert_equal(result.to_dataset().drop_vars("subject"), fitted.to_dataset().drop_vars("subject"))


def test_varying_first_takes_the_first_complete_row(run, population):
    first = population.assign(AGE=population["AGE"].mask(population.index == 0))
    frame = pd.concat([first, population.assign(AGE=99.0)])
    result = run(frame, {"cluster": "ID", "outcome": "KA"}, varying="first")
    assert result["feature_value"].sel(feature="AGE", subject=population["ID"][:2].values).values.tolist() == [
        99,
        population["AGE"][1],
    ]
    assert "first complete row stands for AGE" in warnings_of(result)


def test_outcomes_share_their_folds_and_are_logged_as_listed(run):
    result = run(data={"outcome": ["CL", "ETA"]}, log_outcome=["CL"], candidates={"CL": [], "ETA": "S?X"})
    np.testing.assert_allclose(*result["residual"], atol=1e-12)
    assert result["candidate"].sum("feature").values.tolist() == [0, 1]


def test_a_column_of_folds_labels_them_and_sets_the_threshold(run, population):
    result = run(
        population.assign(SITE=["x", "y", "z"] * 30), {"features": "WT"}, "published", folds="SITE", min_votes=3
    )
    assert result["fold"].values.tolist() == ["x", "y", "z"]
    assert result["threshold"] == 1
    assert mixfw.select(result.to_dataset(), "votes")["threshold"] == 2 / 3


def test_doubtful_candidates_are_warned_of(run, population):
    frame = population.assign(
        DOSE=0.1, ARM="a", RACE=[1, 2, 3] * 30, RARE=["x"] * 87 + ["y"] * 3, POUNDS=2.2 * population["WT"]
    )
    data = {"outcome": "KA", "features": ["DOSE", "ARM", "RACE", "RARE", "AGE", "POUNDS"], "covariates": ["WT"]}
    result = run(frame, data)
    for words in (
        "DOSE is constant",
        "ARM is constant",
        "values 1, 2, 3",
        "y (3) of RARE",
        "POUNDS f",
    ):
        assert words in warnings_of(result)
    assert result["trend_p"].sel(feature=["DOSE", "ARM"]).isnull().all()
    assert not result["lasso_coef"].sel(term=["DOSE", "POUNDS"]).any()


@pytest.mark.parametrize("covariates", [(), ("WT",)])
def test_held_out_rows_are_predicted_in_the_outcomes_units(population, covariates):
    problem = problem_of(population, covariates=covariates)
    training, held = problem.take(np.arange(70)), problem.take(np.arange(70, 90))
    predicted = Mlcov(folds=2).predict_selected(np.ones(len(training.features), dtype=int), training, held, Context(0))
    assert np.mean((predicted - held.outcome.values) ** 2) < 0.3 * held.outcome.values.var()


def test_rough_scores_rank_the_true_features_first(population):
    stage, weight, age = Mlcov().rough_scores(problem_of(population), Context(0))
    assert min(stage, weight) > 20 * age > 0
    assert Mlcov(candidates={"CL": ["WT"]}).rough_scores(problem_of(population), Context(0))[[0, 2]].tolist() == [0, 0]


def test_figures_and_words_come_from_the_results(fitted, population):
    method = Mlcov(plot_trends=["AGE", "STAGE"])
    plots = {plot.name: plot for plot in method.plots(fitted)}
    assert {name: plot.row_level for name, plot in plots.items()} == {
        "forest": False,
        "covariates": True,
        "decisions": False,
        "shap": True,
        "rmse": False,
        "trends": True,
    }
    assert [label.get_text() for label in plots["trends"].figure.axes[1].get_xticklabels()] == ["I", "II", "III"]
    (table,) = method.plots_across_outcomes({"CL": fitted, "V": fitted.isel(feature=[0, 2])})
    assert [text.get_text() for text in table.figure.axes[0].texts] == ["2", "2", "2", "0", "0", "0"]
    assert "optimistic" in " ".join(method.findings(fitted))
    assert "5 random folds" in method.methods_text(problem_of(population))


def test_features_that_were_not_offered_are_not_shown_as_dropped(run, population):
    method = Mlcov(candidates={"CL": ["WT", "AGE"]})
    result = run(candidates={"CL": ["WT", "AGE"]})
    decisions = next(plot for plot in method.plots(result) if plot.name == "decisions").figure.axes[0]
    assert [label.get_text() for label in decisions.get_yticklabels()] == ["WT", "AGE"]
    assert "not screened: STAGE, SEX" in " ".join(method.findings(result))
    assert "limited to WT, AGE" in method.methods_text(problem_of(population))


def test_trends_are_flagged_with_imputations_too(run, population):
    stack = pd.concat([population.assign(imp=1), population.assign(imp=2)])
    result = run(stack, {"imputations": "imp"}, "published", max_rounds=3)
    assert "still have a trend with" in " ".join(Mlcov().findings(result))
