"""Mediation against products of coefficients, known truth, and a jackknife of whole refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import mixfw
from mixfw.plugin.discoveries import discoveries_sentence

PARTS = ["total", "direct", "indirect"]
SURVIVAL = {"time": "time", "event": "died"}


def eta(a, b, mediator, age):
    return -0.6 + 0.2 * a - 0.1 * b + 0.7 * mediator + 0.15 * a * mediator + 0.4 * age


def cohort(rows, seed=0, binary=False):
    """a raises the mediator m, and b does not. The features are their own quartile scores."""
    rng = np.random.default_rng(seed)
    a, b = np.arange(rows) % 4, np.arange(rows) // 4 % 4
    age = rng.normal(size=rows)
    pull = 0.5 * a + 0.3 * age - 1
    m = rng.binomial(1, expit(pull)) if binary else pull + rng.normal(size=rows)
    own = eta(a, b, m, age)
    time = rng.exponential(np.exp(-own))
    outcomes = {
        "y": own + rng.normal(size=rows),
        "ill": rng.binomial(1, expit(own)),
        "visits": rng.poisson(np.exp(own)),
    }
    return pd.DataFrame(
        {"a": a, "b": b, "age": age, "m": m, "time": np.minimum(time, 2), "died": 1 * (time < 2)} | outcomes
    )


def fit(frame, **options):
    data = {"outcome": "y", "features": ["a", "b"], "covariates": "age", "mediator": "m", "jobs": 1}
    return mixfw.fit("mediation", frame, **data | options)


def test_linear_effects_are_products_of_coefficients():
    frame = cohort(400)
    result, first, second = (
        fit(frame, within_groups="ignore"),
        smf.ols("m ~ a + b + age", frame).fit(),
        smf.ols("y ~ a + b + m + age", frame).fit(),
    )
    assert_allclose(result["feature_indirect"], first.params[["a", "b"]] * second.params["m"])
    assert_allclose(result["feature_direct"], second.params[["a", "b"]])
    assert_allclose(result["feature_direct_se"], second.HC3_se[["a", "b"]], rtol=1e-6)
    assert_allclose(result["feature_total"], smf.ols("y ~ a + b + age", frame).fit().params[["a", "b"]])
    assert result["share_mediated_lower"] < result["indirect"] / result["total"] < result["share_mediated_upper"]
    assert result["selected"].values.tolist() == [True, False]


@pytest.mark.parametrize("binary", [False, True], ids=["continuous", "binary"])
@pytest.mark.parametrize("outcome", ["ill", SURVIVAL], ids=["common disease", "survival"])
def test_the_effects_are_those_of_the_true_counterfactuals(outcome, binary):
    frame, rng = cohort(20_000, binary=binary), np.random.default_rng(1)
    a, b, age = (np.tile(frame[name], 10) for name in ("a", "b", "age"))
    noise = rng.logistic(size=len(a)) if binary else rng.normal(size=len(a))

    def linked(move, mediators_move):
        m = 0.5 * (a + mediators_move) + 0.3 * age - 1 + noise
        own = eta(a + move, b + move, m > 0 if binary else m, age)
        return logit(expit(own).mean()) if outcome == "ill" else np.log(-np.log(np.exp(-np.exp(own)).mean()))

    low, cross, high = linked(-0.5, -0.5), linked(0.5, -0.5), linked(0.5, 0.5)
    result = fit(frame, outcome=outcome, interaction=True, **({} if outcome == "ill" else {"horizon": 1}))
    for name, truth in zip(PARTS, (high - low, cross - low, high - cross), strict=True):
        assert abs(result[name] - truth) < 3 * result[f"{name}_se"] < 0.07


@pytest.mark.slow
@pytest.mark.parametrize("binary", [False, True], ids=["continuous", "binary"])
@pytest.mark.parametrize(
    "data", [{"outcome": "ill"}, {"outcome": SURVIVAL, "horizon": 1}, {"outcome": "visits", "family": "poisson"}]
)
def test_the_errors_agree_with_refits_that_leave_a_cluster_out(data, binary):
    frame = cohort(1280, binary=binary).assign(site=np.arange(1280) // 32)  # each site leaves the quartiles as they are
    options = {"interaction": True, "cluster": "site", "select": {"use": "top", "k": 1}, **data}
    whole = fit(frame, **options)
    refits = np.array([fit(frame[frame["site"] != site], **options)[PARTS].to_array() for site in range(40)])
    jackknife = np.sqrt(np.sum((refits - whole[PARTS].to_array().values) ** 2, axis=0))
    assert_allclose([whole[f"{name}_se"] for name in PARTS], jackknife, rtol=0.08)


def test_a_mediator_that_lowers_the_outcome_gives_a_negative_discovery():
    frame = cohort(400)
    result = fit(frame.assign(y=-frame["y"]))
    assert (result["selected"].values.tolist(), int(result["sign"][0])) == ([True, False], -1)


def test_nothing_runs_through_a_mediator_that_does_nothing():
    frame = cohort(400)
    result = fit(frame.assign(y=np.random.default_rng(2).normal(size=400)))
    assert not result["selected"].any()
    assert np.isnan(result["share_mediated_lower"])


def test_the_share_follows_the_pooled_effects():
    stacked = pd.concat([cohort(400, seed).assign(number=seed + 1) for seed in range(3)], ignore_index=True)
    result = fit(stacked, imputations="number")
    assert_allclose(result["share_mediated"], result["indirect"] / result["total"])
    assert result["share_mediated_lower"] < result["share_mediated"] < result["share_mediated_upper"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mediator": "age"}, "a covariate too"),
        ({"mediator": "kind"}, "has the levels u, v, w"),
        ({"horizon": 1}, "for a survival outcome"),
        ({"outcome": SURVIVAL, "horizon": 3}, "end of follow-up, at 2"),
        ({"matched": "kind"}, "cannot honour `data.matched`"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mixfw.InputError, match=message):
        fit(cohort(120).assign(kind=list("uvw") * 40), **options)


def test_what_a_feature_varies_within_its_groups_does_not_pass_for_mediation():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.normal(size=(2, 1000)))
    m, y = 0.4 * a + rng.normal(size=(2, 1000))
    frame = pd.DataFrame({"a": a, "b": b, "age": rng.normal(size=1000), "m": m, "y": y})
    adjusted, published = fit(frame), fit(frame, defaults="published")
    assert published["indirect_p"] < 0.001
    assert adjusted["indirect_lower"] < 0 < adjusted["indirect_upper"]
    assert_allclose(adjusted["total"], published["total"])
    assert_allclose(adjusted["total_se"], published["total_se"], rtol=0.1)
    assert discoveries_sentence(adjusted) == "No feature was found to act through the mediator."


@pytest.mark.parametrize("binary", [False, True])
def test_impute_fills_the_mediator_and_so_mends_the_bias_of_the_complete_rows(binary):
    whole, rng = cohort(3000, binary=binary), np.random.default_rng(1)
    whole["y"] = 0.2 * whole["a"] + 0.7 * whole["m"] + rng.normal(size=len(whole))  # no product, as in the imputation
    is_lost = rng.random(len(whole)) < 0.8 * (whole["y"] > whole["y"].median())
    frame = whole.assign(m=whole["m"].mask(is_lost))
    known, complete, imputed = fit(whole), fit(frame), fit(frame, impute=5)
    assert imputed["n_obs"] == len(whole)
    assert abs(imputed["indirect"] - known["indirect"]) < 2 * imputed["indirect_se"]
    assert abs(imputed["total"] - known["total"]) < abs(complete["total"] - known["total"]) / 2
