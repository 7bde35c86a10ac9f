import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw_wqs.scoring import Scoring

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}


@pytest.mark.parametrize(("zeros", "scores"), [(60, [0, 2, 3]), (80, [0, 3])])
def test_repeated_cuts_are_kept(zeros, scores):
    values = np.maximum(np.arange(100.0) - zeros + 1, 0)[:, None]
    assert np.unique(Scoring.of(values, 4)(values)).tolist() == scores


def test_a_cut_at_the_maximum_counts_for_it():
    values = (np.arange(100) >= 10)[:, None] * 1.0
    assert np.unique(Scoring.of(values, 4)(values)).tolist() == [0, 3]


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


def test_the_default_interval_covers_the_true_total():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(200, 5)) + rng.normal(size=(200, 1)), columns=list("abcde"))
        frame["y"] = frame.apply(pd.qcut, q=4, labels=False) @ [0.3, 0.2, 0, 0, -0.2] + rng.normal(size=200)
        result = mixfw.fit("wqs", frame, outcome="y", features="a:e", repeats=15, bootstrap=10, jobs=1)
        covered.append(result["beta_total_lower"] < 0.3 < result["beta_total_upper"])
    assert np.mean(covered) >= 0.89  # 0.95 less three Monte Carlo errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "a"}, "two or more features"),
        ({"constrain": False}, "needs one direction"),
        ({"split": 0.05}, "more than half of its 6 training rows"),
        ({"split": 0.97}, "only 4 rows are left"),
        ({"split": "age"}, "must hold 1 for training rows"),
        ({"subset": 5}, "smaller subset"),
    ],
)
def test_refusals(cohort, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("wqs", cohort, **DATA | options)
