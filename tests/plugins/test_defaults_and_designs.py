"""Calibrated and published defaults, matched sets and delayed entry, where they meet the rest of a spec."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.duration.hazard_regression import PHReg

import mixfw
from mixfw.plugin import Block, Column, Context, Problem
from mixfw_baselines import Single
from mixfw_qgcomp.method import Qgcomp

DATA = {"outcome": "y", "features": "a:b", "covariates": ["age", "race"]}
MATCHED = DATA | {"outcome": "case", "matched": "set", "covariates": ["age"]}
LATE = {"time": "time", "event": "died", "entry": "start"}
QGCOMP = {"use": "qgcomp", "q": None, "select": "fdr"}


@pytest.fixture(scope="module")
def frame():
    rng, row = np.random.default_rng(0), np.arange(240)
    a, b, age, start = *rng.normal(size=(3, 240)), rng.random(240)
    utility = (0.5 * a + rng.gumbel(size=240)).reshape(-1, 3)
    return pd.DataFrame({"a": a, "b": b, "age": age, "start": start, "set": row // 3}).assign(
        race=rng.integers(1, 5, 240),
        sex=np.where(row // 3 % 2, "F", "M"),
        y=0.5 * a + rng.normal(size=240),
        case=1 * (utility == utility.max(axis=1, keepdims=True)).ravel(),
        time=start + rng.exponential(np.exp(-0.5 * a)),
        died=rng.binomial(1, 0.7, 240),
    )


def run(frame, data, methods=("single",), out=None, **keys):
    return mixfw.run({"data": data, "methods": list(methods), **keys}, frame, out, jobs=1)


def conditional(frame, columns):
    return ConditionalLogit(frame["case"], frame[columns], groups=frame["set"]).fit(method="newton", disp=0)


@pytest.mark.parametrize(
    ("defaults", "keys", "race", "variance"),
    [
        ("calibrated", {}, "C(race)", "HC3"),
        ("calibrated", {"numeric": "race"}, "race", "HC3"),
        ("published", {}, "race", "nonrobust"),
        ("published", {"numeric": [], "variance": "robust"}, "C(race)", "HC3"),
    ],
)
def test_defaults_are_option_values_that_reach_variants_and_rerun(frame, defaults, keys, race, variance):
    tree = run(frame, DATA | keys, defaults=defaults, variants={"young": {"where": "age < 1"}})
    for path, rows in (("single", frame), ("variants/young/single", frame.query("age < 1"))):
        theirs = smf.ols(f"y ~ a + age + {race}", rows).fit(cov_type=variance)
        assert_allclose([tree[path]["effect"][0], tree[path]["effect_se"][0]], [theirs.params["a"], theirs.bse["a"]])
    xr.testing.assert_identical(mixfw.run(json.loads(tree.attrs["spec"]), frame, jobs=1), tree)


def test_a_study_takes_published_defaults():
    def study(data, **keys):
        simulate = {"use": "normal", "columns": 2, "rows": 40, "signal": "z1"}
        data = {"simulate": simulate, "outcome": "y", "features": "z*"} | data
        spec = {"data": data, "methods": [{"use": "qgcomp", "select": "fdr"}], "study": {"replicates": 3}, **keys}
        return mixfw.run(spec, jobs=1)["replicates"].to_dataset().drop_vars("seconds", errors="ignore")

    published = study({}, defaults="published")
    xr.testing.assert_equal(published, study({"variance": "classical"}))
    assert not published.equals(study({}))


def test_check_and_init_name_the_codes_that_become_factors(command, frame, tmp_path):
    frame[["y", "a", "b"]].assign(education=frame.index % 7).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "s.yaml").write_text("data: {path: d.csv, outcome: y, features: a, covariates: education}\nmethods: []")
    assert "education: taken as levels" in command("check", tmp_path / "s.yaml").output
    frame[["y", "a", "b", "race"]].to_csv(tmp_path / "d.csv", index=False)
    draft = command("init", tmp_path / "d.csv", "--outcome", "y", "--out", tmp_path / "draft.yaml")
    assert "move it to `numeric`.\n  categorical: [race]" in (tmp_path / "draft.yaml").read_text(), draft.output


def test_matched_sets_in_subgroups_and_beside_another_outcome(frame):
    data = MATCHED | {"outcome": ["case", LATE]}
    tree = run(frame, data, ["single", QGCOMP], variants={"sex": {"by": "sex"}})
    for path, rows in (("", frame), ("variants/sex/F/", frame.query("sex == 'F'"))):
        single, qgcomp = tree[f"{path}single"]["effect"], tree[f"{path}qgcomp"]["psi"]
        cox = PHReg(rows["time"], rows[["a", "age"]], rows["died"], rows["start"], rows["set"]).fit()
        if not path:  # a subgroup has so few events that it gets the penalty
            assert qgcomp.sel(outcome="case") == pytest.approx(conditional(rows, ["a", "b", "age"]).params[:2].sum())
        expected = [conditional(rows, ["a", "age"]).params["a"], cox.params[0]]
        assert_allclose(single.sel(feature="a", outcome=["case", "time"]), expected, rtol=1e-6)


def test_matched_sets_over_imputations(frame):
    tables = [frame.assign(copy=copy, age=np.roll(frame["age"], copy)) for copy in (1, 2)]
    pooled = run(pd.concat(tables, ignore_index=True), MATCHED | {"imputations": "copy"})["single"]
    values, errors = np.transpose(
        [(fit.params["a"], fit.bse["a"]) for fit in (conditional(t, ["a", "age"]) for t in tables)]
    )
    assert pooled["effect"][0] == pytest.approx(values.mean())
    assert pooled["effect_se"][0] == pytest.approx(np.sqrt(np.mean(errors**2) + 1.5 * values.var(ddof=1)), rel=1e-4)


def test_a_modifier_may_be_what_the_sets_were_matched_on(frame):
    result = run(frame, MATCHED | {"covariates": []}, [QGCOMP | {"modifier": "sex"}])["qgcomp"]
    expected = [conditional(rows, ["a", "b"]).params.sum() for _, rows in frame.groupby("sex")]
    assert_allclose(result["stratum_psi"], expected, rtol=1e-6)


def test_the_bootstrap_draws_whole_sets(frame):
    tree = run(frame, MATCHED, [QGCOMP, QGCOMP | {"name": "drawn", "bootstrap": 150}])
    assert tree["drawn/psi_se"].item() == pytest.approx(tree["qgcomp/psi_se"].item(), rel=0.2)


def test_what_matched_sets_cannot_tell_is_said(frame):
    data = MATCHED | {"features": ["a", "shared"], "covariates": ["age", "sex"], "where": "set > 3 or case == 0"}
    with pytest.warns(mixfw.AnalysisWarning) as caught:
        run(frame.assign(shared=frame["set"] ** 0.5), data)
    said = " ".join(str(warning.message) for warning in caught)
    assert "sex has one value in each matched set" in said
    assert "In 4 of the 80 matched sets" in said
    assert "given exactly by the covariates and the matched sets (shared)" in said


@pytest.mark.parametrize(
    ("data", "options", "keys", "message"),
    [
        ({"matched": None, "strata": "set"}, {}, {}, "Write `matched`"),
        ({}, {}, {"validate": {"folds": 3}}, "a matched outcome has no single value"),
        ({}, {"risk_ratio": True}, {}, "intercepts that matched sets condition away"),
        ({"outcome": "y"}, {"censor": {"left": 0}}, {}, "`censor` needs the intercepts"),
        ({"outcome": "race", "family": "poisson"}, {"zeros": "hurdle"}, {}, "`zeros` needs the intercepts"),
        ({"outcome": "race", "family": "multinomial"}, {}, {}, "no regression within matched sets"),
        ({"weights": "start"}, {}, {}, "one weight for each set"),
        ({"cluster": "race"}, {}, {}, "span several clusters"),
        ({"outcome": LATE | {"time": "start", "entry": "time"}}, {}, {}, "time is not before start"),
    ],
)
def test_refusals(frame, data, options, keys, message):
    with pytest.raises(mixfw.InputError, match=message):
        run(frame, MATCHED | data, [QGCOMP | options], **keys)


def test_a_lone_cluster_is_centred_at_the_grand_mean_and_a_zero_weight_is_no_row(frame):
    survey = frame.assign(psu=frame.index // 20, w=np.where(frame.index % 9, 1 + frame["start"], 0))
    survey["stratum"] = (survey["psu"] + 1) // 2  # the first and the last have one cluster
    with pytest.warns(mixfw.AnalysisWarning, match="only 12 clusters"):
        result = run(survey, DATA | {"covariates": [], "weights": "w", "cluster": "psu", "strata": "stratum"})["single"]
    fit = smf.wls("y ~ a", rows := survey.query("w > 0"), weights=rows["w"]).fit()
    totals = (fit.model.exog @ fit.normalized_cov_params.values[1] * rows["w"] * fit.resid).groupby(rows["psu"]).sum()
    variance = totals[0] ** 2 + totals[11] ** 2 + np.sum((totals.values[1:11:2] - totals.values[2:11:2]) ** 2)
    assert result["effect_se"][0] == pytest.approx(variance**0.5)
    assert (result["n_obs"], result["score"].attrs["df"]) == (len(rows), 5)


def test_the_elastic_net_leaves_out_a_level_without_events(frame):
    rare = 1 * ((frame["case"] == 0) & (frame.index < 20))
    net = [{"use": "elastic_net", "mixing": 1, "penalty": 1e-6}]
    with pytest.warns(mixfw.AnalysisWarning, match="covariates separate the outcome"):
        result = run(frame.assign(rare=rare), DATA | {"outcome": "case", "covariates": "rare"}, net)["elastic_net"]
    assert_allclose(result["effect"], smf.logit("case ~ a + b", frame[rare == 0]).fit(disp=0).params[1:], atol=1e-3)


@pytest.mark.slow
def test_the_report_of_a_matched_study(frame, tmp_path):
    run(frame[:60], MATCHED, [QGCOMP | {"q": 4}], tmp_path)
    text = (tmp_path / "methods.txt").read_text("utf-8")
    assert all(words in text for words in ("20 matched sets", "conditional logistic regression", "Firth's penalty"))
    assert "The log odds ratio, against the lowest level" in (tmp_path / "report.html").read_text("utf-8")


def ten_clusters(rng):
    site = np.repeat(np.arange(10), [10, 22] * 5)
    x, noise = rng.normal(size=(2, 160)) + rng.normal(size=(2, 10))[:, site]
    return "gaussian", x, noise, {"cluster": Column("site", 1.0 * site)}


def overdispersed(rng):
    return "poisson", rng.normal(size=150), 1.0 * rng.negative_binomial(1, 0.2, 150), {}


def few_events(rng):
    return "binomial", rng.normal(size=100), 1.0 * (rng.random(100) < special.expit(-2.5)), {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "method"),
    [
        (overdispersed, Single()),
        (few_events, Single()),
        (ten_clusters, Single()),
        (ten_clusters, Qgcomp(bootstrap=100)),
    ],
)
def test_a_null_effect_is_seldom_significant(draw, method):
    """At a true 5%, more than 18 of 200 has a chance under 1%."""
    found = 0
    for seed in range(200):
        family, x, y, design = draw(np.random.default_rng(seed))
        features, rows = Block.of([Column("x", x)]), np.arange(len(x))
        problem = Problem(family, Column("y", y), features, (), rows, robust=True, firth=True, **design)
        found += method.fit(problem, Context(seed))["effect_p"].item() < 0.05
    assert 0 < found <= 18
