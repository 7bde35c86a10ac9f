import numpy as np
import pytest

import mixfw
from mixfw_simulators.pk import Pk

SURVIVAL = {"outcome": {"time": "t", "event": "d"}}
GROUPS = {"by": "g", "groups": {"a": {}}}


def assert_refused(simulator, data, cause):
    with pytest.raises(mixfw.InputError, match=cause):
        mixfw.run({"data": {"simulate": simulator, "outcome": "y", "features": "z1"} | data, "methods": []})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"correlation": 0, "spearman": 0.2}, "correlation: .*`spearman`"),
        (GROUPS | {"groups": {"a": {"correlation": 0, "spearman": 0}}}, "groups.a: .*not both"),
        ({"correlation": [[1, 0.2, 0], [0.3, 1, 0], [0, 0, 1]]}, "correlation: .*not symmetric"),
        ({"spearman": [[1, 0], [0, 1]]}, "spearman: .*3 rows of 3"),
        ({"correlation": (0.5 * np.eye(3)).tolist()}, "diagonal"),
        ({"correlation": -0.5}, "not positive definite"),
        ({"spearman": 1}, "spearman: .*not positive definite"),
        ({"correlation": 1.2}, "correlation: should be less than or equal to 1"),
        ({"mean": [1, 2]}, "mean: it lists 2 values for 3 columns"),
        (GROUPS | {"groups": {"a": {"sd": [1]}}}, "groups.a.sd: it lists 1"),
        ({"sd": [1, 0, 1]}, "sd: should be greater than 0"),
        ({"sd": [1, True, 1]}, "sd: should be a number, not true"),
        ({"use": "gamma", "shape": 0}, "shape: should be greater than 0"),
        ({"use": "gamma", "rate": -1}, "rate: should be greater than 0"),
        ({"use": "gamma", "estimator": "mom"}, "estimator: .*no `like`"),
        ({"columns": None}, "columns: state the columns"),
        ({"columns": ["z1", "z1"]}, "'z1' is empty or stands twice"),
        ({"by": "g"}, "by: .*no `groups`"),
        ({"groups": {"a": {}}}, "under `by`"),
        (GROUPS | {"by": "z1"}, "already has a column z1"),
        (GROUPS | {"derive": {"g": "1"}}, "derive.g: .*groups"),
    ],
)
def test_stated_parameters(options, cause):
    assert_refused({"use": "normal", "columns": 3, "signal": "z2"} | options, {}, cause)


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({}, {"path": "a.csv"}, "`path` or from `simulate`, not both"),
        ({"noise": 1, "r2": 0.5}, {}, "noise: .*`r2`"),
        ({"r2": 1}, {}, "r2: should be less than 1"),
        ({"r2": 0.5, "signal": "3"}, {}, "signal: .*constant.*`r2`"),
        ({"theta": 2}, {"family": "poisson"}, "theta: .*negative_binomial.*poisson"),
        ({"link": "probit"}, {}, "link: .*binomial"),
        ({"r2": 0.5}, SURVIVAL, "r2: .*gaussian"),
        ({"signal": None}, {}, "outcome y is not a column.*no `signal`"),
        ({"signal": None, "noise": 2}, {"outcome": "z2"}, "noise: .*no `signal`"),
        ({}, {"outcome": "z2"}, "z2 is both"),
        ({"signal": "log(z1)"}, {}, r"signal: log\(z1\) has no finite value"),
        ({"signal": "normal()"}, {}, "signal: .*`derive`"),
        ({"signal": "'a'"}, {}, "signal: it gives text"),
        ({"derive": {"u": "v", "v": "1"}}, {}, "derive.u: there is no column 'v'"),
        ({"signal": "100*z1"}, {"family": "poisson"}, "too large"),
        ({"signal": "1000*z1"}, SURVIVAL, "too large"),
        ({"weibull_shape": 0.001, "signal": "0"}, SURVIVAL, "weibull_shape"),
        ({}, {"outcome": ["y", "u"]}, "map each of y, u"),
        ({"signal": {"why": "z1"}}, {}, "'why' is not under `data.outcome`"),
        ({}, {"family": "multinomial"}, "two or more levels"),
        ({}, {"family": "survival"}, "time: COLUMN"),
        ({"clusters": {"size": 2, "sd": 1}}, {}, "clusters: .*`data.cluster`"),
        ({}, {"offset": "time"}, "`data.offset`.*`derive`"),
    ],
)
def test_the_outcome_layer(options, data, cause):
    assert_refused({"use": "normal", "columns": 2, "signal": "z1"} | options, data, cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": 2}, "shape: .*estimated from `like`"),
        ({"spearman": 0.1}, "spearman: .*estimated from `like`"),
        ({"columns": 3}, "a count cannot choose"),
        ({"columns": ["a", "y"]}, "y holds -"),
        ({"columns": ["a", "zero"], "estimator": "gmle"}, "gmle .*zero is 0 on 1 of"),
        ({"columns": ["a", "sex"]}, "sex holds the text 'F'"),
        ({"columns": ["a", "girls"], "by": "sex"}, "girls is constant in like.csv where sex is M"),
        ({"columns": ["a", "rare"]}, "rare has fewer than 3 values"),
        ({"columns": ["early", "late"]}, "early and late share too few rows"),
        ({"columns": ["a", "age"], "by": "age"}, "age is also under `by`"),
        ({"by": "sax"}, "by: .*Did you mean 'sex'"),
        ({"like": "absent.csv"}, "like: there is no file"),
    ],
)
def test_a_real_table(like, cohort, options, cause):
    row, a = cohort.index, cohort["a"]
    real = cohort.assign(
        zero=row, girls=a.where(cohort["sex"] == "F", 1), rare=a[:2], early=a.where(row < 60), late=a.where(row >= 60)
    )
    assert_refused({"use": "gamma", "like": like(real), "columns": "a:c"} | options, {}, cause)


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({"use": "genotypes", "markers": 5}, {}, r"more `qtl` \(10\) than `markers` \(5\)"),
        ({"use": "genotypes", "markers": 10, "maf": 0.001, "rows": 5}, {}, "qtl: only 0 markers vary"),
        ({"use": "genotypes", "markers": 3, "maf": 0.001, "rows": 5, "qtl": "m1"}, {}, "m1 has one genotype"),
        ({"use": "genotypes", "markers": 3, "qtl": ["m4"]}, {}, "qtl: .*no column 'm4'"),
        ({"use": "genotypes", "maf": [0.4, 0.1]}, {}, "backwards"),
        ({"use": "genotypes", "qtl": 0}, {}, "`heritability: 0`"),
        ({"use": "genotypes"}, {"family": "poisson"}, "not poisson"),
        ({"use": "expression"}, SURVIVAL, "not survival"),
        ({"use": "expression"}, {"outcome": "g1"}, "already has a column g1"),
        ({"use": "expression", "hidden": 0, "confounding": 2}, {}, "confounding: .*no `hidden`"),
        ({"use": "pk", "noise": 0.2}, {"outcome": "CL"}, "noise: .*`omega`"),
        ({"use": "pk"}, {"outcome": "Q"}, "Q is not a column.*no `signal`"),
        ({"use": "normla"}, {}, "no simulator 'normla' is installed. Did you mean 'normal'"),
    ],
)
def test_the_other_simulators(options, data, cause):
    assert_refused(options, data, cause)


def test_a_table_beyond_the_memory(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(Pk, "draw", exhausted)
    assert_refused("pk", {}, "rows: .*does not fit in memory")
