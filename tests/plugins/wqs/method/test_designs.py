"""wqs under the calibrated defaults, with survival outcomes, matched sets and surveys."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.discrete.conditional_models import ConditionalLogit

import mixfw
from mixfw.plugin.discoveries import discoveries_sentence
from mixfw_wqs import Wqs

ROWS = 450
DATA = {"features": "a:c", "covariates": ["age"]}
PINNED = {"split": "train", "bootstrap": 0, "q": None}
DESIGNS = {
    "survival": {"outcome": {"time": "time", "event": "died", "entry": "entry"}},
    "matched": {"outcome": "case", "matched": "trio"},
    "matched gaussian": {"outcome": "y", "matched": "trio"},
    "matched survival": {"outcome": {"time": "time", "event": "died"}, "matched": "trio"},
    "survey": {"outcome": "y", "weights": "w", "strata": "stratum", "cluster": "psu"},
    "survey survival": {"outcome": {"time": "time", "event": "died"}, "weights": "w", "strata": "stratum"},
}


@pytest.fixture
def study():
    """a raises each outcome and b lowers it."""
    rng, trio = np.random.default_rng(0), np.arange(ROWS) // 3
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)) + 0.5 * rng.normal(size=(ROWS, 1)), columns=[*"abc", "age"])
    eta = (0.9 * frame["a"] - 0.6 * frame["b"] + 0.2 * frame["age"]).values
    utility, time = (eta + rng.gumbel(size=ROWS)).reshape(-1, 3), rng.exponential(np.exp(-eta))
    return frame.assign(
        trio=trio,
        psu=trio // 5,
        stratum=trio // 10,
        train=trio // 5 % 5 // 3,
        w=rng.uniform(1, 4, ROWS),
        sex=rng.choice(["F", "M"], ROWS),
        y=eta + rng.normal(size=ROWS),
        case=1 * (utility == utility.max(axis=1, keepdims=True)).ravel(),
        time=np.minimum(time, 2),
        died=1 * (time < 2),
        entry=rng.uniform(0, 0.02, ROWS) * time.clip(max=2),
    )


def cox(rows, columns):
    return sm.PHReg(rows["time"], rows[columns], rows["died"], entry=rows["entry"], ties="efron").fit()


def conditional_logit(rows, columns):
    return ConditionalLogit(rows["case"], rows[columns], groups=rows["trio"]).fit(method="newton", disp=0)


@pytest.mark.parametrize(("design", "peer"), [("survival", cox), ("matched", conditional_logit)])
def test_weights_and_slopes_agree_with_statsmodels(study, design, peer):
    result = mixfw.fit("wqs", study, **DATA | DESIGNS[design] | PINNED)
    slopes = np.asarray(peer(study.query("train == 1"), [*"abc", "age"]).params)[:3]
    amounts = np.maximum([slopes, -slopes], 0)
    assert_allclose(result["weight"], amounts / amounts.sum(axis=1, keepdims=True), atol=1e-5)
    study[["up", "down"]] = result["exposure_index"].values.T
    expected = peer(study.query("train == 0"), ["up", "down", "age"])
    assert_allclose(result["beta"], np.asarray(expected.params)[:2], rtol=1e-5)
    assert_allclose(result["beta_se"], np.asarray(expected.bse)[:2], rtol=1e-4)


def test_a_surveys_validation_rows_are_a_domain_of_its_design(study):
    result = mixfw.fit("wqs", study, **DATA | DESIGNS["survey"] | PINNED, direction="positive")
    design, weights = (
        sm.add_constant(np.c_[study["age"], result["exposure_index"][0]]),
        study["w"] * (1 - study["train"]),
    )
    fit = sm.WLS(study["y"], design, weights).fit()
    influence = (design @ fit.normalized_cov_params.values)[:, 2] * weights * fit.resid
    pairs = influence.groupby(study["psu"]).sum().values.reshape(-1, 2)
    assert_allclose(result["beta"], fit.params.iloc[2])
    assert_allclose(result["beta_se"], np.linalg.norm(np.diff(pairs)))
    assert result["beta_se"].attrs["df"] == 15


def test_one_split_has_the_jackknife_interval_of_the_shared_regression(study):
    data = {"outcome": "y", "covariates": ["age"], "weights": "w", "cluster": "psu"}
    result = mixfw.fit("wqs", study, **data | PINNED, features="a:c", direction="positive")
    rows = study.assign(wqs=result["exposure_index"].values[0]).query("train == 0")
    expected = mixfw.fit("single", rows, **data, features="wqs")
    for part in ("", "_se", "_lower"):
        assert_allclose(result[f"beta{part}"], expected[f"effect{part}"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stratify": "sex", "subset": 2},
        {"modifier": "sex", "direction": "positive", "penalty": 0.2, "constrain": False},
    ],
)
@pytest.mark.parametrize("design", DESIGNS)
def test_options_combine_with_every_design(study, design, options):
    method = Wqs(repeats=3, bootstrap=6, **options)
    tree = mixfw.run({"data": DATA | DESIGNS[design], "methods": [method.entry()]}, study)["wqs"]
    assert tree["supported"].item()
    assert tree["selected"].values.tolist()[:2] == [True, "direction" not in options]
    assert tree["score"].idxmax() == "a"
    assert "nan" not in " ".join(method.findings(tree))
    assert next(method.plots(tree)).name == "weights"


@pytest.mark.slow
def test_the_default_interval_covers_the_total_of_overdispersed_counts():
    covered, options = [], {"family": "poisson", "q": None, "repeats": 5, "bootstrap": 0, "select": "equal_weight"}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(300, 3)) + rng.normal(size=(300, 1)), columns=list("abc"))
        frame["y"] = rng.negative_binomial(np.exp(frame @ [0.15, 0.1, 0.05]), 1 / 8)
        result = mixfw.fit("wqs", frame, outcome="y", features="a:c", seed=seed, **options)
        covered.append(result["beta_total_lower"] < 0.3 < result["beta_total_upper"])
    assert np.mean(covered) >= 0.85  # 0.95 less three Monte Carlo errors; the model's variance would cover about 0.5


def test_the_permutation_test_takes_a_survival_outcome(study):
    options = {"split": 1, "bootstrap": 0, "permutations": 19, "direction": "positive"}
    assert mixfw.fit("wqs", study, **DATA | DESIGNS["survival"] | options)["beta_p"] == 1 / 20


@pytest.mark.parametrize("outcome", ["died", {"time": "time", "event": "died"}])
def test_a_level_without_events_gets_the_penalty_and_a_coefficient(study, outcome):
    study.loc[study.query("died == 0").index[:20], "sex"] = "X"
    result = mixfw.fit("wqs", study, outcome=outcome, features="a:c", covariates="sex", repeats=3, bootstrap=5)
    assert result["penalized"]
    assert result["coef_upper"].sel(term="sex[X]") < 0
    assert result["split_beta"].notnull().all()


def test_a_feature_that_acts_in_opposite_ways_in_two_strata_is_found(study):
    study["y"] += study["c"] * np.where(study["sex"] == "M", 0.6, -0.6)
    options = DATA | {"outcome": "y", "repeats": 3, "bootstrap": 5}
    assert not mixfw.fit("wqs", study, **options)["selected"].sel(feature="c")
    assert mixfw.fit("wqs", study, **options, stratify="sex")["selected"].sel(feature="c")


@pytest.mark.parametrize(("direction", "found"), [("both", "ab"), ("positive", "a"), ("negative", "b")])
@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_the_default_rule_keeps_to_the_direction(study, family, direction, found):
    study["y"] = np.digitize(study["y"], [-0.7, 0.7])
    result = mixfw.fit("wqs", study, **DATA, outcome="y", family=family, direction=direction, repeats=3, bootstrap=5)
    assert "".join(result["feature"].values[result["selected"]]) == found


@pytest.mark.parametrize(("defaults", "rule"), [("calibrated", "conditional"), ("published", "equal_weight")])
def test_the_line_at_an_equal_share_is_drawn_only_where_it_selects(study, defaults, rule):
    method = Wqs(repeats=3, bootstrap=5)
    spec = {"defaults": defaults, "data": DATA | {"outcome": "y"}, "methods": [method.entry()]}
    tree = mixfw.run(spec, study)["wqs"]
    plot = next(method.plots(tree))
    assert tree["selected"].attrs["rule"] == rule
    assert bool(plot.figure.axes[0].lines) == ("equal share" in plot.caption) == (rule == "equal_weight")


@pytest.mark.filterwarnings("ignore:.*act against")
@pytest.mark.parametrize("design", ["survival", "matched"])
def test_a_model_without_an_intercept_needs_no_covariate(study, design):
    result = mixfw.fit("wqs", study, features="a:c", direction="positive", **PINNED, **DESIGNS[design])
    assert result.sizes["term"] == 0
    assert discoveries_sentence(result) == "Found to act in the positive direction, given the other features: a."
