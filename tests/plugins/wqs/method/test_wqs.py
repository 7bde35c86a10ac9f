import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr

import mixfw
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.plugin import Block, Column, Context, Problem
from mixfw_wqs import Wqs

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}
QUICK = {"repeats": 3, "bootstrap": 4}
PINNED = {"direction": "positive", "split": "train", "bootstrap": 0}
CLASSICAL = {"variance": "classical"}
OUTCOMES = {
    "gaussian": {"outcome": "y"},
    "binomial": {"outcome": "case"},
    "poisson": {"outcome": "count", "family": "poisson", "offset": "log_time"},
    "negative_binomial": {"outcome": "count", "family": "negative_binomial"},
    "multinomial": {"outcome": "kind", "family": "multinomial"},
}


@pytest.fixture
def survey():
    """a raises each outcome and b lowers it."""
    rng, rows = np.random.default_rng(1), 400
    frame = pd.DataFrame(rng.normal(size=(rows, 3)) + 0.5 * rng.normal(size=(rows, 1)), columns=list("abc"))
    frame = frame.assign(age=rng.uniform(20, 70, rows), sex=rng.choice(["F", "M"], rows), site=np.arange(rows) // 5)
    frame = frame.assign(
        train=(frame["site"] % 5 < 2) * 1, w=rng.uniform(1e3, 5e3, rows), log_time=rng.normal(size=rows) / 4
    )
    eta = 0.7 * frame["a"] - 0.4 * frame["b"]
    return frame.assign(
        y=eta + rng.normal(size=rows),
        case=(eta + rng.logistic(size=rows) > 0) * 1,
        count=rng.poisson(3 * np.exp(eta / 2 + frame["log_time"])) * (rng.random(rows) > 0.3),
        kind=np.argmax(np.array([0 * eta, eta, -eta]) + rng.gumbel(size=(3, rows)), axis=0),
    )


def held_out(frame, result):
    return frame.assign(wqs=result["exposure_index"].values[0]).query("train == 0")


def test_a_split_file_follows_the_input_rows_even_where_some_are_dropped(cohort, tmp_path):
    cohort["train"] = np.arange(120) % 3 == 0
    cohort["train"] = cohort["train"].astype(int)
    cohort.loc[[1, 50], "a"] = np.nan
    cohort[["train"]].to_csv(tmp_path / "split.csv", index=False)
    by_file = mixfw.fit("wqs", cohort, **DATA, split={"path": tmp_path / "split.csv"})
    assert by_file["beta"].equals(mixfw.fit("wqs", cohort, **DATA, split="train")["beta"])
    with pytest.raises(mixfw.InputError, match="has 120 rows and the data frame has 118"):
        mixfw.fit("wqs", cohort.dropna(), **DATA, split={"path": tmp_path / "split.csv"})


def test_identical_scores_share_their_weight(cohort):
    with pytest.warns(mixfw.AnalysisWarning, match="identical scores share their weight equally: a, d"):
        twins = mixfw.fit("wqs", cohort.assign(d=cohort["a"] ** 2), **DATA | {"features": list("abcd")})
    alone = mixfw.fit("wqs", cohort, **DATA)
    np.testing.assert_allclose(2 * twins["weight"].sel(feature="d"), alone["weight"].sel(feature="a"))
    np.testing.assert_allclose(twins["beta"], alone["beta"])


def test_a_rare_level_drops_no_split(cohort):
    cohort.loc[0, "sex"] = "X"
    result = mixfw.fit("wqs", cohort, **DATA, repeats=20)
    assert result["split_beta"].notnull().sum() == 40
    assert result["coef"].notnull().all()


@pytest.mark.slow
def test_the_default_interval_covers_the_true_total():
    covered = []
    for seed in range(50):
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(200, 5)) + rng.normal(size=(200, 1))
        outcome = quantile_scores(features, quantile_cuts(features, 4)) @ [0.3, 0.2, 0, 0, -0.2] + rng.normal(size=200)
        problem = Problem(
            "gaussian", Column("y", outcome), Block.of(map(Column, "abcde", features.T)), (), np.arange(200)
        )
        result = Wqs(repeats=10, bootstrap=10).fit(problem, Context(seed))
        covered.append(result["beta_total_lower"] < 0.3 < result["beta_total_upper"])
    assert np.mean(covered) >= 0.86  # 0.95 less three Monte Carlo errors


@pytest.mark.parametrize(
    "options",
    [
        {"stratify": "sex", "penalty": 0.2, "average": "median"},
        {"stratify": "sex", "subset": 2, "weights": "w", "cluster": "site"},
        {"direction": "positive", "constrain": False, "penalty": 0.2, "q": None},
    ],
)
@pytest.mark.parametrize("family", OUTCOMES)
def test_options_combine_in_every_family(survey, family, options):
    result = mixfw.fit("wqs", survey, **DATA | OUTCOMES[family] | QUICK | options)
    np.testing.assert_allclose(result["weight"].sum("feature"), 1)
    assert (result["beta_se"] > 0).all()
    assert result["unconverged_share"] == 0
    assert result["score"].sel(feature="a") > 2 * result["score"].sel(feature="c")
    assert all("long_name" in array.attrs for array in result.data_vars.values())
    assert ("joint" in result) == (family != "multinomial")


@pytest.mark.parametrize("options", [{"penalty": 0.3}, {"subset": 2, "constrain": False}, {"modifier": "sex"}])
@pytest.mark.parametrize("family", list(OUTCOMES)[:4])
def test_a_modifier_combines_too(survey, family, options):
    result = mixfw.fit(
        "wqs", survey, **DATA | OUTCOMES[family] | QUICK | {"modifier": "age"} | options, direction="positive"
    )
    assert result["unconverged_share"] == 0
    assert result["score"].idxmax() == "a"
    assert result["supported"]
    assert result["interaction_p"] > 0.001


def test_a_modifier_converges_in_the_wrong_direction_too(survey):
    options = {"outcome": "case", "features": ["a", "c", "w"], "modifier": "sex", "direction": "negative"}
    assert mixfw.fit("wqs", survey, **DATA | options, repeats=2, bootstrap=50)["unconverged_share"] == 0


def test_a_modifier_does_not_turn_the_index_round(survey):
    survey["y"] += survey["a"] * np.where(survey["sex"] == "M", 3, 0)
    result = mixfw.fit("wqs", survey, **DATA, modifier="sex", direction="negative", repeats=5, bootstrap=50)
    assert result["weight"].sel(feature="a") < 0.05


def test_clustered_weighted_errors_agree_with_statsmodels(survey):
    result = mixfw.fit(
        "wqs", survey, **DATA | PINNED, weights="w", cluster="site", offset="log_time", variance="classical"
    )
    rows = held_out(survey, result)
    expected = smf.wls("I(y - log_time) ~ wqs + age + sex", rows, weights=rows["w"]).fit(
        cov_type="cluster", cov_kwds={"groups": rows["site"]}, use_t=True
    )
    found = [result[name].item() for name in ("beta", "beta_se", "beta_lower", "beta_upper")]
    np.testing.assert_allclose(found, [expected.params["wqs"], expected.bse["wqs"], *expected.conf_int().loc["wqs"]])


def test_joint_averages_a_modifier_over_the_rows(survey):
    result = mixfw.fit("wqs", survey, **DATA | PINNED | {"outcome": "case"}, modifier="age")
    rows = held_out(survey, result).assign(age=survey["age"] - survey["age"].mean())
    expected = smf.logit("case ~ wqs * age + sex", rows).fit(disp=0)
    np.testing.assert_allclose(result["joint"], expected.params["wqs"] * np.arange(4), rtol=1e-6)
    np.testing.assert_allclose(result["joint_se"], expected.bse["wqs"] * np.arange(4), rtol=1e-6)
    np.testing.assert_allclose(result["aic"], expected.aic)
    assert result["joint"].attrs["scale"] == "log odds ratio"
    risk, case = expected.predict(), rows["case"].to_numpy() == 1
    np.testing.assert_allclose(result["auc"], np.mean(risk[case][:, None] > risk[~case]), atol=0.005)


def test_strata_get_the_weights_of_their_own_rows(survey):
    options = {"outcome": "y", "features": "a:c", "q": None} | PINNED
    together = mixfw.fit("wqs", survey, **options, stratify="sex")
    apart = {sex: mixfw.fit("wqs", rows, **options) for sex, rows in survey.groupby("sex")}
    for name in ("weight", "beta"):
        np.testing.assert_allclose(together[name][0], [one[name][0] for one in apart.values()], atol=1e-9)
    net = sum(np.mean(survey["sex"] == sex) * one["beta"] * one["weight"] for sex, one in apart.items())[0]
    np.testing.assert_allclose(together["score"], net / net.sum(), atol=1e-9)


def test_a_level_lacks_the_direction_that_it_was_not_given(survey):
    result = mixfw.fit(
        "wqs", survey, **DATA | OUTCOMES["multinomial"] | QUICK, direction={1: "positive", 2: "negative"}
    )
    assert result["beta"].notnull().values.tolist() == [[True, False], [False, True]]
    assert result["weight"].notnull().all("feature").values.tolist() == [[True, False], [False, True]]
    np.testing.assert_allclose(result["beta_total"], result["beta"].sum("direction"))
    assert not result["sign"].any()


def test_the_median_is_taken_over_splits_and_keeps_the_pooled_error(survey):
    mean, median = (mixfw.fit("wqs", survey, **DATA | QUICK, average=average) for average in ("mean", "median"))
    middle = mean["split_weight"].median("split")
    np.testing.assert_allclose(median["weight"], middle / middle.sum("feature"))
    np.testing.assert_allclose(median["beta"], mean["split_beta"].median("split"))
    np.testing.assert_allclose(median["beta_se"], mean["beta_se"])


@pytest.mark.parametrize(("zero_model", "terms"), [("full", 3), ("covariates", 3), ("constant", 1)])
def test_the_zero_part_has_the_terms_that_it_is_given(survey, zero_model, terms):
    result = mixfw.fit("wqs", survey, **DATA | OUTCOMES["poisson"] | PINNED, zeros="inflated", zero_model=zero_model)
    assert result["zero_coef"].count() == terms
    assert ("zero_beta" in result) == (zero_model == "full")
    assert "joint" not in result


@pytest.mark.parametrize("options", [{"outcome": "y"}, {"outcome": "case", "stratify": "sex"}])
def test_without_a_holdout_only_the_permutation_test_is_given(survey, options):
    options = DATA | options | {"split": 1, "bootstrap": 0, "permutations": 39}
    result = mixfw.fit("wqs", survey, **options, direction="positive")
    assert (result["beta_p"] == 1 / 40).all()
    assert result["supported"]
    for name in ("beta_se", "beta_lower", "beta_total_upper", "joint_lower", "coef_p"):
        assert result[name].isnull().all()
    wrong_way = mixfw.fit("wqs", survey.assign(b=-survey["b"]), **options | {"features": "a:b"}, direction="negative")
    assert (wrong_way["beta_p"] == 1).all()


def test_without_the_penalty_a_level_without_events_is_named_and_leaves_the_slope_of_the_other_rows(survey):
    survey.loc[survey.query("case == 0").index[:30], "sex"] = "X"
    with pytest.warns(mixfw.AnalysisWarning, match=r"cannot estimate sex\[X\]"):
        result = mixfw.fit("wqs", survey, **DATA | PINNED | {"outcome": "case"}, defaults="published")
    expected = smf.logit("case ~ wqs + age + sex", held_out(survey, result).query("sex != 'X'")).fit(disp=0)
    np.testing.assert_allclose(result["beta"], expected.params["wqs"], rtol=1e-6)
    assert result["coef"].sel(term="sex[X]").isnull()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("train == 1", "fits for the weights of a, b, c did not converge"),
        ("train == 0", "the positive index.* diverge"),
    ],
)
def test_separation_by_the_features_fails_only_without_the_penalty(survey, rows, message):
    options = DATA | PINNED | {"outcome": "case", "q": None}
    index = mixfw.fit("wqs", survey, **options)["exposure_index"].values[0]
    survey["case"] = np.where(survey.eval(rows), index > 0, survey["case"])
    with pytest.raises(mixfw.FitError, match=message):
        mixfw.fit("wqs", survey, **options, sparse="unpenalized")
    result = mixfw.fit("wqs", survey, **options)
    assert result["unconverged_share"] == 0
    assert result["beta_lower"] > 0
    assert result["score"].idxmax() == "a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (OUTCOMES["poisson"] | CLASSICAL, "times as much as a Poisson distribution allows"),
        ({"direction": "negative"}, "act against the index's direction, which biases it: a"),
        ({"features": ["a", "w"], "q": None}, "spreads differ more than twofold"),
        ({"features": ["a", "train"]}, "Tied values leave some quantile groups empty for train"),
        ({"outcome": "w"}, "the weights mean nothing"),
        ({"cluster": "site", "split": "case", "repeats": 1}, "rows of one site on both sides"),
        ({"cluster": "count"} | CLASSICAL, r"With only \d+ clusters, the intervals may be too narrow"),
        ({"cluster": "site", "split": 0.65} | CLASSICAL, "With only 28 clusters.*that validate in a split"),
    ],
)
def test_warnings(survey, options, message):
    with pytest.warns(mixfw.AnalysisWarning, match=message):
        mixfw.fit("wqs", survey, **DATA | QUICK | options)


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        (OUTCOMES["multinomial"] | QUICK | {"stratify": "sex"}, {"weights_4", "split_weights", "index", "residuals"}),
        (
            {"outcome": "case", "direction": "positive", "split": 1, "bootstrap": 0, "permutations": 5},
            {"roc", "permutations"},
        ),
        (OUTCOMES["poisson"] | QUICK | {"zeros": "inflated", "modifier": "sex", "direction": "positive"}, {"weights"}),
    ],
)
def test_results_are_worded_and_drawn_and_their_spec_runs_again(survey, options, figures):
    data = DATA | {key: options[key] for key in options.keys() - Wqs.model_fields.keys()}
    own = {key: options[key] for key in options.keys() - data.keys()}
    tree = mixfw.run({"data": data, "methods": [{"use": "wqs", **own}]}, survey)
    xr.testing.assert_identical(mixfw.run(json.loads(tree.attrs["spec"]), survey), tree)
    assert "changes the log" in next(Wqs(**own).findings(tree["wqs"]))
    row_level = {plot.name: plot.row_level for plot in Wqs(**own).plots(tree["wqs"])}
    assert figures <= row_level.keys()
    assert list(filter(row_level.get, row_level)) == ["index", "residuals"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "a"}, "two or more features"),
        ({"constrain": False}, "`constrain: false` needs one direction"),
        ({"modifier": "age"}, "`modifier` needs one direction"),
        ({"split": 1}, "`split: 1`.* needs one direction"),
        ({"split": 0.02}, "more than half of its 8 training rows"),
        ({"split": 0.99}, "only 4 rows are left"),
        ({"split": 0.9999}, "only 0 rows are left"),
        ({"split": "age"}, "must hold 1 for training rows"),
        ({"split": "train", "repeats": 5}, "Remove `repeats`"),
        ({"split": 1, "repeats": 5, "direction": "positive"}, "no holdout to repeat"),
        ({"subset": 5}, "smaller subset"),
        ({"subset": 2, "bootstrap": 0}, "Raise `bootstrap`"),
        ({"permutations": 999}, "`permutations` needs `split: 1`"),
        ({"zero_model": "full"}, "needs `zeros: inflated`"),
        ({"zeros": "inflated"}, "`zeros` is for counts"),
        ({"zeros": "inflated", "outcome": "visits", "family": "poisson"}, "visits has no zeros"),
        ({"modifier": "age", "stratify": "sex"}, "Remove one of them"),
        ({"stratify": "age"}, "age is not categorical"),
        ({"stratify": "a"}, "a is the outcome or a feature"),
        ({"stratify": "flat"}, "flat has one value"),
        ({"stratify": "rare"}, "level '1' of rare has 3 training rows"),
        ({"outcome": "rare"}, "level '1' of rare has 3 training rows"),
        ({"cluster": "case"}, "1 cluster"),
        ({"direction": {"1": "positive"}}, "only a multinomial outcome"),
        (OUTCOMES["multinomial"] | {"direction": {"1": "positive"}}, "each of the levels 1, 2"),
        (OUTCOMES["multinomial"] | {"direction": "positive", "modifier": "age"}, "takes no `modifier`"),
        (OUTCOMES["multinomial"] | {"offset": "log_time"}, "no place for `data.offset`"),
        (OUTCOMES["multinomial"] | {"direction": "positive", "split": 1}, "cannot take a multinomial"),
        ({"direction": "positive", "split": 1, "weights": "w"}, "cannot take `data.weights`"),
        ({"direction": "positive", "split": 1, "cluster": "site"}, "cannot take `data.cluster`"),
        ({"direction": "positive", "split": 1, "matched": "site"}, "cannot take `data.matched`"),
        (OUTCOMES["poisson"] | {"zeros": "inflated", "matched": "site"}, "no model of added zeros"),
        ({"outcome": {"time": "w", "event": "rare"}}, "level 'event' of rare has 3 training rows"),
    ],
)
def test_refusals(survey, options, message):
    frame = survey.assign(visits=survey["count"] + 1, flat=1, rare=(survey.index < 8) * 1)
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("wqs", frame, **DATA | options)


def test_imputations_pool_the_modifiers_levels_that_they_share(survey):
    rare = survey.assign(sex=survey["sex"].mask(survey.index < 40, "X"))
    stacked = pd.concat([rare.assign(imp=1), survey.assign(imp=2)], ignore_index=True)
    options = DATA | PINNED | {"modifier": "sex"}
    pooled = mixfw.fit("wqs", stacked, **options, imputations="imp")["interaction"]
    each = [mixfw.fit("wqs", one, **options)["interaction"].sel(modifier_term="sex[M]") for one in (rare, survey)]
    assert pooled["modifier_term"].values.tolist() == ["sex[M]"]
    np.testing.assert_allclose(pooled, np.mean(each))
