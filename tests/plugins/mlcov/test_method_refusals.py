import numpy as np
import pandas as pd
import pytest

import mixfw

LOG_CL = {"transform": [{"use": "log", "columns": ["CL"]}]}


@pytest.fixture
def frame(population):
    return population.assign(ONE=1, HALF=[1, 2] * 45, EXACT=np.exp(0.01 * population["WT"]))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({"outcome": "ETA"}, {}, "ETA holds -.*`log_outcome: false`"),
        (LOG_CL, {}, "`data.transform` already logs CL, and `log_outcome`"),
        ({"outcome": "ONE"}, {}, "ONE has one value"),
        ({"outcome": "EXACT", "features": "AGE", "covariates": "WT"}, {}, "leave nothing of EXACT"),
        ({"outcome": "SEX", "features": "WT", "events": {"SEX": "M"}}, {}, "cannot fit the family binomial"),
        ({"weights": "HALF"}, {}, "cannot honour `data.weights`"),
        ({"offset": "HALF"}, {}, "cannot honour `data.offset`"),
        ({}, {"log_outcome": ["V"]}, "`log_outcome` names 'V', which is no outcome"),
        ({}, {"candidates": {"V": ["WT"]}}, "`candidates` names 'V', which is no outcome"),
        ({}, {"candidates": {"CL": ["KA"]}}, "candidates.*has no column 'KA'"),
        ({}, {"plot_trends": "BSA"}, "plot_trends.*has no column 'BSA'"),
        ({}, {"min_votes": 3}, "`min_votes` is 3, but only 2 folds"),
        ({}, {"min_votes": 0}, "min_votes"),
        ({}, {"folds": "HALF", "min_votes": 3}, "`min_votes` is 3, but only 2 folds"),
        ({}, {"folds": 1}, "folds, 2 or more"),
        ({}, {"folds": 2.5}, "a whole number of folds"),
        ({}, {"folds": 91}, "more than the 90 subjects"),
        ({}, {"folds": "ONE"}, "ONE has one label"),
        ({}, {"lasso_folds": 2}, "folds, 3 or more"),
        ({}, {"lasso_folds": 46}, "more than the 45 subjects of a training set"),
        ({}, {"lasso_folds": "HALF"}, "at least 3 groups"),
        ({}, {"folds": "STAGE", "lasso_folds": "STAGE"}, "at least 3 groups"),
        ({}, {"final_model": {"depth": 3}}, "Did you mean 'max_depth'"),
    ],
)
def test_the_spec_is_refused(run, frame, data, options, words):
    with pytest.raises(mixfw.InputError, match=words):
        run(frame, data, **options)


@pytest.mark.parametrize(
    ("change", "data", "words"),
    [
        (lambda frame: frame[:29], {}, "at least 30 subjects, and only 29"),
        (lambda frame: pd.concat([frame[:29]] * 2), {"cluster": "ID"}, "at least 30 subjects, and only 29"),
        (lambda frame: pd.concat([frame, frame[:45]]), {}, "45 of the 135 rows repeat.*`data.cluster`"),
        (lambda frame: pd.concat([frame, frame.assign(AGE=1)]).sort_index(), {}, "90 of the 180 rows repeat"),
        (lambda frame: pd.concat([frame, frame[:1].assign(CL=1)]), {"cluster": "ID"}, "CL changes within the subject"),
        (lambda frame: pd.concat([frame.assign(CL=1.0), frame]), {"cluster": "ID"}, "CL is constant over the subjects"),
    ],
)
def test_the_rows_are_refused(run, frame, change, data, words):
    with pytest.raises(mixfw.InputError, match=words):
        run(change(frame).reset_index(drop=True), data)


def test_an_outcome_that_a_transform_logs_is_taken_once_that_is_stated(run):
    by_transform = run(data=LOG_CL | {"features": "SEX"}, log_outcome=False)
    np.testing.assert_allclose(by_transform["residual"], run(data={"features": "SEX"})["residual"])


def test_ids_that_nonmem_rounded_into_one_are_named_as_the_cause(population):
    rounded = population.assign(ID=110_000 + np.arange(len(population)) // 2 * 10)
    with pytest.raises(mixfw.InputError, match="IDFORMAT"):
        mixfw.fit("mlcov", rounded, outcome="CL", features=["WT", "AGE"], cluster="ID")
