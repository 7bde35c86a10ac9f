"""The test that subgroups share an estimate, and the E-values of pooled ratios."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.oneway import anova_oneway

import mixfw
from mixfw.numerics.wald import all_equal_p

DATA = {"outcome": "y", "features": "a:c", "covariates": "age"}


def test_for_means_it_is_welchs_analysis_of_variance():
    rng = np.random.default_rng(0)
    groups = [rng.normal(0, spread, size) for spread, size in ((1, 8), (3, 12), (2, 30))]
    parts = np.array([*((own.mean(), stats.sem(own), len(own) - 1) for own in groups), (np.nan, np.nan, np.nan)])
    assert_allclose(all_equal_p(*parts.T), anova_oneway(groups, use_var="unequal").pvalue)


def test_two_subgroups_are_compared_by_their_difference_for_each_outcome_and_method(cohort):
    frame = cohort.assign(ill=1 * (cohort["y"] > 1))
    spec = {"defaults": "published", "data": DATA | {"outcome": ["y", "ill"]}, "methods": ["single", "qgcomp"]}
    tree = mixfw.run(spec | {"variants": {"sexes": {"by": "sex"}, "crude": {"covariates": []}}}, frame, jobs=1)
    assert list(tree["heterogeneity"].children) == ["sexes"]
    for method, name in (("single", "effect"), ("qgcomp", "psi")):
        women, men = (tree[f"variants/sexes/{sex}/{method}"].to_dataset().sel(outcome="ill") for sex in "FM")
        z = (women[name] - men[name]) / np.hypot(women[f"{name}_se"], men[f"{name}_se"])
        found = tree[f"heterogeneity/sexes/{method}/{name}_heterogeneity_p"].sel(outcome="ill")
        assert_allclose(found, 2 * stats.norm.sf(np.abs(z)))
    assert "block_effect_heterogeneity_p" not in tree["heterogeneity/sexes/qgcomp"]


def test_subgroups_share_the_step_of_the_whole_sample(cohort):
    spec = {"data": DATA, "methods": [{"use": "single", "per": "sd"}], "variants": {"sexes": {"by": "sex"}}}
    assert_allclose(mixfw.run(spec, cohort, jobs=1)["variants/sexes/F/single/step"], cohort[["a", "b", "c"]].std())


def test_evalues_follow_the_pooled_limits(cohort):
    rng = np.random.default_rng(0)
    both = pd.concat(cohort.assign(imp=imp, y=1 * (cohort["y"] + rng.normal(0, 0.2, 120) > 1)) for imp in (1, 2, 3))
    own = mixfw.fit("single", both, imputations="imp", jobs=1, **DATA).sel(feature="a")
    risk_ratio = np.sqrt(own["effect_ratio_lower"])
    assert risk_ratio > 1
    assert_allclose(own["effect_evalue_limit"], risk_ratio + np.sqrt(risk_ratio * (risk_ratio - 1)))
