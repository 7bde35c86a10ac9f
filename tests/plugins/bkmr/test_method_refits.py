"""What rules, validation and the report ask of bkmr."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mixfw.plugin import Context
from mixfw_bkmr import Bkmr
from problems import divided, problem_of

ROWS = 150
TRAINING = np.arange(ROWS) < 120
QUICK = {"chains": 1, "draws": 20, "warmup": 8, "summaries": {"grid": 2, "pairs": []}}


@pytest.fixture
def frame():
    """a acts along a line, b along a U, and c only with a. d goes closely with a, and does nothing."""
    rng = np.random.default_rng(0)
    a, b, c, d, noise = rng.normal(size=(5, ROWS))
    site = np.arange(ROWS) // 5
    y = 1.5 * a + 0.7 * b**2 + 0.8 * a * c + noise
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": a + d / 2, "site": site, "y": 100 + 10 * y, "case": (y > 1) * 1})


@pytest.mark.parametrize(("keys", "least"), [({}, 5), ({"cluster": "site"}, 5), ({"outcome": "case"}, 1)])
def test_rough_scores_find_lines_curves_and_interactions(frame, keys, least):
    family = "binomial" if "outcome" in keys else "gaussian"
    rough = Bkmr().rough_scores(problem_of(frame, "abcd", family=family, **keys), Context(0))
    assert rough[3] < 0 < least < rough[:3].min()


def test_rough_scores_are_free_of_units_and_of_the_features_order(frame):
    rough = Bkmr().rough_scores(problem_of(frame, "abcd"), Context(0))
    other = problem_of(frame.assign(a=frame["a"] * 1e4 + 7, y=frame["y"] / 1e3), "dcba")
    assert_allclose(Bkmr().rough_scores(other, Context(1))[::-1], rough, atol=0.05)  # single precision


@pytest.mark.parametrize(
    ("keys", "name"), [({}, "new_prediction"), ({"outcome": "case", "family": "binomial"}, "risk")]
)
def test_held_out_rows_are_predicted_as_new_rows_are(frame, keys, name):
    training, held_out = divided(problem_of(frame, "abcd", **keys), TRAINING)
    method, ctx = Bkmr(**QUICK), Context(0)
    expected = method.fit(replace(training, new_rows={"predict": held_out}), Context(0))
    # Each is the mean of 320 draws of its own.
    gaps = np.abs(method.predict_held_out(training, held_out, ctx) - expected[name])
    assert (gaps < 4 * np.sqrt(2 / 320) * expected[f"{name}_sd"]).all()
    assert "have not converged" in ctx.warnings[0]


def test_a_subgroup_is_read_at_the_whole_samples_percentiles(frame):
    whole = problem_of(frame, "abcd")
    part = replace(whole.subset(np.flatnonzero(frame["a"] > -0.5)), whole_sample=whole.features)
    result = Bkmr(**QUICK).fit(part, Context(0)).to_dataset()
    assert result["feature_value"].sel(feature="a", level=50) == pytest.approx(frame["a"].median())


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({}, ["component-wise", "uniform on 1/r (lower 0, upper 100)", "4 Markov chains", "target of 0.01"]),
        ({"groups": {"pair": ["a", "d"]}, "force": "b", "knots": 30}, ["each of pair", "always held b", "30 knots"]),
        ({"force": "all", "forced_r": "shared", "draws": 1000}, ["All features", "shared one r", "1,000 draws"]),
    ],
)
def test_the_methods_text_follows_the_options(frame, options, phrases):
    text = Bkmr(**options).methods_text(problem_of(frame, "abcd", cluster="site"))
    assert [phrase for phrase in [*phrases, "Each site had a random intercept"] if phrase not in text] == []


def test_a_refit_to_some_rows_keeps_a_table_of_knots(frame):
    knots = problem_of(frame[:2], "abcd")
    whole = replace(problem_of(frame, "abcd"), new_rows={"knots": knots}, kept_in_refits=("knots",))
    training, held_out = divided(whole, TRAINING)
    method = Bkmr(**QUICK, knots="knots.csv")
    expected = method.predict_held_out(training, held_out, Context(0))
    assert_allclose(method.predict_held_out(whole.subset(np.flatnonzero(TRAINING)), held_out, Context(0)), expected)


def test_refits_leave_out_the_curves_and_keep_the_scores(frame):
    method, problem = Bkmr(**QUICK | {"summaries": {"grid": 5}}), problem_of(frame, "acd")
    full, lean = (each.fit(problem, Context(0)) for each in (method, method.without_extras()))
    assert_allclose(lean["score"], full["score"])
    assert "pair_curve" in full
    assert "pair_curve" not in lean
