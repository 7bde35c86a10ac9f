"""Each design is drawn so that the fit which honours it finds the truth, and one that ignores it does not."""

import numpy as np
import pytest

import mixfw

SURVIVAL = {"time": "t", "event": "d", "entry": "t0"}
DESIGNS = {
    "matched cases": (
        {"matched": {"size": 3, "by": "z2"}, "correlation": 0.7, "signal": "0.5*z1 + z2"},
        {"matched": "set", "family": "binomial"},
        ["matched"],
    ),
    "matched numbers": (
        {"matched": {"by": "z2"}, "correlation": 0.7, "signal": "0.5*z1 + z2"},
        {"matched": "set"},
        ["matched"],
    ),
    "entry": ({"derive": {"t0": "exp(z1) * uniform()"}}, {"outcome": SURVIVAL}, ["entry"]),
    "survey": (
        {"strata": 20, "clusters": {"size": 40, "sd": 0.3}, "sampled": "logistic(1.5*y - 1)"},
        {"strata": "stratum", "cluster": "psu", "weights": "w"},
        ["weights"],
    ),
}


def spec_of(options, data, methods=(), **keys):
    simulator = {"use": "normal", "columns": 2, "rows": 6000, "signal": "0.5*z1"} | options
    return {"data": {"simulate": simulator, "outcome": "y", "features": "z1"} | data, "methods": list(methods), **keys}


def errors_off(result):
    return abs(result["effect"].item() - 0.5) / result["effect_se"].item()


@pytest.mark.parametrize("design", DESIGNS)
def test_only_the_fit_that_honours_the_design_finds_the_effect(design):
    options, data, ignored = DESIGNS[design]
    with pytest.warns(mixfw.AnalysisWarning, match="Fitted without"):
        tree = mixfw.run(spec_of(options, data, ["single", {"use": "single", "name": "naive", "ignore": ignored}]))
    assert errors_off(tree["single"]) < 3 < errors_off(tree["naive"])


def test_the_signal_is_the_cause_specific_hazard():
    options, data = {"competing": "-z1", "censored": 0.2}, {"outcome": SURVIVAL, "events": {"d": 1}}
    tree = mixfw.run(spec_of(options, data, ["single"], variants={"other": {"events": {"d": 2}}}))
    other = tree["variants/other/single"]
    assert errors_off(tree["single"]) < 3
    assert other["effect"].item() == pytest.approx(-1, abs=3 * other["effect_se"].item())
    assert np.mean(tree["data/d"].values == 0) == pytest.approx(0.2, abs=0.02)


def test_the_columns_of_a_design(simulate):
    options = {"use": "normal", "columns": 1, "rows": 61, "signal": "z1"}
    table, _ = simulate(options | {"matched": {"size": 4, "by": "z1"}}, matched="set", family="binomial")
    assert table.groupby("set")["y"].sum().tolist() == [1] * 15
    assert table.sort_values("z1")["set"].is_monotonic_increasing
    table, _ = simulate(options | {"derive": {"t0": "50 + uniform()"}}, outcome=SURVIVAL)
    assert (table["t"] > table["t0"]).all()
    assert table["t0"].min() > 50
    table, _ = simulate(options | {"strata": 3, "sampled": "s / 4"}, strata="s", weights="w")
    assert set(table["w"] * table["s"]) == {0, 4}
    assert table["s"].value_counts(sort=False).tolist() == [21, 20, 20]


@pytest.mark.parametrize("design", ["matched cases", "survey"])
def test_a_study_can_test_a_design(design):
    options, data, _ = DESIGNS[design]
    methods = [{"use": "qgcomp", "select": "fdr"}]
    tree = mixfw.run(spec_of(options | {"rows": 1600}, data, methods, study={"replicates": 4}), jobs=1)
    assert tree["performance/power"].squeeze().values.max() == 1
    assert not tree["replicates/failed"].any()


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"matched": {}}, {}, r"under `data\.matched`"),
        ({"matched": {"size": 7000}}, {"matched": "set"}, "only 6000 rows"),
        ({"matched": {}, "link": "probit"}, {"matched": "set", "family": "binomial"}, "`link` has no use"),
        ({"strata": 4000}, {"strata": "s"}, "need 8000 clusters or rows"),
        ({"sampled": "y"}, {"weights": "w"}, "above 0 and at most 1"),
        ({"sampled": "0.5"}, {}, r"under `data\.weights`"),
        ({"competing": "z1"}, {}, "for the family survival"),
        ({"competing": "z1"}, {"outcome": SURVIVAL}, "events"),
        ({"derive": {"t0": "z2"}}, {"outcome": SURVIVAL}, "numbers from 0"),
    ],
)
def test_refusals(options, data, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.run(spec_of(options, data))
