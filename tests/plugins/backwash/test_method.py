import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import special, stats

import mixfw
from mixfw.plan import make_plan
from mixfw.plugin.context import Context
from mixfw.plugin.labels import Labels
from mixfw.report.images import figure_data
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec
from mixfw_backwash import Backwash

DATA = {"outcome": "x", "features": "g*", "covariates": ["age"]}


def planned(frame, **options):
    spec = open_spec({"data": DATA, "methods": [{"use": "backwash", **options}]})
    (fit,) = make_plan(spec, installed(), frame).outcomes[0].fits
    return fit.entry.method, fit.problem


def test_the_example_finds_the_factors_and_the_genes():
    tree = mixfw.run(Path(__file__).parents[3] / "specs/backwash.yaml", jobs=1)
    false, true = (tree[f"comparison/{kind}_positives"].to_series() for kind in ("false", "true"))
    assert tree["backwash/n_factors"] == 3
    assert true["backwash"] > 40
    assert false["backwash"] < 0.1 * true["backwash"]
    assert false["moderated_t"] > 100


@pytest.mark.parametrize("se_power", [0, 0.5])
def test_regression_on_the_confounders_gives_the_adjusted_estimates(wash, genes, se_power):
    result = wash(se_power=se_power, calibrate=not se_power)
    confounders, nuisance = result["confounders"].values, sm.add_constant(genes["age"]).to_numpy()
    cleaned = genes.filter(regex=r"^g\d") - confounders @ result["loadings"].values.T
    coef = np.linalg.lstsq(np.column_stack([nuisance, genes["x"]]), cleaned)[0]
    np.testing.assert_allclose(result["adjusted"], coef[-1], atol=1e-10)
    np.testing.assert_allclose(nuisance.T @ confounders, 0, atol=1e-10)
    share = sm.OLS(sm.OLS(genes["x"], nuisance).fit().resid, confounders).fit().rsquared
    assert result["confounded_share"] == pytest.approx(share)
    assert (result["loadings"].max("feature") > -result["loadings"].min("feature")).all()


def test_mouthwash_reports_its_penalised_likelihood(wash):
    result = wash(use="mouthwash", inflation_penalty=2, calibrate=False)
    sds = np.sqrt(result["inflation"] * result["ols_se"] ** 2 + result["grid"]).values
    logs = stats.norm.logpdf(result["adjusted"].values[:, None], 0, sds)
    loglik = special.logsumexp(logs, b=result["prior_weight"].values, axis=1).sum()
    assert result["loglik"] == pytest.approx(loglik + 9 * np.log(result["pi0"]) - 2 / result["inflation"])
    assert not {"phi", "elbo"} & set(result)


@pytest.mark.parametrize("options", [{}, {"se_power": 0.5, "calibrate": False}])
def test_the_summaries_agree_with_one_another(wash, options):
    result = wash(**options)
    scale = result["ols_se"] ** 0.5 if options else result["adjusted_se"]
    mean = (result["component_weight"] * result["component_mean"]).sum("component") * scale
    np.testing.assert_allclose(result["effect"], mean)
    np.testing.assert_allclose(result["lfdr"] + result["prob_negative"] + result["prob_positive"], 1)
    np.testing.assert_array_equal(result["selected"], result["qvalue"] <= 0.05)
    np.testing.assert_array_equal(result["effect_lower"] > 0, result["prob_positive"] > 0.975)
    np.testing.assert_array_equal(result["effect_upper"] < 0, result["prob_negative"] > 0.975)
    np.testing.assert_allclose(result["lfdr_no_factors"], wash(**options, n_factors=0)["lfdr"])
    assert all(array.attrs["long_name"] for array in result.data_vars.values())


def test_without_factors_the_two_methods_are_one(wash):
    back, mouth = (wash(use=use, n_factors=0, calibrate=False) for use in ("backwash", "mouthwash"))
    assert back["elbo"] == mouth["loglik"]
    assert "phi" not in back
    assert back["confounded_share"] == 0


def test_order_and_units_change_no_probability(wash, genes):
    shuffled = genes.sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled = shuffled.assign(x=-1e4 * shuffled["x"], age=1e3 + shuffled["age"])
    plain, other = wash(), wash(shuffled, family="gaussian")
    other = other.sel(feature=plain["feature"])
    np.testing.assert_allclose(other["lfdr"], plain["lfdr"], atol=1e-5)
    np.testing.assert_allclose(-1e4 * other["effect"], plain["effect"], atol=1e-5)


def test_the_zero_may_stand_anywhere_in_the_grid(wash):
    first = wash(grid=[0, 1, 4], grid_weights=[5, 2, 1], calibrate=False)
    last = wash(grid=[4, 1, 0], grid_weights=[1, 2, 5], calibrate=False)
    np.testing.assert_allclose(first["lfsr"], last["lfsr"], atol=1e-5)
    assert first["pi0"] == pytest.approx(last["prior_weight"].values[-1], abs=1e-5)


def test_further_starts_can_find_a_higher_maximum(wash, genes):
    # With one degree of freedom, some variances are tiny.
    options = {"n_factors": 4, "shrink_variances": False, "standardize": False}
    assert wash(genes[:8], starts=6, **options)["elbo"] > wash(genes[:8], **options)["elbo"] + 1


def test_features_that_the_design_fits_are_set_aside(wash, genes):
    with pytest.warns(mixfw.AnalysisWarning, match="Set aside 2 of 122 features.*: g_flat, g_age"):
        result = wash(genes.assign(g_flat=0.1, g_age=1e6 + 2 * genes["age"]), select={"use": "fdr", "level": 0.9})
    aside = result.sel(feature=["g_flat", "g_age"])
    assert not aside[["tested", "score", "sign", "selected"]].to_dataarray().any()
    assert all(aside[name].isnull().all() for name in ("effect", "lfdr", "ols", "loadings", "component_weight"))
    np.testing.assert_allclose(result["lfdr"][:120], wash()["lfdr"])


def test_a_list_of_outcomes_is_padded(genes):
    result = mixfw.fit("backwash", genes, outcome=["age", "x"], features="g*", jobs=1)
    assert result["n_factors"].values.tolist() == [2, 3]  # age is hidden from the second, and x is a weak factor
    assert result["confounding"].sel(outcome="age").isnull().values.tolist() == [False, False, True]


def test_the_resolved_spec_runs_again(genes):
    methods = ["backwash", {"use": "mouthwash", "grid": [0, 1, 4], "grid_weights": [5, 1, 1], "n_factors": 1}]
    first = mixfw.run({"data": DATA, "methods": methods}, genes, jobs=1)
    xr.testing.assert_equal(first, mixfw.run(json.loads(first.attrs["spec"]), genes, jobs=1))


@pytest.mark.slow
def test_genes_in_rows_give_confounders_that_join_the_samples(wash, genes, tmp_path):
    genes[["sample", "x", "age"]].to_csv(tmp_path / "samples.csv", index=False)
    genes.set_index("sample").filter(regex=r"^g\d").T.iloc[:, ::-1].to_csv(tmp_path / "genes.csv", index_label="gene")
    data = {**DATA, "path": str(tmp_path / "samples.csv"), "id": "sample"}
    matrix = {"path": str(tmp_path / "genes.csv"), "transpose": True}
    tree = mixfw.run(
        {"data": data | {"features": matrix}, "methods": [{"use": "backwash", "tol": 1e-5}]},
        out=tmp_path / "out",
        jobs=1,
    )
    np.testing.assert_allclose(tree["backwash/lfdr"], wash()["lfdr"], atol=1e-6)
    xr.testing.assert_equal(mixfw.load(tmp_path / "out")["backwash"], tree["backwash"])
    assert len(list((tmp_path / "out/figures").glob("backwash_*.png"))) == 10

    table = tmp_path / "confounders.csv"
    Backwash().extra_tables(tree["backwash"])["confounders"].to_csv(table, index=False)
    assert list(pd.read_csv(table)) == ["sample", "confounder1", "confounder2"]
    joined = data | {"features": matrix, "join": [str(table)], "covariates": ["age", "confounder*"]}
    again = mixfw.run({"data": joined, "methods": [{"use": "backwash", "n_factors": 0}]}, jobs=1)
    assert np.corrcoef(again["backwash/ols"], tree["backwash/adjusted"])[0, 1] > 0.99


def test_a_fit_that_finds_nothing_is_still_described_and_drawn(wash, genes):
    flat = genes.assign(**{f"g{j}": np.random.default_rng(j).normal(size=15).repeat(2) for j in range(120)})
    result = xr.DataTree(wash(flat, n_factors=0, estimate_inflation=False))
    method, _ = planned(flat)
    assert result["pi0"] == 1
    assert not result.dataset[["sign", "effect_lower", "effect_upper"]].to_dataarray().any()
    assert "100.0% of the 120 tested features" in next(method.findings(result))
    assert [plot.name for plot in method.plots(result)] == [
        "effects",
        "volcano",
        "ma",
        "p_values",
        "samples",
        "shrinkage",
        "prior",
        "factors",
    ]
    assert method.extra_tables(result) == {}


def test_rough_scores_put_the_selected_features_first(wash, genes):
    method, problem = planned(genes)
    rough, selected = method.rough_scores(problem, Context(0)), wash()["selected"].values
    assert rough[selected].min() > rough[~selected].max()


def test_the_methods_text_follows_the_options(genes):
    default, problem = planned(genes)
    other, _ = planned(genes, use="mouthwash", n_factors=3, shrink_variances=False)
    assert all(words in default.methods_text(problem) for words in ("parallel analysis", "variational", "moderated"))
    assert all(words in other.methods_text(problem) for words in ("3 hidden factors", "maximum likelihood"))
    assert "moderated" not in other.methods_text(problem)


def test_pooled_q_values_follow_the_pooled_rates(wash, genes):
    rng, levels = np.random.default_rng(1), genes.filter(regex=r"^g\d")
    tables = [genes.assign(imp=number, **(levels + rng.normal(0, 0.7, levels.shape))) for number in (1, 2, 3)]
    result = wash(pd.concat([table.assign(g5=1.0) for table in tables]), imputations="imp")
    lfdr = result["lfdr"].to_series().dropna().sort_values()
    np.testing.assert_allclose(result["qvalue"].sel(feature=lfdr.index), lfdr.expanding().mean(), atol=1e-12)
    assert ((result["qvalue"] <= 0.05) == result["selected"]).all()


def test_the_outcome_and_the_features_are_shown_by_their_labels(wash, genes):
    labels = Labels({"x": "Treatment", **{f"g{j}": f"Gene {j}" for j in range(120)}})
    (method, problem), result = planned(genes), wash()
    shown = labels.applied_to(xr.DataTree(result))
    assert "regressed on Treatment and" in method.methods_text(replace(problem, labels=labels))
    assert all("Treatment" in sentence for sentence in method.findings(shown))
    assert result["lfdr"].attrs["label"] == "Local false discovery rate"
    data = {plot.name: figure_data(plot.figure) for plot in method.plots(shown)}
    assert all(len(marks) for marks in data.values())
    assert set(data["confounders"]["x_axis"]) == {"Treatment"}
    assert data["effects"].query("mark == 'point'")["y_name"].str.startswith("Gene ").all()
