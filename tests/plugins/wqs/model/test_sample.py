import numpy as np
import pandas as pd
import pytest

from mixfw_wqs.model.sample import ScoredProblem
from problems import problem_of


def quartile_scores(values):
    return ScoredProblem(problem_of(pd.DataFrame({"a": values[:, 0], "y": 0.0}), "a"), 4).sample.scores


@pytest.mark.parametrize(("zeros", "scores"), [(60, [0, 2, 3]), (80, [0, 3])])
def test_repeated_cuts_are_kept(zeros, scores):
    values = np.maximum(np.arange(100.0) - zeros + 1, 0)[:, None]
    assert np.unique(quartile_scores(values)).tolist() == scores


def test_a_cut_at_the_maximum_counts_for_it():
    values = (np.arange(100) >= 10)[:, None] * 1.0
    assert np.unique(quartile_scores(values)).tolist() == [0, 3]


def test_joint_percentiles_that_lie_on_cuts_score_below_them():
    rng = np.random.default_rng(0)
    for rows in range(60, 70):
        frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcdy"))
        assert (ScoredProblem(problem_of(frame, "abcd"), 8).joint_steps().T == [0, 2, 4, 6]).all()
