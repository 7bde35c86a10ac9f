"""The simulators' own columns. Tolerances on drawn values are about four standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mixfw
from mixfw_simulators.copula import Gamma, Marginals, largest_remainders

ABC = {"outcome": "c", "features": "a:b"}


def test_normal_has_its_stated_moments_and_correlations(simulate):
    options = {"use": "normal", "rows": 20_000, "columns": 3, "mean": [0, 10, -5], "sd": 3, "correlation": {"ar1": 0.6}}
    table, result = simulate(options, outcome="z3")
    np.testing.assert_allclose(table.mean(), [0, 10, -5], atol=0.09)
    np.testing.assert_allclose(table.std(), 3, rtol=0.02)
    np.testing.assert_allclose(table.corr()["z1"], [1, 0.6, 0.36], atol=0.025)
    np.testing.assert_allclose(result["sample_spearman"], result["spearman"], atol=0.025)
    assert result["group"].values.tolist() == ["all"]
    assert result["shape"].isnull().all()
    assert "truth" not in result


def test_groups_override_the_top_level_and_keep_their_order(simulate):
    groups = {"2": {"rows": 30, "mean": 100, "correlation": -0.5}, "1": {}}
    options = {"use": "normal", "rows": 20, "columns": 2, "spearman": 0.5, "by": "arm", "groups": groups}
    table, result = simulate(options | {"signal": "arm == 2", "noise": 0})
    assert table["arm"].tolist() == [2] * 30 + [1] * 20
    assert table["y"].tolist() == [1] * 30 + [0] * 20
    assert result["rows"].to_series().to_dict() == {"2": 30, "1": 20}
    assert result["sample_mean"].sel(column="z1").values == pytest.approx([100, 0], abs=1)
    assert result["spearman"].sel(column="z1", column2="z2").values == pytest.approx([-0.48258, 0.5], abs=1e-5)
    assert result["mean"].sel(column="y").isnull().all()


def test_gamma_quantiles_are_scipys_far_into_both_tails():
    scores = np.array([[-9.0], [-1], [0], [1], [9]])
    shape, rate = np.array([0.3]), np.array([2.0])
    law = stats.gamma(0.3, scale=0.5)
    expected = np.where(scores > 0, law.isf(stats.norm.sf(scores)), law.ppf(stats.norm.cdf(scores)))
    np.testing.assert_allclose(Gamma().from_scores(scores, Marginals(shape, shape, shape, shape, rate)), expected)


@pytest.mark.parametrize("estimator", ["mom", "gmle"])
def test_estimates_use_the_values_present_in_each_group(simulate, like, cohort, estimator):
    cohort.loc[::7, "a"] = cohort.loc[::11, "b"] = cohort.loc[:2, "sex"] = None
    options = {"use": "gamma", "like": like(), "columns": "a:c", "by": "sex", "estimator": estimator}
    with pytest.warns(mixfw.AnalysisWarning, match="3 rows of like.csv have no sex"):
        table, result = simulate(options, **ABC)
    assert table["sex"].value_counts().to_dict() == cohort["sex"].value_counts().to_dict()
    for sex, rows in cohort.groupby("sex"):
        got, x, both = result.sel(group=sex, column="a", column2="b"), rows["a"].dropna(), rows[["a", "b"]].dropna()
        scale = x.var() / x.mean() if estimator == "mom" else (x * np.log(x)).mean() - x.mean() * np.log(x).mean()
        assert [got["shape"], got["rate"]] == pytest.approx([x.mean() / scale, 1 / scale])
        assert got["skewness"] == pytest.approx(stats.skew(x) * (1 - 1 / len(x)) ** 1.5)
        assert got["spearman"] == pytest.approx(stats.spearmanr(both)[0])


def test_rows_are_shared_by_largest_remainders(simulate, like, cohort):
    assert largest_remainders(10, np.array([14, 47, 39])).tolist() == [1, 5, 4]
    cohort["site"] = ["small"] * 4 + ["large"] * 116
    with pytest.warns(mixfw.AnalysisWarning, match="small is too small"):
        table, result = simulate(
            {"use": "normal", "like": like(), "columns": "a:b", "by": "site", "rows": 9}, outcome="b", features="a"
        )
    assert result["rows"].to_series().to_dict() == {"large": 9, "small": 0}
    assert len(table) == 9


def test_an_impossible_estimate_is_repaired_with_a_warning_and_stored_as_it_was(simulate, like):
    up, gap = np.arange(5.0), np.full(5, np.nan)
    real = pd.DataFrame({"a": [*up, *up, *gap], "b": [*up, *gap, *up], "c": [*gap, *-up, *up]})
    with pytest.warns(mixfw.AnalysisWarning, match="not positive definite.* more than 0.5"):
        table, result = simulate({"use": "normal", "like": like(real), "rows": 4000}, **ABC)
    assert result["spearman"].sel(column="a", column2="c") == pytest.approx(-1)
    assert table.corr().loc["a", "c"] == pytest.approx(-0.5, abs=0.05)


def test_resample_keeps_the_table_or_draws_whole_rows(simulate, like, cohort):
    cohort["key"] = [f"{number:04}" for number in range(120)]
    cohort["note"] = ["<LOD", "1.5"] * 60
    same, _ = simulate({"use": "resample", "like": like()}, features="a")
    assert same.to_dict("list") == cohort.to_dict("list")
    drawn, _ = simulate({"use": "resample", "like": like(), "rows": 300}, features="a")
    assert drawn.to_dict("list") == cohort.set_index("key", drop=False).loc[drawn["key"]].to_dict("list")
    assert 100 < drawn["key"].nunique() < 120


def test_a_gap_in_a_resampled_row_is_a_gap_in_its_outcome(simulate, like, cohort):
    cohort.loc[:9, "a"] = None
    for family in ("gaussian", "binomial"):
        with pytest.warns(mixfw.AnalysisWarning, match="real y is replaced"):
            table, result = simulate(
                {"use": "resample", "like": like(), "signal": "log(a)"}, features="a", family=family
            )
        assert table["y"].isna().tolist() == cohort["a"].isna().tolist()
        assert result["effect"].item() == pytest.approx(np.log(cohort["a"].quantile(0.75) / cohort["a"].quantile(0.25)))


@pytest.mark.parametrize("effects", ["normal", "equal"])
def test_genotypes_have_their_heritability_exactly(simulate, effects):
    options = {"use": "genotypes", "rows": 3000, "markers": 120, "qtl": 5, "effects": effects, "heritability": 0.3}
    table, result = simulate(options, features="m*")
    markers = table.drop(columns="y")
    assert (markers.dtypes == np.int8).all()
    assert markers.mean().between(0.07, 1.06).all()
    assert result["signal"].var(ddof=1) == pytest.approx(0.3)
    np.testing.assert_allclose((markers - markers.mean()) @ result["effect"].values, result["signal"], atol=1e-12)
    assert (table["y"] - result["signal"].values).var() == pytest.approx(0.7, abs=0.07)
    per_sd = np.abs(result["effect"].values * markers.std())[result["truth"].values]
    assert (len(per_sd), np.ptp(per_sd) < 1e-12) == (5, effects == "equal")
    assert "sample_spearman" not in result


def test_a_binary_trait_is_the_sign_of_the_gaussian_one(simulate):
    options = {"use": "genotypes", "rows": 50, "markers": 12}
    gaussian, binary = (simulate(options, features="m*", family=family)[0] for family in ("gaussian", "binomial"))
    assert binary["y"].tolist() == (gaussian["y"] > 0).tolist()


def test_expression_follows_its_model(simulate):
    options = {"use": "expression", "rows": 4000, "genes": 10, "null_share": 0.3, "effect_sd": 2}
    table, result = simulate(options, features="g*", family="binomial")
    design = np.column_stack([table[["y", "c1", "c2"]], result["hidden"]])
    coef, squares, *_ = np.linalg.lstsq(design, table.filter(like="g"))
    np.testing.assert_allclose(coef[0], result["effect"], atol=0.1)
    np.testing.assert_allclose(coef[3:], result["loading"], atol=0.04)
    np.testing.assert_allclose(np.sqrt(squares / 4000), 0.5, rtol=0.05)
    assert (result["n_true"], table["y"].sum()) == (7, 2000)


def test_pk_draws_its_population(simulate):
    table, result = simulate({"use": "pk", "rows": 20_000}, outcome="CL", features=["WT", "SEX", "AGE"])
    assert table["RACE"].value_counts(normalize=True).tolist() == pytest.approx([0.6, 0.25, 0.15], abs=0.015)
    assert table.groupby("SEX")["WT"].median().tolist() == pytest.approx([65, 78], rel=0.01)
    creatinine = (140 - table["AGE"]) * table["WT"] / 72 / table["CRCL"] * np.where(table["SEX"] == "F", 0.85, 1)
    assert [creatinine.median(), np.log(creatinine).std()] == pytest.approx([0.9, 0.2], abs=0.007)
    assert (np.log(table["CL"]) - result["signal"].values).std() == pytest.approx(0.3, abs=0.006)
    assert result["effect"].values == pytest.approx(
        [0.75 * np.diff(np.log(table["WT"].quantile([0.25, 0.75])))[0], np.nan, 0], nan_ok=True
    )


def test_shrinkage_narrows_a_log_parameter_by_its_share(simulate):
    options = {"use": "pk", "rows": 20_000, "signal": {"V": "1"}, "omega": 0.5}
    whole, shrunk = (
        np.log(simulate(options | {"shrinkage": share}, outcome=["V", "KA"], features="WT")[0]["V"])
        for share in (0, 0.4)
    )
    assert [whole.std(), shrunk.std(), shrunk.mean(), shrunk.corr(whole)] == pytest.approx([0.5, 0.3, 1, 0.6], abs=0.02)
