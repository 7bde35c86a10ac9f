"""Every family and design, the modifier, and hard surfaces, against known truth or the core's regression."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import mixfw
from mixfw_bkmr.model import inference, posterior, warmup

pytestmark = pytest.mark.slow
QUICK = {"features": "a:c", "precision": 0.04, "summaries": {"grid": 3, "pairs": []}, "jobs": 1}
SURVEY = {"weights": "w", "strata": "stratum", "cluster": "psu"}


@pytest.fixture(scope="module")
def rows():
    """On each outcome's own scale, a has the slope 0.6. The sample favours rows whose noise hides that."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1200, 5)), columns=["a", "b", "c", "x", "noise"])
    chance = np.where(frame["a"] * frame["noise"] > 0, 0.25, 0.75)
    frame = frame.assign(w=1 / chance)[rng.random(1200) < chance][:540].reset_index(drop=True)
    eta, years = 0.6 * frame["a"] + 0.3 * frame["x"], np.exp(0.4 * frame["a"])
    draws = (eta.values + rng.gumbel(size=540)).reshape(-1, 3)
    return frame.assign(
        y=eta + frame["noise"],
        ill=rng.binomial(1, special.expit(eta)),
        visits=rng.negative_binomial(3, 3 / (3 + years * np.exp(eta))),
        log_years=np.log(years),
        time=np.ceil(20 * rng.exponential(np.exp(-eta))),
        died=rng.binomial(1, 0.9, 540),
        case=1 * (draws == draws.max(axis=1, keepdims=True)).ravel(),
        trio=frame.index // 3,
        stratum=frame.index % 15,
        psu=frame.index % 2,
    )


DESIGNS = {
    "logit": ({"outcome": "ill"}, "log odds ratio"),
    "quasi-Poisson": ({"outcome": "visits", "family": "poisson", "offset": "log_years"}, "log rate ratio"),
    "negative binomial": (
        {"outcome": "visits", "family": "negative_binomial", "offset": "log_years"},
        "log rate ratio",
    ),
    "survival": ({"outcome": {"time": "time", "event": "died"}}, "log hazard ratio"),
    "clustered survival": ({"outcome": {"time": "time", "event": "died"}, "cluster": "trio"}, "log hazard ratio"),
    "matched": ({"outcome": "case", "matched": "trio"}, "log odds ratio"),
    "weights": ({"outcome": "y", "weights": "w"}, "outcome"),
    "survey": ({"outcome": "y", **SURVEY}, "outcome"),
    "binary survey": ({"outcome": "ill", **SURVEY}, "log odds ratio"),
}


@pytest.mark.parametrize(("keys", "scale"), DESIGNS.values(), ids=DESIGNS)
def test_a_linear_effect_and_a_covariate_match_the_plain_regression(rows, keys, scale):
    result = mixfw.fit("bkmr", rows, **keys, covariates="x", **QUICK)
    assert result["joint"].attrs["scale"] == scale
    assert result["selected"].values.tolist()[:2] == [True, False]  # by chance, c has a z of 2.6 for `ill`
    single = result.sel(feature="a", others=50)
    truth = 0.6 * np.ptp(np.percentile(rows["a"], [25, 75]))
    assert abs(single["single"] - truth) < 3 * single["single_sd"]
    plain = mixfw.fit("single", rows, **keys, features="x", covariates="a", jobs=1).isel(feature=0)
    coef = result.sel(term="x")
    assert abs(coef["coef"] - plain["effect"]) < 0.5 * plain["effect_se"]
    assert float(coef["coef_sd"] / plain["effect_se"]) == pytest.approx(1, abs=0.2)


def test_copies_of_a_row_in_its_cluster_add_no_evidence(rows):
    once = rows[:100].assign(key=range(100))
    fits = [
        mixfw.fit(
            "bkmr", pd.concat([once] * copies, ignore_index=True), outcome="y", weights="w", cluster="key", **QUICK
        )
        for copies in (1, 4)
    ]
    assert float(fits[1]["design_effect"] / fits[0]["design_effect"]) == pytest.approx(4, rel=0.3)
    np.testing.assert_allclose(fits[1]["pip"], fits[0]["pip"], atol=4 * 0.04 * np.sqrt(2))
    np.testing.assert_allclose(fits[1]["joint_sd"], fits[0]["joint_sd"], rtol=0.25)


@pytest.mark.parametrize("keys", [DESIGNS[name][0] for name in ("logit", "survival", "survey")], ids=str)
def test_the_series_for_many_rows_gives_what_the_factor_does(rows, keys, monkeypatch):
    by_factor = mixfw.fit("bkmr", rows, **keys, **QUICK)
    monkeypatch.setattr(posterior, "MANY_ROWS", 0)
    by_series = mixfw.fit("bkmr", rows, **keys, **QUICK)
    np.testing.assert_allclose(by_series["pip"], by_factor["pip"], atol=4 * 0.04 * np.sqrt(2))
    for name in ("overall", "prediction"):
        assert (np.abs(by_series[name] - by_factor[name]) <= 0.5 * by_factor[f"{name}_sd"]).all()
        assert float(by_series[f"{name}_sd"].mean() / by_factor[f"{name}_sd"].mean()) == pytest.approx(1, abs=0.15)


def test_importance_weights_give_what_metropolis_steps_do_and_give_way_to_them(rows, monkeypatch):
    keys = QUICK | {"outcome": "ill", "features": "a:noise", "precision": 0.02}
    tested = mixfw.fit("bkmr", rows[:150], **keys)
    monkeypatch.setattr(warmup, "FEWEST_ROWS_TO_WEIGH", 0)
    weighed = mixfw.fit("bkmr", rows[:150], **keys)
    assert not weighed["pip"].equals(tested["pip"])
    assert (np.abs(weighed["pip"] - tested["pip"]) <= 4 * np.hypot(weighed["pip_mcse"], tested["pip_mcse"])).all()
    assert (np.abs(weighed["overall"] - tested["overall"]) <= 0.3 * tested["overall_sd"]).all()
    monkeypatch.setattr(inference, "LEAST_EFFECTIVE_SHARE", 1)
    monkeypatch.setattr(inference, "GOOD_EFFECTIVE_SHARE", 1)  # so that it first starts again as often as it may
    spec = {"data": {"outcome": "ill", "features": "a:noise"}, "methods": [{"use": "bkmr", "precision": 0.02}]}
    again = mixfw.run(spec, rows[:150], jobs=1)["bkmr"]
    np.testing.assert_allclose(again["pip"], again["posterior/included"].mean(["chain", "draw"]))
    assert (np.abs(again["pip"] - tested["pip"]) <= 4 * np.hypot(again["pip_mcse"], tested["pip_mcse"])).all()


def test_a_modifier_gives_each_levels_summaries_and_their_differences(rows, tmp_path):
    frame = rows.assign(group=np.array(["one", "two", "zero"])[rows.index % 3])
    slopes = frame["group"].map({"one": 1, "two": 1, "zero": 0})
    frame["y"] = slopes * frame["a"] + 2 * (frame["group"] == "two") + 0.5 * frame["x"]
    method = {"use": "bkmr", "modifier": "group", "precision": 0.04, "summaries": {"pairs": []}}
    spec = {"data": {"outcome": "y", "features": "a:c"}, "methods": [method]}
    result = mixfw.run(spec, frame, tmp_path, jobs=1)["bkmr"].to_dataset().sel(feature="a", others=50)
    step = np.ptp(np.percentile(frame["a"], [25, 75]))
    for name, truth in (("stratum_single", [1, 1, 0]), ("single_difference", [0, -1]), ("single", 2 / 3)):
        assert (np.abs(result[name] - step * np.array(truth)) < 3 * result[f"{name}_sd"]).all()
    assert result["single_difference_upper"].sel(compared="zero") < -0.5
    assert result["term"].values.tolist() == ["Intercept", "group[two]", "group[zero]"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The joint effect by group: one " in page
    assert "a figure failed" not in page


def test_a_number_modifies_at_its_quartiles(rows):
    frame = rows.assign(y=rows["a"] * rows["x"] + 0.5 * rows["noise"].values[::-1])
    result = mixfw.fit("bkmr", frame, outcome="y", modifier="x", **QUICK).sel(feature="a", others=50)
    truth = np.percentile(frame["x"], [25, 50, 75]) * np.ptp(np.percentile(frame["a"], [25, 75]))
    assert result["stratum"].values.tolist() == ["p25", "p50", "p75"]
    assert (np.abs(result["stratum_single"] - truth) < 3 * result["stratum_single_sd"]).all()


def test_a_rough_surface_with_an_interaction_is_found(rows):
    frame = rows[:300].assign(y=lambda own: np.sin(3 * own["a"]) * (1 + own["b"]) + 0.5 * own["x"])
    result = mixfw.fit("bkmr", frame, outcome="y", **QUICK)
    assert result["converged"]
    assert result["selected"].values.tolist() == [True, True, False]
    assert float(result["sigma2"]) == pytest.approx(0.25, rel=0.25)


def test_skewed_features_are_read_in_their_own_units(rows):
    frame = rows.assign(a=np.exp(1.3 * rows["a"]), y=rows["a"] + 0.3 * rows["x"])
    result = mixfw.fit("bkmr", frame, outcome="y", **QUICK).sel(feature="a")
    np.testing.assert_allclose(result["grid_value"][[0, -1]], [frame["a"].min(), frame["a"].max()])
    truth = np.log(result["grid_value"] / frame["a"].median()) / 1.3
    assert (np.abs(result["curve"] - truth) < 3 * result["curve_sd"]).all()
    assert float(result["single"].sel(others=50)) == pytest.approx(np.ptp(np.percentile(rows["a"], [25, 75])), rel=0.05)
