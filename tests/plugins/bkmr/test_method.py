import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special

import mixfw
from mixfw.plugin import Context
from mixfw_bkmr import Bkmr
from mixfw_bkmr.model import inference, posterior
from mixfw_bkmr.model.inference import StoppingGoal, diagnose
from problems import problem_of

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"], "transform": "log"}


@pytest.mark.slow
def test_the_default_run_converges_to_the_known_truth(cohort):
    result = mixfw.fit("bkmr", cohort, **DATA, jobs=1)
    assert result["converged"]
    assert result["pip_mcse"].max() <= 0.01
    assert result["rhat"].max() <= 1.01
    assert min(result["ess_bulk"].min(), result["ess_tail"].min()) >= 400
    assert result["selected"].values.tolist() == [True, True, False]
    assert result["sign"].values.tolist()[:2] == [1, -1]
    true_joint = np.diff(np.percentile(np.log(cohort[["a", "b"]]), [12.5, 87.5], axis=0), axis=0) @ [1, -0.7]
    assert result["joint_lower"][-1] < true_joint.item() < result["joint_upper"][-1]
    curve = result.sel(feature="a", grid=slice(10, 40))
    assert np.polyfit(curve["grid_value"], curve["curve"], 1)[0] == pytest.approx(1, abs=0.25)


@pytest.mark.slow
def test_units_do_not_matter(cohort):
    plain = mixfw.fit("bkmr", cohort, **DATA, jobs=1, precision=0.02)
    rescaled = mixfw.fit(
        "bkmr", cohort.assign(y=cohort["y"] * 1e-6 + 5, c=cohort["c"] ** 9), **DATA, jobs=1, precision=0.02
    )
    np.testing.assert_allclose(rescaled["pip"], plain["pip"], atol=4 * 0.02 * np.sqrt(2))
    np.testing.assert_allclose(rescaled["sigma2"] * 1e12, plain["sigma2"], rtol=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning")  # ArviZ's, for draws that never vary
def test_short_chains_are_flagged_and_arviz_reads_them(write_spec, tmp_path):
    with pytest.warns(mixfw.AnalysisWarning, match="have not converged: .*effective draws"):
        tree = mixfw.run(write_spec("[{use: bkmr, draws: 40, chains: 3}]"), out=tmp_path / "out", jobs=1)
    assert not tree["bkmr/converged"]
    draws = xr.load_dataset(tmp_path / "out/results.nc", group="bkmr/posterior", engine="h5netcdf")
    assert draws["r"].sizes == {"chain": 3, "draw": 40, "feature": 3}
    assert arviz.summary(tree["bkmr/posterior"].to_dataset())["mean"]["included[a]"] > 0.5
    theirs = arviz.rhat(draws, var_names=["sigma2"])["sigma2"]
    assert float(tree["bkmr/rhat"].sel(parameter="sigma2")) == pytest.approx(float(theirs))


@pytest.mark.slow
def test_twins_are_found_as_a_set_and_the_published_rule_cuts_at_a_half(tmp_path):
    a, twin, c, d, noise = np.random.default_rng(0).normal(size=(5, 100))
    frame = pd.DataFrame({"a": a, "b": a + 0.02 * twin, "c": c, "d": d, "y": a + c + noise})
    spec = {"data": {"outcome": "y", "features": "a:d"}, "methods": [{"use": "bkmr", "precision": 0.03}]}
    result = mixfw.run(spec, frame, tmp_path, jobs=1)["bkmr"]
    assert result["signal"].values.tolist() == [2, 2, 1, 0]
    assert result["selected"].values.tolist() == [False, False, True, False]
    assert "only sets were found" in (tmp_path / "report.html").read_text("utf-8")
    assert mixfw.run(spec | {"defaults": "published"}, frame, jobs=1)["bkmr/threshold"] == 0.5


def test_one_feature_and_no_covariate(cohort):
    result = mixfw.fit("bkmr", cohort, outcome="y", features="a", intercept=False, draws=30, jobs=1)
    assert result["pip"].values.tolist() == [1]
    assert result.sizes["term"] == 0


def test_a_mean_far_from_0_without_an_intercept_gets_a_warning(cohort):
    with pytest.warns(mixfw.AnalysisWarning, match="carry the outcome's mean"):
        mixfw.fit("bkmr", cohort.assign(y=cohort["y"] + 20), **DATA, intercept=False, draws=10, warmup=10, jobs=1)


def test_too_few_rows_are_refused(cohort):
    with pytest.raises(mixfw.InputError, match="5 rows are too few"):
        mixfw.fit("bkmr", cohort.groupby("sex").head(3)[:5], **DATA, numeric="age")


@pytest.mark.slow
def test_a_binary_outcome_with_clusters_knots_groups_and_predictions(cohort, tmp_path):
    cohort["case"] = np.where(cohort["y"] > cohort["y"].median(), "yes", "no")
    cohort["home"], cohort["key"] = cohort.index // 3, [f"p{row}" for row in cohort.index]
    cohort[:6].to_csv(tmp_path / "new.csv")
    data = DATA | {"outcome": "case", "cluster": "home", "id": "key"}
    method = {
        "use": "bkmr",
        "link": "probit",
        "knots": 15,
        "groups": {"bc": "b:c"},
        "predict": tmp_path / "new.csv",
        "draws": 150,
    }
    tree = mixfw.run({"data": data, "methods": [method]}, cohort, tmp_path / "out", jobs=1)
    result = tree["bkmr"].to_dataset()
    assert result["joint"].attrs["scale"] == "probit"
    assert result["sign"].values.tolist()[:2] == [1, -1]
    assert result["group_pip"].sel(group=["bc", "a"]).min() > 0.8
    assert result["lambda_cluster"] < 2
    assert np.corrcoef(result["prediction"].sel(row=cohort["key"].values), cohort["y"])[0, 1] > 0.6
    assert np.corrcoef(result["new_prediction"], result["prediction"][:6])[0, 1] > 0.8
    np.testing.assert_allclose(result["risk_lower"], special.ndtr(result["new_prediction_lower"]))
    # A mean of Phi's slopes lies between 0 and its steepest.
    slope = (result["overall_risk"] / result["overall"]).sel(level=[25, 75])
    assert ((slope > 0.1) & (slope < 0.4)).all()
    assert "a figure failed" not in (tmp_path / "out/report.html").read_text("utf-8")
    assert len(list((tmp_path / "out/figures").glob("bkmr_*.png"))) == 9


def test_new_rows_pass_through_the_fitted_transforms(cohort, tmp_path):
    cohort[::-1][:5].to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    data = DATA | {"transform": ["log", "standardize", {"use": "scale", "columns": "age"}]}
    result = mixfw.fit("bkmr", cohort, **data, predict=tmp_path / "new.csv", draws=20, jobs=1)
    np.testing.assert_allclose(result["new_prediction"], result["prediction"][::-1][:5], atol=0.01)
    np.testing.assert_allclose(result["new_prediction_sd"], result["prediction_sd"][::-1][:5], rtol=0.02)


def test_summaries_stand_where_they_are_asked_to(cohort):
    summaries = {"levels": [10, 90], "reference": 10, "others": [5], "grid": 9, "pairs": ["c|a"]}
    result = mixfw.fit("bkmr", cohort, **DATA, force="a", forced_r=0.05, summaries=summaries, draws=20, jobs=1)
    assert result["overall"].sel(level=10) == 0
    assert result["pair"].values.tolist() == ["a|c", "c|a"]
    np.testing.assert_array_equal(result["surface"][0], result["surface"][1].T)
    assert 0 < result["surface"].isnull().mean() < 0.7
    assert (result["interaction"] == 0).all()
    assert float(result["r"].sel(feature="a")) == pytest.approx(0.05)


def test_a_rank_past_the_memory_limit_gets_a_warning_and_no_failure(cohort, monkeypatch):
    monkeypatch.setattr(posterior, "FACTOR_CELLS", 120 * 3)
    with pytest.warns(mixfw.AnalysisWarning, match="needed a higher rank than memory allows"):
        assert mixfw.fit("bkmr", cohort, **DATA, draws=20, jobs=1)["pip"][0] > 0.9


def test_costly_chains_are_announced_and_cut_short(cohort, monkeypatch):
    monkeypatch.setattr(inference, "COST_TO_ANNOUNCE", 0)
    monkeypatch.setattr(inference, "MOST_COST", 0.05)
    told = []
    result = Bkmr().fit(problem_of(cohort, "abc"), ctx := Context(0, listener=told.append))
    assert len(told) == 1
    assert "The chains will take roughly" in told[0]
    assert not result["converged"]
    assert "Each draw is slow" in ctx.warnings[0]


def test_chains_that_follow_repeated_rows_stop_at_once_if_they_cannot_finish(monkeypatch):
    monkeypatch.setattr(inference, "MOST_COST", 1)
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(100, 7)), 5, axis=0) + 0.1 * rng.normal(size=(500, 7))
    problem = problem_of(pd.DataFrame(rows, columns=list("abcdefy")), "abcdef")
    result = Bkmr(summaries={"grid": 2, "pairs": []}).fit(problem, ctx := Context(0))
    assert not result["converged"]
    assert result["posterior"].sizes["draw"] == inference.FEWEST_DRAWS
    assert "Rows that nearly repeat each other" in ctx.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"g": ["a", "age"]}}, "groups.g: `features` has no column 'age'"),
        ({"groups": {"g": "a"}, "force": "a"}, "a is in this group and also forced"),
        ({"groups": {"a": "b"}}, "the feature a is a group of its own"),
        ({"forced_r": "shared"}, "no feature is forced"),
        ({"force": "all", "forced_r": "shared", "r_prior": {"upper": {"a": 5}}}, "need one prior"),
        ({"r_prior": {"use": "uniform", "lower": {"b": 200}}}, "for b. Put `lower` below `upper`"),
        ({"r_prior": {"use": "gamma", "upper": 2}}, "takes mean, sd, not upper"),
        ({"lambda_prior": {"sd": 0}}, "lambda_prior.sd: should be greater than 0"),
        ({"cluster_prior": {"mean": 1}}, "there are no clusters"),
        ({"cluster": "one"}, "has a single level"),
        ({"cluster": "key"}, "one row in every level"),
        ({"cluster": "sex", "weights": "age", "cluster_prior": {"mean": 1}}, "have no random intercepts"),
        ({"outcome": "old"}, "for old the likelihood has no maximum: the estimates for .*age"),
        ({"outcome": "rare"}, r"for rare the likelihood has no maximum: .*sex\[M\]"),
        ({"modifier": "a"}, "a is a feature"),
        ({"modifier": "one"}, "one has one value"),
        ({"summaries": {"pairs": [["a", "a"]]}}, "two different features"),
        ({"summaries": {"levels": [0.25, 0.75]}}, "Write 25 for R's 0.25"),
        ({"summaries": {"contrast": [75, 25]}}, "from low to high"),
    ],
)
def test_refusals(cohort, options, message):
    cohort = cohort.assign(one=1, key=cohort.index, old=1 * (cohort["age"] > 50))
    cohort["rare"] = 1 * ((cohort["sex"] == "F") & (cohort.index % 2 == 0))
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("bkmr", cohort, **DATA | options)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,b,age,sex\n1,1,40,F", "new.csv has no column 'c'"),
        ("a,b,c,age,sex\n1,,1,40,F", "b is missing on row 2"),
        ("a,b,c,age,sex\n1,1,1,40,X", "a level that no fitted row has"),
        ("a,b,c,age,sex\n1,0,1,40,F", "log of b is not defined for the value 0 on row 2 of new.csv"),
    ],
)
def test_a_faulty_table_of_new_rows_is_refused(cohort, tmp_path, table, message):
    (tmp_path / "new.csv").write_text(table)
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("bkmr", cohort, **DATA, predict=tmp_path / "new.csv")


def test_extrapolation_and_a_flat_contrast_get_warnings(cohort, tmp_path):
    (tmp_path / "new.csv").write_text("a,b,c,age,sex\n900,1,1,40,F")
    cohort["c"] = cohort["c"].where(cohort.index < 20, 1)
    with pytest.warns(mixfw.AnalysisWarning) as caught:
        result = mixfw.fit("bkmr", cohort, **DATA, predict=tmp_path / "new.csv", draws=10, jobs=1)
    said = " ".join(str(warning.message) for warning in caught)
    assert "outside the fitted range of a" in said
    assert "25 and 75 of c coincide" in said
    assert (result["single"].sel(feature="c") == 0).all()


@pytest.mark.parametrize("features", [["a"], ["a", "b"], ["a", "flag"], ["a", "copy"]], ids="+".join)
@pytest.mark.parametrize("seed", range(2))
def test_kernels_of_very_low_rank(features, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(400, 4)), columns=list("abxe"))
    frame = frame.assign(y=frame["a"] + 0.5 * frame["e"], flag=1 * (frame["b"] > 0), copy=frame["a"])
    result = mixfw.fit("bkmr", frame, outcome="y", features=features, covariates="x", chains=2, draws=10, jobs=1)
    assert result["p_empty"] == 0
    assert float(result["sigma2"]) == pytest.approx(0.25, rel=0.3)


def test_a_vague_prior_lets_lambda_vanish(cohort):
    cohort["y"] = np.random.default_rng(5).normal(size=120)
    result = mixfw.fit("bkmr", cohort, **DATA, lambda_prior={"mean": 1, "sd": 31.6}, draws=100, jobs=1)
    assert np.abs(result["joint"]).max() < 0.05


def test_a_chain_that_stands_still_has_not_converged():
    fresh = np.random.default_rng(0).normal(size=(1, 2000))
    found = diagnose({"lambda_h": np.ones((1, 2000)), "sigma2": fresh}, np.ones((1, 2000, 2)), StoppingGoal(0.01))
    assert list(found.failures) == ["a chain never moved"]


def test_units_too_large_for_the_prior_get_a_warning(cohort):
    with pytest.warns(mixfw.AnalysisWarning, match="In the units of age, .* Remove `standardize: false`"):
        mixfw.fit(
            "bkmr",
            cohort.assign(age=cohort["age"] * 9),
            outcome="y",
            features=["a", "age"],
            standardize=False,
            draws=10,
            warmup=8,
            jobs=1,
        )


@pytest.mark.slow
def test_each_outcomes_draws_give_its_pips(cohort):
    cohort["noise"] = np.random.default_rng(5).normal(size=120)
    spec = {"data": DATA | {"outcome": ["y", "noise"]}, "methods": [{"use": "bkmr", "precision": 0.03, "force": "c"}]}
    tree = mixfw.run(spec, cohort, jobs=1)
    assert tree["bkmr/posterior/sigma2"].isnull().any()
    np.testing.assert_allclose(tree["bkmr/posterior/included"].mean(["chain", "draw"]), tree["bkmr/pip"])
    assert "1 forced in" in tree["comparison/caveats"].values.flat[0]
