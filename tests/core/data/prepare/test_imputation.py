import json

import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw import InputError


def with_gaps(rows=2000, seed=0):
    """The whole table, and that in which gaps are commoner where the outcome is high."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=rows)
    logs = 0.7 * (common[:, None] + rng.normal(size=(rows, 3)))
    frame = pd.DataFrame(np.exp(logs), columns=["a", "b", "c"])
    frame["age"] = np.round(50 + 5 * common + 8 * rng.normal(size=rows))
    frame["sex"] = np.where(common + rng.logistic(size=rows) > 0, "M", "F")
    frame["race"] = 1 + np.argmax(np.outer(common, [0, 1, -1]) + rng.gumbel(size=(rows, 3)), axis=1)
    frame["y"] = 0.5 * logs[:, 0] + 0.05 * frame["age"] + (frame["sex"] == "M") + (frame["race"] == 2)
    frame["y"] += rng.normal(size=rows)
    chance = np.where(frame["y"] > frame["y"].median(), 0.45, 0.05)
    return frame, frame.assign(**{name: frame[name].mask(rng.uniform(size=rows) < chance) for name in GAPPED})


GAPPED = ["a", "age", "sex", "race"]
KEYS = {"covariates": ["age", "sex", "race"], "transform": ["log"], "impute": 3}


def imputations(planned, frame, keys=KEYS, **others):
    return planned(keys, {"cohort.csv": frame}, **others).outcomes[0].prepared


def test_imputed_values_follow_the_lost_ones_and_seen_ones_stay(planned):
    whole, frame = with_gaps()
    each = imputations(planned, frame)
    assert each[0].column("race").levels == ("1", "2", "3")
    truths = {"a": np.log(whole["a"]), "age": whole["age"], "sex": whole["sex"] == "M", "race": whole["race"] == 2}
    for name, truth in truths.items():
        gaps, truth = frame[name].isna().to_numpy(), truth.to_numpy(float)
        values = np.array([one.column(name).design[:, 0] for one in each])
        np.testing.assert_allclose(values[:, ~gaps] - truth[~gaps], 0, atol=1e-12)
        assert abs(truth[gaps].mean() - truth[~gaps].mean()) > 0.3 * truth.std()
        assert abs(values[:, gaps].mean() - truth[gaps].mean()) < 0.15 * truth.std()
        assert values[:, gaps].std() == pytest.approx(truth[gaps].std(), rel=0.12)


def test_the_seed_fixes_the_draws(planned):
    frame = with_gaps(200)[1]
    first, again, other = (
        [one.column("age").values for one in imputations(planned, frame, seed=seed)] for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first[0], first[1])


@pytest.mark.parametrize("is_stated", [True, False], ids=["lod", "filled by the laboratory"])
def test_non_detects_are_drawn_under_their_limits_with_the_outcomes_help(planned, is_stated):
    whole, frame = with_gaps()
    under = (frame["a"] < 1).to_numpy()
    lod = [{"use": "lod", "limit": 1, "columns": "a"}] * is_stated
    plan = planned(KEYS | {"transform": [*lod, "log"]}, {"cohort.csv": frame.assign(a=frame["a"].mask(under, 0.5))})
    drawn = np.array([one.column("a").values[under] for one in plan.outcomes[0].prepared])
    true, y = np.log(whole["a"][under]), whole["y"][under]
    assert drawn.max() < 0
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [true.mean(), true.std()], atol=0.07)
    assert np.corrcoef(drawn.ravel(), np.tile(y, 3))[0, 1] == pytest.approx(np.corrcoef(true, y)[0, 1], abs=0.06)
    assert plan.outcomes[0].analysis.detection_rates["a"] == pytest.approx((frame["a"].dropna() >= 1).mean())


def test_an_auxiliary_column_sharpens_the_draws(planned):
    whole, frame = with_gaps(400)
    frame["born"] = (2020 - whole["age"]).mask(np.arange(400) < 4)
    errors = [
        np.abs(imputations(planned, frame, KEYS | keys)[0].column("age").values - whole["age"]).mean()
        for keys in ({"auxiliary": "born"}, {})
    ]
    assert errors[0] < errors[1] / 5


@pytest.mark.parametrize("size", [4, 40])
def test_a_cluster_tells_of_its_rows(planned, size):
    rng, site = np.random.default_rng(1), np.arange(800) // size
    age = rng.normal(size=800)[site] + 0.3 * rng.normal(size=800)
    gaps = rng.uniform(size=800) < 0.2
    frame = with_gaps(800)[0].assign(site=site, age=np.where(gaps, np.nan, age))
    drawn = imputations(planned, frame, KEYS | {"cluster": "site"})[0].column("age").values
    assert np.corrcoef(drawn[gaps], age[gaps])[0, 1] > 0.75


def test_a_subjects_records_share_what_belongs_to_the_subject(planned):
    whole = with_gaps(400)[0].assign(subject=np.arange(400) // 4)
    age = whole.groupby("subject")["age"].transform("first")
    frame = whole.assign(age=age.mask((whole["subject"] < 20) | (whole.index % 7 == 0)))
    drawn = pd.Series(imputations(planned, frame, KEYS | {"cluster": "subject"})[0].column("age").values)
    assert (drawn.groupby(whole["subject"]).nunique() == 1).all()
    np.testing.assert_array_equal(drawn[80:], age[80:])


def test_subgroups_keep_their_own_slopes(planned):
    rng, frame = np.random.default_rng(1), with_gaps(1000)[0]
    slope = np.where(frame["sex"] == "M", 1, -1)
    frame["y"] = slope * np.log(frame["a"]) + 0.5 * rng.normal(size=1000)
    frame["a"] = frame["a"].mask(rng.uniform(size=1000) < 0.4)
    plan = planned(KEYS, {"cohort.csv": frame}, variants={"sexes": {"by": "sex"}, "complete": {"impute": None}})
    for sex, expected in {"M": 1, "F": -1}.items():
        problem = plan.variants[f"sexes/{sex}"].outcomes[0].prepared[0].problem
        assert np.polyfit(problem.feature_matrix[:, 0], problem.outcome.values, 1)[0] == pytest.approx(
            expected, abs=0.1
        )
    assert plan.variants["complete"].outcomes[0].analysis.rows_used == frame["a"].notna().sum()


def test_a_row_without_its_outcome_is_dropped_and_a_whole_table_is_fitted_once(planned):
    frame = with_gaps(100)[0]
    (outcome,) = planned(KEYS, {"cohort.csv": frame.assign(y=frame["y"][5:])}).outcomes
    assert (outcome.analysis.rows_used, len(outcome.prepared)) == (95, 1)
    assert "so there is one table" in outcome.analysis.warnings[-1]


@pytest.mark.parametrize(
    ("spoil", "keys", "others", "message"),
    [
        (lambda frame: frame, {"imputations": "race"}, {}, "Keep one"),
        (lambda frame: frame, {}, {"validate": {"folds": 3}}, "held-out rows would bring theirs"),
        (lambda frame: frame.assign(b=frame["b"][:5]), {}, {}, "b has fewer than 10 values"),
        (lambda frame: frame.assign(b=np.nan), {}, {}, "b is missing in every row|b is empty|no value"),
        (lambda frame: frame.assign(a=frame["a"].mask(frame.index == 150, 0)), {}, {}, "value 0 on row 152"),
    ],
)
def test_refusals(planned, spoil, keys, others, message):
    with pytest.raises(InputError, match=message):
        planned(KEYS | keys, {"cohort.csv": spoil(with_gaps(200)[1])}, **others)


def test_the_results_describe_the_imputation():
    frame = with_gaps(200)[1].assign(died=np.resize([0, 1, 1], 200))
    data = KEYS | {"outcome": {"time": "b", "event": "died"}, "features": ["a", "c"]}
    tree = mixfw.run({"data": data, "methods": ["single"]}, frame)
    text = " ".join(json.loads(tree.attrs["methods_text"])["paragraphs"])
    assert f"a ({frame['a'].isna().mean():.1%})" in text
    assert "3 times by chained equations" in text
    assert "Nelson-Aalen cumulative hazard" in text
    seen, imputed = (own for own in json.loads(tree.attrs["samples"])["imputed"]["b"] if own["column"] == "sex")
    assert seen["percent"]["M"] == pytest.approx(100 * (frame["sex"].dropna() == "M").mean())
    assert imputed["n"] == frame["sex"].isna().sum()


@pytest.mark.slow
def test_the_pooled_regression_is_that_of_mice():
    """mice 3.19.0 with m = 60 on the logged features, then pool(lm(y ~ .)). Both sides have Monte Carlo error."""
    slopes = {"a": 0.5251, "b": -0.0754, "c": 0.0075, "age": 0.05107, "sex[M]": 0.9293, "race[2]": 1.2437}
    errors = np.array([0.0771, 0.0687, 0.0735, 0.00615, 0.1368, 0.1603])
    data = KEYS | {"outcome": "y", "features": "a:c", "impute": 40, "variance": "classical"}
    fit = mixfw.run({"data": data, "methods": [{"use": "qgcomp", "q": None}]}, with_gaps(400)[1])["qgcomp"].ds
    fit = fit.sel(term=list(slopes))
    assert np.abs((fit["coef"].values - list(slopes.values())) / errors).max() < 0.4
    np.testing.assert_allclose(fit["coef_se"], errors, rtol=0.15)
