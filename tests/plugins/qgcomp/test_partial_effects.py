"""Partial effects over repeated splits, and the effects of stated groups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import mixfw
from mixfw.plugin import Context
from mixfw_qgcomp.method import Qgcomp
from problems import problem_of


def test_a_group_has_the_sum_of_its_coefficients(fit, scored):
    result = fit(scored, q=None, groups={"first": "x1:x2", "all": "x*"}, defaults="published")
    theirs = smf.ols("y_linear ~ x1 + x2 + x3 + age + sex", scored).fit().t_test("x1 + x2")
    first = result.sel(group="first")
    assert_allclose([first["group_psi"], first["group_psi_se"]], [theirs.effect.item(), theirs.sd.item()])
    assert_allclose(result["group_psi_upper"].sel(group="all"), result["psi_upper"])
    assert first["in_group"].values.tolist() == [True, True, False]


def test_a_group_has_an_effect_for_each_category(fit):
    result = fit(outcome="stage", family="multinomial", groups={"all": "x*"})
    assert_allclose(result["group_psi_ratio"].sel(group="all"), result["psi_ratio"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"metals": ["x1", "age"]}}, r"groups\.metals.*age"),
        ({"splits": 10}, "Give `split` a share"),
        ({"splits": 10, "split": "train"}, "Give `split` a share"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        fit(**options)


def test_repeated_splits_steady_the_estimate_and_published_defaults_keep_one(fit, study):
    problem = problem_of(study, ["x1", "x2", "x3", "x4", "x5"], "y_linear")
    one, many = (
        np.std([Qgcomp(split=0.4, splits=splits).fit(problem, Context(seed))["split_psi"] for seed in range(8)], axis=0)
        for splits in (1, 30)
    )
    assert (many < one / 2).all()
    assert [int(fit(split=0.4, defaults=own)["n_splits"]) for own in ("calibrated", "published")] == [100, 1]


def test_splits_that_lose_a_rare_level_are_counted(fit, study):
    frame = study.assign(rare=np.where(study.index < 4, "yes", "no"))
    with pytest.warns(mixfw.AnalysisWarning, match=r"of the 40 splits a side had no estimate"):
        assert 20 <= fit(frame, covariates=["rare"], split=0.4, splits=40)["n_splits"] < 40


@pytest.mark.slow
def test_features_without_an_effect_give_no_partial_effect():
    rng, rejected = np.random.default_rng(0), []
    for seed in range(100):
        frame = pd.DataFrame(rng.normal(size=(150, 6)) + rng.normal(size=(150, 1)), columns=list("abcdey"))
        problem = problem_of(frame.assign(y=rng.normal(size=150)), list("abcde"))
        rejected.append(Qgcomp(split=0.4, splits=10).fit(problem, Context(seed))["split_psi_p"] < 0.05)
    assert np.mean(rejected) <= 0.05
