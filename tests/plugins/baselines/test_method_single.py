import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import mixfw
from mixfw.plugin import Block, Column, Context, Problem
from mixfw.plugin.blocks import MISSING_CALL
from mixfw_baselines import Single

FEATURES = ["x1", "x2", "x3"]
OUTCOMES = {
    "gaussian": {"outcome": "y_linear", "offset": "log_years"},
    "binomial": {"outcome": "case", "offset": "log_years"},
    "poisson": {"outcome": "visits", "family": "poisson", "offset": "log_years"},
    "negative_binomial": {"outcome": "days_off", "family": "negative_binomial", "offset": "log_years"},
    "multinomial": {"outcome": "stage", "family": "multinomial"},
    "survival": {"outcome": {"time": "months", "event": "died"}, "offset": "log_years"},
}


def fit(frame, method="single", **options):
    defaults = {"outcome": "y_linear", "features": FEATURES, "covariates": ["age", "sex"], "jobs": 1}
    return mixfw.fit(method, frame, **defaults | options)


def by_statsmodels(family, study, feature):
    design = np.column_stack([study[feature], study["age"], study["sex"] == "M", np.ones(len(study))])
    offset, quietly = study["log_years"].values, {"disp": 0, "method": "newton"}
    if family == "survival":
        return PHReg(study["months"].values, design[:, :-1], study["died"].values, offset=offset, ties="efron").fit()
    outcome = study[OUTCOMES[family]["outcome"]].values
    if family == "negative_binomial":
        model = sm.NegativeBinomial(outcome, design, offset=offset)
        return model.fit(model.fit(disp=0, maxiter=200).params, **quietly)
    if family == "multinomial":
        return sm.MNLogit(np.unique(outcome, return_inverse=True)[1], design).fit(**quietly)
    if family == "gaussian":
        return sm.OLS(outcome - offset, design).fit()
    return (sm.Logit if family == "binomial" else sm.Poisson)(outcome, design, offset=offset).fit(**quietly)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize("family", OUTCOMES)
def test_each_regression_agrees_with_statsmodels(study, family):
    result = fit(study, defaults="published", **OUTCOMES[family])
    for feature in FEATURES:
        ours, theirs = result.sel(feature=feature), by_statsmodels(family, study, feature)
        assert_allclose(ours["effect"], theirs.params[0], rtol=1e-6)
        assert_allclose(ours["effect_se"], theirs.bse[0], rtol=1e-6)
        assert_allclose(ours["effect_p"], theirs.pvalues[0], rtol=1e-4)
        assert ours["sign"] == (0 if family == "multinomial" else np.sign(theirs.params[0]))
    assert ("effect_ratio" in result) == (family != "gaussian")


def test_a_multinomial_score_tests_all_categories_at_once(study):
    theirs = by_statsmodels("multinomial", study, "x2")
    places = 4 * np.arange(theirs.params.shape[1])
    wald = theirs.params[0] @ np.linalg.solve(theirs.cov_params()[np.ix_(places, places)], theirs.params[0])
    score = fit(study, **OUTCOMES["multinomial"])["score"].sel(feature="x2")
    assert_allclose(2 * stats.norm.sf(score), stats.chi2.sf(wald, len(places)), rtol=1e-5)


@pytest.mark.parametrize("design", [{"weights": "weight"}, {"weights": "weight", "cluster": "household"}])
@pytest.mark.parametrize("family", OUTCOMES)
def test_robust_variances_are_those_of_qgcomp_on_one_unscored_feature(study, family, design):
    ours = fit(study, **OUTCOMES[family], **design).sel(feature=["x2"])
    other = fit(study, "qgcomp", features="x2", q=None, **OUTCOMES[family], **design)
    for name in ("effect", "effect_se", "effect_upper", "score"):
        assert_allclose(ours[name], other[name], rtol=1e-6)
    assert ours["score"].attrs["df"] == other["score"].attrs["df"]


def test_counts_without_excess_variance_get_the_poisson_fit(study):
    frame = study.assign(even=np.random.default_rng(0).binomial(4, 0.5, len(study)))
    capped, plain = (
        fit(frame, outcome="even", family=family, weights="weight") for family in ("negative_binomial", "poisson")
    )
    assert_allclose(capped["effect_se"], plain["effect_se"], rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "culprit"),
    [("gaussian", "2 * (y_linear - log_years)"), ("binomial", "case * (age > 55)"), ("survival", "1 - died")],
)
def test_features_without_an_estimate_are_counted_and_named(study, family, culprit):
    frame = study.assign(flat=0.1, older=study["age"] * 12 + 1e6, culprit=study.eval(culprit))
    message = r"3 of the 6 features: 1 constant.*\(flat\); 1 given exactly.*\(older\); 1 separating.*\(culprit\)"
    with pytest.warns(mixfw.AnalysisWarning, match=message):
        result = fit(frame, features=["flat", "older", "culprit", *FEATURES], sparse="unpenalized", **OUTCOMES[family])
    failed = result.isel(feature=slice(3))
    assert all(failed[name].isnull().all() for name in ("score", "effect", "effect_se", "effect_p"))
    assert not failed["selected"].any()
    assert not failed["sign"].any()
    assert_allclose(result["effect"][3:], fit(study, **OUTCOMES[family])["effect"])


def test_the_method_fails_if_no_regression_can_succeed(study):
    with pytest.raises(mixfw.FitError, match=r"no feature has an estimate: 1 constant"):
        fit(study.assign(flat=1), features="flat")
    with pytest.raises(mixfw.FitError, match="rare diverge"):
        fit(
            study.assign(rare=study["case"] * (study["age"] > 55)),
            outcome="case",
            covariates="rare",
            sparse="unpenalized",
        )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (4, {"covariates": ["age", "x4"], "numeric": "age"}, "4 coefficients to fit and only 4 rows"),
        (480, {"cluster": "one"}, "in one cluster"),
        (480, OUTCOMES["multinomial"] | {"offset": "log_years"}, "no place for `data.offset`"),
    ],
)
def test_refusals(study, rows, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        fit(study.assign(one=1)[:rows], **options)


def test_few_clusters_and_few_events_are_warned_of_under_published_defaults(study):
    with pytest.warns(mixfw.AnalysisWarning) as caught:
        fit(study.assign(region=study["household"] % 6)[:50], outcome="case", cluster="region", defaults="published")
    assert "only 6 clusters" in str(caught[0].message)
    assert "for 3 coefficients" in str(caught[1].message)


def test_calls_in_many_chunks_give_the_correlation_test(monkeypatch):
    rng = np.random.default_rng(0)
    calls, outcome = rng.integers(MISSING_CALL, 3, (700, 60), dtype=np.int8), rng.normal(size=60)
    block = Block([f"m{index}" for index in range(700)], calls, means=np.ma.masked_less(calls, 0).mean(axis=1).data)
    problem = Problem("gaussian", Column("y", outcome), block, (), np.arange(60))
    monkeypatch.setattr("mixfw.plugin.blocks.CELLS_AT_A_TIME", 60 * 150)
    monkeypatch.setattr("mixfw.numerics.slopes.BATCH", 60 * 40)
    result = Single().fit(problem, Context(0))
    assert_allclose(result["effect_p"], stats.pearsonr(block.numbers(), outcome[None], axis=1).pvalue)


def test_permutation_finds_an_effect_that_a_correlate_cancels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)) + 1.5 * rng.normal(size=(300, 1)), columns=list("abc"))
    frame["y"] = 2 * frame["a"] - frame["b"] + rng.normal(size=300)
    rule = {"use": "permutation", "resolution": 1}
    result = mixfw.fit("single", frame, outcome="y", features="a:c", select=rule, jobs=1)
    assert result["selected"].values.tolist() == [True, True, False]
