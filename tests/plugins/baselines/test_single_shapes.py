"""`single` beyond a slope. tests/cases/paper holds R's values for the quantile groups, splines and modifiers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import mixfw
from mixfw.plugin import Context
from mixfw.report.images import figure_data
from mixfw_baselines import Single
from problems import problem_of

SURVIVAL = {"time": "months", "event": "died"}


def fit(frame, **options):
    defaults = {"outcome": "y_linear", "features": "x1", "covariates": "age", "defaults": "published", "jobs": 1}
    return mixfw.fit("single", frame, **defaults | options)


@pytest.fixture
def with_factor(study):
    return study.assign(third=pd.qcut(study["x2"], 3, labels=list("abc")).astype(str))


def test_a_categorical_feature_has_its_levels_and_their_joint_test(with_factor):
    result = fit(with_factor, features=["x1", "third", "sex"], modifier="case")
    theirs = smf.ols("y_linear ~ third + age + case", with_factor).fit()
    levels = result.sel(level=["third[a]", "third[b]", "third[c]"])
    assert_allclose(levels["level_effect"], [0, *theirs.params.iloc[1:3]])
    assert_allclose(levels["level_effect_se"], [0, *theirs.bse.iloc[1:3]])
    assert levels["level_n"].values.tolist() == [160] * 3
    own = result.sel(feature="third")
    assert_allclose([own["effect_p"], 2 * stats.norm.sf(own["score"])], theirs.f_test(np.eye(5)[1:3]).pvalue, rtol=1e-6)
    modified = smf.ols("y_linear ~ third * case + age", with_factor).fit()
    assert_allclose(own["interaction_zero_p"], modified.compare_f_test(theirs)[1], rtol=1e-6)
    assert np.isnan(own["effect"])
    assert_allclose(result["effect"].sel(feature="sex"), result["level_effect"].sel(level="sex[M]"))
    assert_allclose(result["effect_q"], stats.false_discovery_control(result["effect_p"]))


def test_imputations_pool_the_joint_tests_before_the_q_values(with_factor):
    other = with_factor.assign(y_linear=with_factor["y_linear"] + np.random.default_rng(0).normal(0, 0.5, 480))
    both = pd.concat([with_factor.assign(imp=1), other.assign(imp=2)])
    result = fit(both, features=["x1", "x5", "third"], imputations="imp", outcome="y_linear", q=3, knots=3)
    assert_allclose(result["effect_q"], stats.false_discovery_control(result["effect_p"]))
    assert_allclose(2 * stats.norm.sf(result["score"]), result["effect_p"], rtol=1e-6)
    assert result["effect_p"][2] == result["overall_p"][2]


def test_quantile_groups_count_their_cases_and_their_time(study):
    result = fit(study, outcome=SURVIVAL, q=4).sel(feature="x1")
    groups = study.groupby(pd.qcut(study["x1"], 4), observed=True)
    assert_allclose(result["quantile_cases"], groups["died"].sum())
    assert_allclose(result["quantile_time"], groups["months"].sum())
    assert_allclose(result["quantile_median"], groups["x1"].median())


def test_a_spline_is_the_natural_cubic_spline_with_its_knots(study):
    result = fit(study, knots=4).sel(feature="x1")
    low, second, third, high = np.percentile(study["x1"], [5, 35, 65, 95])
    basis = f"cr(x1, knots=[{second}, {third}], lower_bound={low}, upper_bound={high})"
    theirs = smf.ols(f"y_linear ~ 0 + {basis} + age", study).fit()
    inner = result.sel(grid=slice(6, 94))
    fitted = theirs.predict(pd.DataFrame({"x1": [*inner["grid_value"].values, study["x1"].median()], "age": 0})).values
    assert_allclose(inner["curve"], fitted[:-1] - fitted[-1], atol=1e-9)


def test_groups_that_lie_under_the_limit_of_detection_join_the_first(study):
    limit = float(study["x1"].quantile(0.6))
    frame = study.assign(x1=study["x1"].where(study["x1"] > limit, limit / 2))
    with pytest.warns(mixfw.AnalysisWarning, match="fewer than 4 groups for x1"):
        result = fit(frame, q=4, defaults="calibrated", transform=[{"use": "lod", "limit": limit}]).sel(feature="x1")
    assert_allclose(result["quantile_n"], [240, 0, 120, 120], atol=2)
    assert result["quantile_effect"].isnull().values.tolist() == [False, True, False, False]


def test_what_ties_rule_out_is_named(study):
    with pytest.warns(mixfw.AnalysisWarning) as caught:
        result = fit(study.assign(x1=1 * (study.index % 9 == 0)), per="iqr", q=4, knots=3)
    said = " ".join(str(each.message) for each in caught)
    assert all(part in said for part in ("range of x1 is 0", "groups of x1 cannot be", "no test of a spline for x1"))
    assert result["step"] == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"outcome": SURVIVAL | {"entry": "entry"}}, 0.262429707),
        ({"outcome": SURVIVAL, "matched": "sex"}, 0.68409790),
        ({"outcome": SURVIVAL, "features": "third"}, 0.60469433),
    ],
)
def test_proportional_hazards_are_tested_as_in_r(with_factor, options, expected):
    """survival 3.8-12: cox.zph(coxph(Surv([entry,] months, died) ~ feature + age [+ strata(sex)]))."""
    assert_allclose(fit(with_factor.assign(entry=with_factor["months"] // 3), **options)["hazards_p"], expected, 1e-5)


def test_copies_of_a_row_within_a_cluster_add_no_evidence_against_proportional_hazards(study):
    rows = study.assign(months=study["months"] + np.random.default_rng(0).random(480), person=range(480))
    once, often = (fit(pd.concat([rows] * copies), outcome=SURVIVAL, cluster="person") for copies in (1, 4))
    assert_allclose(often["hazards_p"], once["hazards_p"], atol=0.02)
    assert_allclose(once["hazards_p"], fit(rows, outcome=SURVIVAL)["hazards_p"], atol=0.1)


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({}, "unit"),
        ({"transform": ["log", "standardize"]}, "SD of the natural logarithm"),
        ({"transform": [{"use": "log", "base": 2}], "per": "iqr"}, "IQR of the base-2 logarithm"),
    ],
)
def test_the_forest_names_its_step_and_has_ratios_on_a_log_axis(study, options, step):
    result = fit(study, outcome="case", **options)
    (plot,) = Single().plots(xr.DataTree(result))
    axes = plot.figure.axes[0]
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", f"Odds ratio per {step} (95% CI)")
    assert f"{result['effect_ratio'].item():.2f} (" in " ".join(figure_data(plot.figure)["text"].dropna())


def test_a_figure_shows_a_feature_without_an_estimate_and_counts_any_that_do_not_fit():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 14))).add_prefix("x").assign(x1=1.0)
    method = Single(q=4)
    result = method.fit(problem_of(frame, list(frame)[1:], "x0"), Context(0))
    forest, quantiles = method.plots(xr.DataTree(result))
    assert "not estimated" in set(figure_data(forest.figure)["text"])
    assert "12 strongest of 13 features" in quantiles.caption
