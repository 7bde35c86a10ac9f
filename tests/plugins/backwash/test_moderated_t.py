"""The moderated t test, and what the omics methods share: gaps, categories and matched sets."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import mixfw
from mixfw.report.images import figure_data
from mixfw_backwash import Backwash, ModeratedT

pytestmark = pytest.mark.filterwarnings("ignore:.*gaps:mixfw.AnalysisWarning")


def fit(frame, **options):
    return mixfw.fit(
        "moderated_t", frame, jobs=1, **{"outcome": "x", "features": "g*", "covariates": ["age"], **options}
    )


@pytest.fixture
def gapped(genes):
    levels = genes.filter(regex=r"^g\d")
    blank = np.random.default_rng(1).random(levels.shape) < 0.1
    return pd.concat([levels.mask(blank), genes[["x", "age"]], pd.Series(list("cab") * 10, name="dose")], axis=1)


def test_each_feature_is_fitted_on_the_rows_that_have_it(gapped):
    result = fit(gapped, outcome="dose")
    assert result["n_obs"] == 30
    for name in ("g0", "g50", "g119"):
        own, plain = result.sel(feature=name), smf.ols(f"{name} ~ age + dose", gapped).fit()
        df = plain.df_resid + float(own["prior_df"])
        variance = (plain.ssr + float(own["prior_df"] * own["prior_variance"])) / df
        terms = ["dose[T.b]", "dose[T.c]"]
        np.testing.assert_allclose(own["effect"], plain.params[terms])
        np.testing.assert_allclose(own["effect_se"], plain.bse[terms] * np.sqrt(variance / plain.scale))
        f = plain.f_test(terms).fvalue * plain.scale / variance
        assert own["overall_p"] == pytest.approx(stats.f.sf(f, 2, df))
    np.testing.assert_allclose(result["effect_q"], stats.false_discovery_control(result["effect_p"], axis=1))


@pytest.mark.parametrize("outcome", ["x", "dose"])
def test_the_selection_is_that_of_the_q_values(gapped, outcome):
    result = fit(gapped.assign(dose=gapped["dose"].where(gapped["x"] == 0, "d")), outcome=outcome)
    assert result["selected"].any()
    np.testing.assert_array_equal(result["selected"], result.get("overall_q", result["effect_q"]) <= 0.05)


def test_a_feature_that_lacks_a_group_is_set_aside_but_not_one_that_lacks_a_batch(gapped):
    frame = gapped.assign(
        g0=gapped["g0"].where(gapped["x"] == 1), g1=gapped["g1"].where(gapped["dose"] != "a"), g2=np.nan
    )
    with pytest.warns(mixfw.AnalysisWarning, match="Set aside 2 of 120.*g0, g2"):
        result = fit(frame, covariates=["dose"], transform=[{"use": "log", "shift": 50}, "standardize"])
    logs = np.log(frame["g1"] + 50)
    plain = smf.ols("z ~ dose + x", frame.assign(z=logs / logs.std()).dropna(subset="z")).fit()
    assert result["effect"].sel(feature="g1") == pytest.approx(plain.params["x"])


def test_a_row_without_any_feature_is_dropped(gapped):
    gapped.iloc[3, :120] = np.nan
    assert fit(gapped)["n_obs"] == 29


def test_beside_another_kind_of_method_a_gap_drops_its_row(genes):
    genes.loc[0, "g7"] = np.nan
    spec = {"data": {"outcome": "age", "features": "g*"}, "methods": ["moderated_t", "single"]}
    assert mixfw.run(spec, genes, jobs=1)["moderated_t/n_obs"] == 29


def test_a_rule_that_reads_the_features_refuses_gaps(gapped):
    with pytest.raises(mixfw.InputError, match="permutation needs features without gaps"):
        fit(gapped, select="permutation")


def test_matched_sets_give_the_paired_difference(genes):
    result = fit(genes.assign(pair=np.arange(30) // 2), matched="pair", covariates=[])
    differences = genes["g30"][1::2].to_numpy() - genes["g30"][::2].to_numpy()
    df, prior_df = 14, float(result["prior_df"])
    variance = (df * differences.var(ddof=1) / 2 + prior_df * float(result["prior_variance"])) / (df + prior_df)
    assert result["effect_se"].sel(feature="g30") == pytest.approx(np.sqrt(2 * variance / 15))


def test_q_values_follow_the_pooled_p_values(genes):
    second = genes.assign(age=np.random.default_rng(1).permutation(genes["age"]))
    result = fit(pd.concat([genes.assign(imp=1), second.assign(imp=2)]), imputations="imp")
    np.testing.assert_allclose(result["effect_q"], stats.false_discovery_control(result["effect_p"]))


def test_adjustment_brings_the_outcome_into_the_first_component(wash, genes):
    result = wash()
    before, after = (np.corrcoef(result[f"samples_{when}"][:, 0], genes["x"])[0, 1] for when in ("before", "after"))
    assert abs(after) > 0.95 > abs(before)


@pytest.mark.parametrize("method", [ModeratedT(), Backwash()], ids=["moderated_t", "backwash"])
def test_categories_are_described_and_drawn(gapped, method):
    result = xr.DataTree(mixfw.fit(method.use, gapped, outcome="dose", features="g*", covariates=["age"], jobs=1))
    assert "dose = b or c against a" in next(method.findings(result))
    drawn = {plot.name: figure_data(plot.figure) for plot in method.plots(result)}
    assert [len(drawn[name].query("mark == 'point'")) for name in ("volcano", "ma", "samples")] == [240, 240, 60]
