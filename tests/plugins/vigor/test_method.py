"""Whole fits. tests/cases/vigor holds the comparisons with R."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from bed_reader import to_bed

import mixfw
from mixfw.plan import make_plan
from mixfw.plugin.context import Context
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec
from mixfw_vigor.method import Vigor
from mixfw_vigor.model.priors import MODELS
from mixfw_vigor.results import TAKEN_NAMES

EXPOSURES = {"id": None, "features": "a:c", "covariates": ["age", "sex"]}
PRIORS = [model for model in MODELS if model != "fixed"]


def design_of(lines):
    return np.column_stack([np.ones(len(lines)), lines["site"] == "B", lines["site"] == "C", lines["age"]])


def planned(spec, frame):
    (fit,) = make_plan(open_spec(spec), installed(), frame).outcomes[0].fits
    return fit.entry.method, fit.problem


@pytest.mark.parametrize("model", MODELS)
def test_a_unit_changes_no_selection(run, cohort, model):
    units = np.array([1e-6, 1, 1e5])
    rescaled = cohort.assign(a=cohort["a"] * units[0], c=cohort["c"] * units[2] + 1e9, y=cohort["y"] * 10)
    plain, other = (run(frame, EXPOSURES, model=model) for frame in (cohort, rescaled))
    assert plain["selected"].values.tolist() == other["selected"].values.tolist() == [True, True, False]
    np.testing.assert_allclose(other["score"], plain["score"], atol=1e-4)  # starts tie, to within `tol`
    np.testing.assert_allclose(other["effect"] * units / 10, plain["effect"], atol=1e-4)
    np.testing.assert_allclose(other["joint_upper"] / 10, plain["joint_upper"], atol=1e-4)


@pytest.mark.parametrize("model", PRIORS)
def test_the_counted_allele_changes_no_selection(run, lines, model):
    flipped = lines.filter(regex=r"^m\d*[05]$").columns
    plain, other = (run(frame, model=model, starts=2) for frame in (lines, lines.assign(**(2 - lines[flipped]))))
    signs = np.where(plain["feature"].isin(flipped), -1, 1)
    assert plain["selected"].sel(feature=["m5", "m40"]).all()
    np.testing.assert_array_equal(other["selected"], plain["selected"])
    np.testing.assert_allclose(other["effect"] * signs, plain["effect"], atol=1e-4)
    np.testing.assert_allclose(other["prediction"], plain["prediction"], atol=1e-3)
    assert "joint" not in plain


def test_fixed_is_least_squares(run, cohort):
    result, ols = run(cohort, EXPOSURES, model="fixed"), smf.ols("y ~ a + b + c + age + sex", cohort).fit()
    np.testing.assert_allclose(result["z"], ols.tvalues[["a", "b", "c"]])
    np.testing.assert_allclose(result["coef_sd"], ols.bse[["Intercept", "age", "sex[T.M]"]])
    np.testing.assert_allclose(result["prediction"], ols.fittedvalues)
    assert result["score"].attrs["df"] == ols.df_resid
    steps = cohort[["a", "b", "c"]].quantile(0.875) - cohort[["a", "b", "c"]].quantile(0.125)
    limits = ols.t_test(steps.reindex(ols.params.index, fill_value=0).to_numpy()).conf_int()[0]
    np.testing.assert_allclose([result["joint_lower"][-1], result["joint_upper"][-1]], limits)


@pytest.mark.parametrize("source", ["wide features", "narrow features", "file"])
def test_blup_solves_the_mixed_model_at_its_variances(run, lines, kinship, tmp_path, source):
    seen = np.arange(len(lines)) % 9 < (6 if source == "wide features" else 8)
    markers = lines.filter(regex=r"^m\d")
    scaled = ((markers - markers[seen].mean()) / markers[seen].std()).to_numpy()
    kernel, options = scaled @ scaled.T / scaled.shape[1], {}
    if source == "file":
        kernel, options = kinship.to_numpy(), {"kernel": str(tmp_path / "k.csv")}
        kinship.iloc[::-1].rename_axis(index=None).to_csv(tmp_path / "k.csv")  # unnamed ids, as R writes them
    result = run(lines.assign(y=lines["y"].where(seen)), model="blup", keep_inverse=True, tol=1e-10, **options)

    blup, design, noise = result["blup"], design_of(lines)[seen], float(result["residual_variance"])
    df = 5 + np.linalg.matrix_rank(np.column_stack([design, kernel[np.ix_(seen, seen)]])) - design.shape[1]
    genetic = kernel * float(blup["effect_variance"]) * (df - 2) / df
    weight = np.linalg.inv(genetic[np.ix_(seen, seen)] + noise * np.eye(seen.sum()))
    coef_covariance = np.linalg.inv(design.T @ weight @ design)
    free = weight - weight @ design @ coef_covariance @ design.T @ weight
    np.testing.assert_allclose(blup["contribution"], genetic[:, seen] @ free @ lines["y"][seen], atol=1e-7)
    np.testing.assert_allclose(result["coef"], coef_covariance @ design.T @ weight @ lines["y"][seen], atol=1e-7)
    np.testing.assert_allclose(result["coef_sd"] ** 2, coef_covariance.diagonal(), atol=1e-7)
    error_variance = np.diagonal(genetic - genetic[:, seen] @ free @ genetic[seen])
    np.testing.assert_allclose(blup["contribution_sd"] ** 2, error_variance, atol=1e-7)
    np.testing.assert_allclose(blup["kernel_inverse"], np.linalg.pinv(kernel, rtol=1e-10), atol=1e-6)
    of_a_row = float(blup["effect_variance"]) * kernel.diagonal()[seen].mean()
    assert float(blup["heritability"]) == pytest.approx(of_a_row / (of_a_row + noise))
    if source == "file":
        assert result["score"].isnull().all()
        assert not result["selected"].any()
    else:
        np.testing.assert_allclose((markers - markers[seen].mean()) @ result["effect"].values, blup["contribution"])
        first, prior = scaled[seen, 0], genetic[0, 0] / kernel[0, 0] / scaled.shape[1]
        known = first @ free @ first
        assert float(result["z"][0]) == pytest.approx(
            first @ free @ lines["y"][seen] / np.sqrt(known - prior * known**2)
        )


@pytest.mark.slow
def test_a_kernel_too_large_to_store_gives_the_same_results(run, lines, monkeypatch):
    frame = lines.assign(y=lines["y"].where(lines.index % 9 < 6))
    options = {"model": "blup", "explained": [0.3, 0.6], "cv": 3, "tol": 1e-10, "starts": 1}
    stored = run(frame, **options)
    monkeypatch.setattr("mixfw_vigor.method.learners.MOST_STORED_ROWS", 10)
    monkeypatch.setattr("mixfw_vigor.model.kernels.FAST_PRODUCTS", 16)
    implied = run(frame, **options)
    for group in (".", "blup"):
        xr.testing.assert_allclose(implied[group].to_dataset(), stored[group].to_dataset(), atol=1e-8)


def test_coef_sd_counts_the_effects_uncertainty(run, lines):
    result, design = run(lines, model="bl"), design_of(lines)
    spill = np.linalg.lstsq(design, lines.filter(regex=r"^m\d"))[0]
    variance = np.linalg.inv(design.T @ design).diagonal() * float(result["residual_variance"])
    np.testing.assert_allclose(result["coef_sd"] ** 2, variance + spill**2 @ result["effect_sd"].values ** 2)


def test_a_fixed_learner_is_a_covariate(run, lines):
    learners = [{"model": "fixed", "features": "age"}, {"model": "bayes_c"}]
    both, plain = run(lines, {"covariates": ["site"]}, learners=learners), run(lines)
    np.testing.assert_allclose(both["pip"], plain["pip"], atol=1e-4)
    for name, own in {"coef": "effect", "coef_sd": "effect_sd"}.items():
        np.testing.assert_allclose(both["fixed"][own].sel(own_feature="age"), plain[name].sel(term="age"), rtol=1e-4)


def test_rows_without_an_outcome_are_predicted_and_change_nothing(run, lines):
    gaps = lines.assign(y=lines["y"].where(lines.index % 5 > 0), m1=lines["m1"].where(lines.index % 5 > 0, 2))
    result, without = (run(frame, model="brr", standardize=True) for frame in (gaps, gaps.dropna()))
    np.testing.assert_array_equal(result["effect"], without["effect"])
    assert result["row"].values.tolist() == lines["id"].tolist()
    expected = design_of(lines) @ result["coef"].values + gaps.filter(regex=r"^m\d") @ result["effect"].values
    np.testing.assert_allclose(result["prediction"], expected)


def test_plink_calls_predict_by_allele_and_fill_gaps_with_the_training_mean(run, lines, tmp_path):
    calls = lines.filter(regex=r"^m\d").astype(float)
    calls.iloc[::7, 4] = np.nan

    def write(name, counts, alleles):
        properties = {"iid": lines["id"], "sid": counts.columns, "chromosome": np.arange(70) // 7 + 1}
        letters = {"allele_1": [alleles[0]] * 70, "allele_2": [alleles[1]] * 70}
        to_bed(tmp_path / name, counts.to_numpy(copy=True), properties | letters)
        return {"path": str(tmp_path / name)}

    table = lines[["id", "y", "site", "age"]]
    table.to_csv(tmp_path / "new.csv", index=False)
    new = {"path": str(tmp_path / "new.csv"), "features": write("new.bed", 2 - calls.iloc[:, ::-1], "GA")}
    learners = [{"name": "additive"}, {"name": "dominance", "coding": "dominance", "model": "brr"}]
    result = run(table, {"features": write("own.bed", calls, "AG")}, learners=learners, predict=new, starts=2)
    np.testing.assert_allclose(result["new_prediction"], result["prediction"])
    for name, coded in {"additive": calls, "dominance": calls % 2}.items():
        expected = coded.fillna(coded.mean()) @ result[name]["effect"].values
        np.testing.assert_allclose(result[name]["new_contribution"], expected, atol=1e-12)
    assert result["chromosome"].values[-1] == "10"


def test_a_fold_is_a_fit_of_its_own(run, lines):
    options = {"model": "brr", "s2": [0.1, 0.001], "tune_folds": "fold", "tol": 1e-9, "starts": 1}
    result, tested = run(lines, cv="fold", **options), (lines["fold"] == 2).to_numpy()
    alone = run(lines.assign(y=lines["y"].mask(tested)), **options)
    np.testing.assert_allclose(result["cv_prediction"][tested], alone["prediction"][tested], atol=1e-6)
    assert result["cv_best"].sel(fold=2) == alone["tune_best"]
    assert float(result["cv_tune_metric"].sel(fold=2)) == pytest.approx(float(alone["tune_metric"].min()))
    errors = (alone["prediction"].values - lines["y"])[tested]
    assert float(result["cv_fold_rmse"].sel(fold=2)) == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_a_partition_counts_rows_as_written(run, lines, warned, tmp_path):
    lines.loc[0, "age"], lines.loc[1, "y"] = np.nan, np.nan
    (tmp_path / "folds.csv").write_text('"","V1","V2"\n"1",1,3\n"2",2,4\n"3",3,\n"4",3,-9\n')
    result = run(lines, model="brr", cv={"partition": str(tmp_path / "folds.csv")})
    assert result["cv_count"].sel(row=["L1", "L2", "L3", "L4"]).values.tolist() == [1, 2, 1, 0]
    assert result["cv_prediction"].notnull().sum() == 3
    assert "leaves out, and these are not tested: 1." in warned(result)


def test_a_run_gives_its_figures_and_a_partition_that_repeats_it(run, spec, lines, tmp_path):
    lines.loc[3, "age"] = np.nan
    learners = [{"kappa": [0.02, 0.2]}, {"model": "blup"}, {"model": "ebl", "features": ["m1", "m2"]}]
    options = {"learners": learners, "starts": 1, "tune_folds": "fold", "tol": 1e-2, "cv": 2}
    tree, method = mixfw.run(spec(**options), lines, jobs=1), Vigor.parse(options)
    plots = {plot.name: plot.row_level for plot in method.plots(tree["vigor"])}
    assert plots == dict.fromkeys(["manhattan", "qq", "features", "tuning", "convergence"], False) | {
        "predictions": True
    }
    assert "of 2 (bayes_c: kappa" in " ".join(method.findings(tree["vigor"]))
    method.extra_tables(tree["vigor"])["partition"].to_csv(partition := tmp_path / "folds.csv", index=False)
    resolved = json.loads(tree.attrs["spec"])["methods"][0]
    again = run(lines, **{**resolved, "cv": {"partition": str(partition)}})
    np.testing.assert_array_equal(again["cv_prediction"], tree["vigor/cv_prediction"])
    assert {name for group in again.subtree for name in group.variables} <= TAKEN_NAMES


def test_sets_multiply_out_with_the_last_fastest(run, lines):
    learners = [{"model": "bl", "phi": [1, 2], "explained": [0.3, 0.6]}, {"nu": 4, "sets": [{"s2": 0.1}, {"nu": 6}]}]
    result = run(lines, learners=learners, tune_folds=2, starts=1, tol=0.1)
    assert result["bl/set_explained"].values.tolist() == [0.3] * 4 + [0.6] * 4
    assert result["bl/set_phi"].values.tolist() == [1, 1, 2, 2] * 2
    assert result["bayes_c/set_nu"].values.tolist() == [4, 6] * 4
    assert result["bl/omega"] == result["bl/set_omega"].sel(set=result["tune_best"].item())


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"max_iter": 2}, "had not converged after 2 sweeps"),
        ({}, {"max_iter": 2, "cv": 2}, "A training fold had not converged"),
        ({"m7": 1}, {}, "constant features (1): m7"),
        ({"age": lambda frame: frame["m9"]}, {"model": "brr"}, "fixed effects give m9 exactly"),
        ({}, {"cv": "site"}, "cannot estimate site[C]"),
        ({}, {"kappa": 1}, "every pip"),
        ({}, {"s2": 0.1, "inbreeding": 1}, "`inbreeding` has no effect"),
        ({}, {"model": "bl", "omega": 1, "kappa": 0.1}, "`kappa` has no effect"),
        ({}, {"model": "blup", "standardize": False}, "`standardize` has no effect"),
        ({}, {"metric": "cor"}, "`metric` has no effect"),
    ],
)
def test_warnings(run, lines, warned, change, options, words):
    result = run(lines.assign(**change), starts=1, **options)
    assert words in warned(result)
    assert np.isfinite(result["score"]).all()
    assert bool(result["converged"]) == ("max_iter" not in options)


@pytest.mark.parametrize("model", ["bayes_c", "bl", "blup", "fixed"])
def test_rough_scores_rank_as_the_fit_does(spec, cohort, model):
    method, problem = planned(spec(EXPOSURES, model=model), cohort)
    rough = method.rough_scores(problem, Context(0))
    assert rough[0] > rough[1] > rough[2]
    assert MODELS[model].title in method.methods_text(problem)


@pytest.mark.parametrize("model", ["bayes_a", "blup"])
def test_held_out_rows_are_predicted_as_rows_without_an_outcome(run, spec, lines, model):
    method, problem = planned(spec(model=model, tol=1e-9), lines)
    predicted = method.predict_held_out(problem.take(np.arange(60)), problem.take(np.arange(60, 90)), Context(0))
    hidden = run(lines.assign(y=lines["y"].where(lines.index < 60)), model=model, tol=1e-9)
    np.testing.assert_allclose(predicted, hidden["prediction"][60:], atol=1e-6)


@pytest.mark.slow
def test_a_kernel_needs_no_features(spec, run, lines, kinship, tmp_path):
    kinship.to_csv(tmp_path / "k.csv")
    stated = spec({"features": None}, model="blup", kernel=str(tmp_path / "k.csv"))
    alone = mixfw.run(stated, lines, out=tmp_path / "out", jobs=1)["vigor"]
    np.testing.assert_allclose(alone["prediction"], run(lines, model="blup")["prediction"], atol=1e-3)
    assert "heritability" in (tmp_path / "out/report.html").read_text("utf-8")
    with pytest.raises(mixfw.InputError, match="features: this key is required"):
        mixfw.run(spec({"features": None}), lines)


def test_numeric_ids_join_a_kernel(run, lines, kinship, warned, tmp_path):
    ids = [f"{number:03}" for number in range(1, 91)]
    pd.DataFrame(kinship.to_numpy(), ids, ids).rename_axis("id").to_csv(tmp_path / "k.csv")
    result = run(lines.assign(id=ids)[2:], model="blup", kernel=str(tmp_path / "k.csv"))
    assert "match no row used (2): 001, 002" in warned(result)
