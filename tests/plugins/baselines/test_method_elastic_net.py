from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import linear_model

import mixfw
from mixfw.plugin import Block, Column, Context, Problem
from mixfw_baselines.method import ElasticNet
from mixfw_baselines.model.paths import SLACK
from mixfw_baselines.model.tuning import CLOSE_CALL
from mixfw_baselines.plots import path_plot

OUTCOMES = {
    "gaussian": {"outcome": "y_linear"},
    "binomial": {"outcome": "case"},
    "poisson": {"outcome": "visits", "family": "poisson"},
    "survival": {"outcome": {"time": "days", "event": "died"}},
}
# R glmnet 4.1-6: cv.glmnet(alpha = 0.5, weights, offset, foldid, penalty.factor = c(0, 0, 1, 1, 1, 1, 1),
# thresh = 1e-16), with its lambdas times 7 / 5, since it rescales the factors.
# The largest, minimising and one-se penalties; coef at the second; cvm and then cvsd at steps 1, 20 and 40.
GLMNET = {
    "gaussian": (
        [0.95829401, 0.28592113, 0.87316181],
        [0.040947831, 0.027417023, 0.53255918, 0.28427752, 0, 0, 0, 0],
        [2.0462997, 1.9175881, 1.9516719, 0.10506565, 0.15677733, 0.19482704],
    ),
    "binomial": (
        [0.098528399, 0.074533121, 0.098528399],
        [-3.5087756, 0.045020312, 0.085393587, 0.043874477, 0, 0, 0, 0],
        [1.3080361, 1.3142307, 1.3246193, 0.064657835, 0.058897832, 0.058962795],
    ),
    "poisson": (
        [0.85411116, 0.13287204, 0.85411116],
        [-1.4012718, 0.012205153, 0.033756027, 0.13700106, 0.033348232, 0, 0, 0],
        [1.2195542, 1.1470025, 1.1591671, 0.11050862, 0.096396681, 0.089607579],
    ),
    "survival": (
        [0.36282346, 0.17237054, 0.36282346],
        [0.033031653, 0.12878722, 0.092916509, 0, 0, 0.0059055195, 0],
        [],
    ),
}


@pytest.fixture
def fit(study):
    def fitted(change=(), **options):
        frame = study.assign(fold=study["household"] % 5, days=study["months"] + np.arange(480) / 1000)
        defaults = {"outcome": "y_linear", "features": "x1:x5", "covariates": ["age", "sex"], "jobs": 1}
        return mixfw.fit("elastic_net", frame.assign(**dict(change)), **defaults | options)

    return fitted


def simulated(family, rows, features):
    """The first two features act, with opposite signs."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(features, rows)), rng.normal(size=rows)
    latent = 1.5 * (x[0] - x[1]) + z + rng.normal(size=rows)
    outcome = Column("y", 1.0 * (latent > 0) if family == "binomial" else latent)
    return Problem(family, outcome, Block([f"x{j}" for j in range(features)], x), (Column("z", z),), np.arange(rows))


@pytest.mark.parametrize("family", OUTCOMES)
def test_the_cross_validated_fit_is_that_of_glmnet(fit, family):
    options = {"weights": "weight", "offset": "log_years", "folds": "fold", **OUTCOMES[family]}
    result, (penalties, coef, curve) = fit(**options), GLMNET[family]
    found = [result["path_penalty"][0], result["penalty"], fit(penalty="one_se", **options)["penalty"]]
    assert_allclose(found, penalties, rtol=1e-6)
    assert_allclose([*result["coef"], *result["effect"]], coef, atol=1e-6)
    if curve:
        shown = result.sel(step=[1, 20, 40])
        assert_allclose([*shown["path_deviance"], *shown["path_deviance_mcse"]], curve, atol=1e-6)
    assert (result["selected"] == (np.array(coef[-5:]) != 0)).all()
    size = np.abs(result["effect"] * result["spread"])
    assert_allclose(result["score"], size / size.sum())


def test_a_wide_lasso_is_that_of_scikit_learn():
    problem = replace(simulated("gaussian", 40, 700), covariates=())
    result, x = ElasticNet(mixing=1, penalty=0.1).fit(problem, Context(0)), problem.feature_matrix
    theirs = linear_model.Lasso(0.1, tol=1e-12, max_iter=10**5).fit(x / x.std(axis=0), problem.outcome.values)
    assert_allclose(result["effect"] * result["spread"], theirs.coef_, atol=1e-4)  # both stop on a step's size


def test_the_solver_for_wide_tables_gives_the_same_least_squares_path(fit, monkeypatch):
    options = {"weights": "weight", "offset": "log_years", "folds": 3}
    narrow = fit(**options)
    monkeypatch.setattr("mixfw_baselines.model.paths.TERMS_AT_A_TIME", 2)
    wide = fit(**options)
    for name in ("path_penalty", "path_effect", "path_deviance"):
        assert_allclose(wide[name][:40], narrow[name][:40], atol=1e-5)
    assert_allclose(wide["coef"], narrow["coef"], atol=1e-5)


def test_a_wide_logistic_fit_meets_the_conditions_for_a_minimum():
    problem = simulated("binomial", 60, 1200)
    result, x = ElasticNet(mixing=0.3, penalty=0.05).fit(problem, Context(0)), problem.feature_matrix
    chance = special.expit(problem.design @ result["coef"].values + x @ result["effect"].values)
    residual, coef = (problem.outcome.values - chance) / 60, result["effect"].values * x.std(axis=0)
    pull, kept = residual @ x / x.std(axis=0), coef != 0
    assert kept.sum() > 60
    assert_allclose(residual @ problem.design, 0, atol=1e-7)
    assert_allclose(pull[kept], 0.05 * (0.3 * np.sign(coef) + 0.7 * coef)[kept], atol=1e-5)
    assert np.abs(pull[~kept]).max() <= 0.05 * 0.3 + 1e-6
    assert "path_effect" not in result


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_true_features_lead_among_more_features_than_rows(family):
    problem, method = simulated(family, 100, 150), ElasticNet(folds=4)
    result = method.fit(problem, Context(0))
    assert result["converged"]
    assert result["sign"][:2].values.tolist() == [1, -1]
    for scores in (result["score"].values, rough := method.rough_scores(problem, Context(0))):
        assert set(np.argsort(-scores)[:2]) == {0, 1}
    assert len(set(rough)) == 150


def test_units_change_nothing_and_features_that_add_nothing_get_0(fit, study):
    change = {"x1": study["x1"] * 1e4 + 1e6, "flat": 0.1, "older": study["age"] * 12}
    result = fit(change, outcome="case", features=["x1:x5", "flat", "older"], folds=3)
    assert_allclose(result["score"], [*fit(outcome="case", folds=3)["score"], 0, 0], atol=1e-6)


def test_a_penalty_that_keeps_nothing_selects_nothing(fit):
    result = fit(penalty=100)
    assert not any(result[name].any() for name in ("sign", "score", "selected"))


def test_folds_keep_clusters_whole_and_share_out_the_events():
    problem = replace(simulated("binomial", 200, 2), outcome=Column("y", 1.0 * (np.arange(200) % 40 == 0)))
    problem = replace(problem, cluster=Column("home", np.arange(200.0) // 4))
    folds = pd.Series(ElasticNet(folds=5)._folds(problem, np.random.default_rng(0)))
    assert (folds.groupby(problem.cluster.values).nunique() == 1).all()
    assert folds.value_counts().tolist() == [40] * 5
    assert sorted(folds[problem.outcome.values == 1]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("family", "event"), [("binomial", "case"), ("poisson", "visits"), ("survival", "died")])
def test_a_level_that_only_a_fold_separates_does_not_tilt_the_deviance(fit, study, family, event):
    rare = study.index.isin([*study.query(f"{event} == 0").index[:6], study.query(f"{event} == 1").index[0]])
    options = {"change": {"rare": 1 * rare, "fold": study.index % 3}, "folds": "fold", **OUTCOMES[family]}
    result = fit(covariates=["age", "sex", "rare"], **options)
    assert result["converged"]
    with_level, without = (each["path_deviance"][:50] - each["path_deviance"][0] for each in (result, fit(**options)))
    assert_allclose(with_level, without, atol=0.01)  # the level's own effect; a drifting coefficient would add 0.1


def test_covariates_that_separate_the_outcome_fail_an_unpenalized_fit(fit, study):
    with pytest.raises(mixfw.FitError, match="rare diverge"):
        fit({"rare": study["case"] * (study["age"] > 55)}, outcome="case", covariates="rare", sparse="unpenalized")


def test_held_out_rows_get_the_mean_under_the_training_fit():
    whole = simulated("binomial", 150, 4)
    whole = replace(whole, offset=Column("o", np.linspace(-1, 1, 150)))
    training, new, method = whole.take(np.arange(100)), whole.take(np.arange(100, 150)), ElasticNet(folds=3)
    result = method.fit(training, Context(0))
    eta = new.design @ result["coef"].values + new.feature_matrix @ result["effect"].values + new.offset.values
    assert_allclose(method.predict_held_out(training, new, Context(0)), special.expit(eta))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"folds": 2}, "a whole number of folds, 3 or more"),
        ({}, {"folds": "sex"}, "only 2 folds"),
        ({}, {"folds": "fold", "cluster": "site"}, "parts the rows of a cluster"),
        ({}, {"cluster": "fold"}, "10 folds need as many clusters, and there are 5"),
        ({"case": lambda frame: 1 * (frame.index == 0)}, {"outcome": "case"}, "all in one of the rows"),
        ({"case": lambda frame: 1 * (frame["fold"] > 0)}, {"outcome": "case", "folds": "fold"}, "one of the folds"),
        ({}, {"penalty": 0.1, "folds": 5}, "needs no folds"),
        ({}, {"penalty": 0.1, "cluster": "household"}, "clusters only shape the folds"),
        ({}, {"mixing": 0}, "greater than or equal to 0.01"),
    ],
)
def test_refusals(fit, change, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        fit(change, **options)


@pytest.mark.parametrize("family", ["binomial", "poisson", "survival"])
def test_old_information_gives_the_path_of_exact_newton_steps(family, monkeypatch):
    """Half of the features are carried by a few rows, whose curvature changes much along the path."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1)) + rng.normal(size=(300, 50))
    x[:, 25:] = x[:, 25:] > 3
    eta, frame = x[:, :25] @ rng.normal(0, 0.15, 25), pd.DataFrame(x).add_prefix("x")
    frame = frame.assign(case=1 * (rng.logistic(size=300) < eta), visits=rng.poisson(np.exp(eta)))
    frame = frame.assign(days=rng.exponential(np.exp(-eta)), died=rng.binomial(1, 0.7, 300))
    options = {"features": "x*", "folds": 3, "jobs": 1, **OUTCOMES[family]}
    quick = mixfw.fit("elastic_net", frame, **options)
    monkeypatch.setattr("mixfw_baselines.model.paths.MOST_REUSES", 0)
    exact = mixfw.fit("elastic_net", frame, **options)
    assert quick["converged"]
    assert quick["path_size"].max() > 40
    assert quick["penalty"] == exact["penalty"]
    assert (quick["selected"] == exact["selected"]).all()
    assert_allclose(quick["effect"], exact["effect"], atol=1e-5)
    least = int(exact["path_deviance"].argmin("step"))
    assert_allclose(quick["path_deviance"][: least + 2], exact["path_deviance"][: least + 2], rtol=CLOSE_CALL / 2)
    # Where the fits overfit, the deviance is only drawn, and the manual promises three digits.
    assert_allclose(quick["path_deviance"], exact["path_deviance"], rtol=5e-4)


def test_folds_skip_the_overfitted_end_of_the_path_and_choose_as_if_they_had_not(monkeypatch):
    problem, net = simulated("binomial", 1500, 150), ElasticNet(mixing=1, folds=3)
    short = net.fit(problem, Context(0))
    monkeypatch.setattr("mixfw_baselines.model.tuning.HOPELESS_AIC", np.inf)
    whole = net.fit(problem, Context(0))
    assert short["path_deviance"].count() < whole["path_deviance"].count() == whole["path_penalty"].count()
    assert short[["penalty", "effect", "path_effect"]].equals(whole[["penalty", "effect", "path_effect"]])
    assert ["ends early" in path_plot(own).caption for own in (short, whole)] == [True, False]


def test_folds_follow_the_whole_path_where_the_criterion_misleads(monkeypatch):
    """Near a ridge, each kept feature costs far less than the AIC charges, and many weak ones predict well together."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 200))
    frame = pd.DataFrame(x).add_prefix("x").assign(case=1 * (rng.logistic(size=1000) < 0.04 * x.sum(axis=1)))
    options = {"outcome": "case", "features": "x*", "mixing": 0.01, "folds": 3, "jobs": 1}
    checked = mixfw.fit("elastic_net", frame, **options)
    assert checked["path_deviance"].count() == checked["path_penalty"].count()
    monkeypatch.setattr("mixfw_baselines.model.tuning.CLEAR_RISE", -1)
    assert mixfw.fit("elastic_net", frame, **options)["penalty"] > checked["penalty"]


def test_a_close_call_between_penalties_is_settled_by_precise_fits(monkeypatch):
    problem, net = simulated("binomial", 200, 50), ElasticNet(folds=3)
    monkeypatch.setattr("mixfw_baselines.model.tuning.CLOSE_CALL", 10)
    settled = net.fit(problem, Context(0))
    monkeypatch.setattr("mixfw_baselines.model.tuning.CLOSE_CALL", 0)
    rough = net.fit(problem, Context(0))
    monkeypatch.setattr("mixfw_baselines.model.tuning.SLACK_IN_FOLDS", SLACK)
    precise = net.fit(problem, Context(0))
    assert settled["path_deviance"].equals(precise["path_deviance"])
    assert not rough["path_deviance"].equals(precise["path_deviance"])
