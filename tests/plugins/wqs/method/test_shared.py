"""What rules, validation and the report ask of the three methods."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import mixfw
from mixfw.plugin import Context
from mixfw_wqs import Bwqs, Lwqs, Wqs
from problems import divided, problem_of

ROWS = 400
TRAINING = np.arange(ROWS) < 300


@pytest.fixture
def frame():
    """a raises each outcome and b lowers it; c acts only in one arm, and at one visit."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)) + 0.5 * rng.normal(size=(ROWS, 1)), columns=list("abcd"))
    arm = np.arange(ROWS) % 2
    eta = 0.8 * frame["a"] - 0.5 * frame["b"] + arm * frame["c"]
    return frame.assign(
        age=rng.uniform(20, 70, ROWS),
        arm=arm,
        train=np.arange(ROWS) % 5 // 3,
        log_time=rng.normal(size=ROWS) / 4,
        y=eta + rng.normal(size=ROWS),
        case=(eta + rng.logistic(size=ROWS) > 0) * 1,
        count=rng.poisson(np.exp(eta / 2)),
        kind=np.argmax(np.array([0 * eta, eta, -eta]) + rng.gumbel(size=(3, ROWS)), axis=0),
    )


def quartiles(frame, rows=slice(None)):
    features = frame[list("abcd")].to_numpy()
    return (features[:, :, None] > np.percentile(features[rows], [25, 50, 75], axis=0).T).sum(axis=2)


def rough_z(method, problem):
    """Each feature's score for the rule `permutation`, in standard deviations above those of its shuffles."""
    rng, z = np.random.default_rng(0), []
    for feature in range(len(problem.features)):
        score = method.redrawn_score(problem, feature, Context(0))
        shuffled = [score(rng.permutation(problem.n_rows)) for _ in range(200)]
        z.append(score(np.arange(problem.n_rows)) / np.sqrt(np.mean(np.square(shuffled))))
    return np.array(z)


@pytest.mark.parametrize("method", [Wqs(direction="positive"), Bwqs(direction="positive")])
def test_rough_scores_of_one_index_fall_below_zero_against_it(frame, method):
    rough = rough_z(method, problem_of(frame, "abc", covariates=["age"]))
    assert rough[1] < -2 < 2 < rough[[0, 2]].min()


@pytest.mark.parametrize(
    ("outcome", "family"),
    [("case", "binomial"), ("count", "poisson"), ("count", "negative_binomial"), ("kind", "multinomial")],
)
def test_rough_scores_find_the_features_in_every_family(frame, outcome, family):
    rough = rough_z(Wqs(), problem_of(frame, "abcd", outcome, ["age"], family))
    assert rough[3] < 1.96 < rough[:3].min()


@pytest.mark.parametrize("option", ["stratify", "modifier"])
def test_rough_scores_see_a_feature_that_acts_in_one_arm(frame, option):
    frame["y"] -= frame["c"] / 2
    method = Wqs(direction="positive", **{option: "arm"})
    assert rough_z(method, problem_of(frame, "abcd", inputs={option: "arm"}))[2] > 4
    assert rough_z(Wqs(), problem_of(frame, "abcd"))[2] < 2


def lagged(frame):
    long = frame.assign(
        child=np.arange(ROWS) // 2, y=np.repeat(frame["y"].values[1::2], 2), a=frame["a"] + frame["arm"]
    )
    return problem_of(long, "abcd", cluster="child", inputs={"time": "arm"})


def test_rough_scores_see_a_feature_that_acts_at_one_time(frame):
    rough = rough_z(Lwqs(time="arm", direction="positive"), lagged(frame))
    assert max(rough[[1, 3]]) < 2.5 < 4 < min(rough[[0, 2]])


def test_a_subgroup_has_the_whole_samples_cuts_at_each_time(frame):
    long = frame.assign(child=np.arange(ROWS) // 2, y=np.repeat(frame["y"].values[1::2], 2), visit=np.arange(ROWS) % 2)
    long = long.assign(group=long["child"] % 2, a=long["a"] + long["visit"] + 0.5 * (long["child"] % 2))
    spec = {
        "data": {"outcome": "y", "features": list("abcd"), "cluster": "child"},
        "methods": [{"use": "lwqs", "time": "visit", "direction": "positive", "repeats": 1, "bootstrap": 0}],
        "variants": {"groups": {"by": "group"}},
    }
    breaks = mixfw.run(spec, long)["variants/groups/1/lwqs/breaks"].sel(feature="a")
    assert_allclose(breaks, long.groupby("visit")["a"].quantile([0.25, 0.5, 0.75]).unstack())


def test_held_out_rows_get_the_validation_model_under_the_training_cuts(frame):
    whole = problem_of(frame, "abcd", "count", ["age"], "poisson", {"split": "train"}, offset="log_time")
    training, held_out = divided(whole, TRAINING)
    method = Wqs(split="train", bootstrap=0)
    indices = quartiles(frame, TRAINING) @ method.fit(training, Context(0))["weight"].values.T
    design, rows = np.column_stack([whole.design, indices]), TRAINING & (frame["train"] == 0)
    fit = sm.GLM(frame["count"][rows], design[rows], sm.families.Poisson(), offset=frame["log_time"][rows]).fit()
    expected = fit.predict(design[~TRAINING], offset=held_out.offset.values)
    assert_allclose(method.predict_held_out(training, held_out, Context(0)), expected, rtol=1e-6)


def test_held_out_rows_of_one_stratum_get_its_own_weights(frame):
    whole = problem_of(frame.assign(arm=frame["arm"] + 1), "abcd", inputs={"stratify": "arm"})
    training, held_out = divided(whole, TRAINING)
    method = Wqs(stratify="arm", repeats=3, bootstrap=3)
    together = method.predict_held_out(training, held_out, Context(0))
    assert_allclose(method.predict_held_out(training, held_out.take(np.arange(1, 100, 2)), Context(0)), together[1::2])
    assert np.mean((together - frame["y"][~TRAINING]) ** 2) < 0.7 * frame["y"].var()


def test_a_multinomial_outcome_is_not_predicted(frame):
    whole = problem_of(frame, "abcd", "kind", family="multinomial")
    assert Wqs().predict_held_out(*divided(whole, TRAINING), Context(0)) is None


def test_bwqs_predicts_by_its_posterior_mean(frame):
    training, held_out = divided(problem_of(frame, "abcd", covariates=["age"]), TRAINING)
    method, ctx = Bwqs(draws=50, warmup=50), Context(0)
    draws = method.fit(training, Context(0))["posterior"]
    slopes, coef = (part.mean(["chain", "draw"]).values for part in (draws["beta"] * draws["weight"], draws["coef"]))
    expected = held_out.design @ coef + quartiles(frame, TRAINING)[~TRAINING] @ slopes
    assert_allclose(method.predict_held_out(training, held_out, ctx), expected)
    assert "not converged" in ctx.warnings[0]


@pytest.mark.parametrize(
    ("method", "phrases"),
    [
        (Wqs(), ["a positive and a negative index", "each of 100 random splits, 40% of the rows", "100 bootstrap"]),
        (Wqs(direction="negative", split=1, q=None), ["features as they were", "999 permutations"]),
        (Wqs(repeats=1, subset=3, robust=True), ["In one random split", "subsets of 3 of the features", "sandwich"]),
        (Bwqs(direction="positive", q=10), ["in deciles", "held positive", "2,500 draws"]),
        (Lwqs(time="arm", direction="positive"), ["at each arm", "2 knots"]),
    ],
)
def test_the_methods_text_follows_the_options(frame, method, phrases):
    text = method.methods_text(problem_of(frame, "abcd", inputs={"time": "arm"}))
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert method.capabilities().scores_quantiles == bool(method.q)
