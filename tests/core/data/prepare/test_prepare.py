import numpy as np
import pandas as pd
import pytest

from mixfw import InputError
from mixfw.data.assembly.shaping import shape
from mixfw.data.prepare import Extras, prepare
from mixfw.data.readers.frame import read_frame
from mixfw.spec.models import DataSpec
from mixfw.spec.registry import installed


def prepared(frame, also=(), **keys):
    data = DataSpec.parse({"outcome": "y", "features": "a"} | keys)
    (shaped,) = shape(read_frame(frame), data)
    ready = prepare(data, data.outcome, shaped, Extras(also), installed())
    assert ready.problem.n_rows
    return ready


@pytest.mark.parametrize(
    ("selectors", "chosen"),
    [
        ("a:c", ["a:c"]),
        ("b:c", ["b", "c"]),
        (["c", "?"], ["c", "a", "b"]),
        ("x[1]", ["x[1]"]),
        ("a:c:153", ["a:c", "x[1]", "153"]),
        (153, ["153"]),
        (["A", "B:C"], ["a", "b", "c"]),
    ],
)
def test_an_exact_name_wins_over_a_range_or_a_glob(cohort, selectors, chosen):
    frame = cohort.assign(**dict.fromkeys(["a:c", "x[1]", "153", "x1"], cohort["a"])).rename(columns={"y": "out"})
    assert prepared(frame, outcome="out", features=selectors).problem.feature_names == chosen


@pytest.mark.parametrize(
    ("values", "categorical", "terms"),
    [
        ([10, 2, 1.0], ["g"], ["g[2]", "g[10]"]),
        (["10", "2.0", "01"], ["g"], ["g[2]", "g[10]"]),
        ([10, 2, 1], {"g": 2}, ["g[1]", "g[10]"]),
        (["Yes", " no", "None"], [], ["g[None]", "g[Yes]"]),
        ([1, "other", 2], "g", ["g[2]", "g[other]"]),
        (pd.Categorical([3, 1, 2]), [], ["g[2]", "g[3]"]),
    ],
)
def test_a_factors_reference_is_its_first_level_in_sorted_order(cohort, values, categorical, terms):
    frame = cohort.assign(g=pd.Series(values).take(np.arange(120) % 3).reset_index(drop=True))
    problem = prepared(frame, covariates="g", categorical=categorical).problem
    assert problem.terms == ["Intercept", *terms]
    assert problem.design.sum(axis=0).tolist() == [120, 40, 40]


@pytest.mark.parametrize(("rows", "more"), [(1, ""), (2, " and in 1 more row"), (3, " and in 2 more rows")])
def test_a_refusal_counts_the_other_rows_at_fault(cohort, rows, more):
    cohort.loc[: rows - 1, "a"] = 0
    with pytest.raises(InputError, match=rf"on row 0 of the data frame{more}\. "):
        prepared(cohort, transform="log")


def test_only_gaps_in_used_columns_drop_rows(cohort):
    cohort.loc[[0, 1], "a"] = cohort.loc[[1, 2, 3], "b"] = cohort.loc[[4], "c"] = np.nan
    found = prepared(cohort, also=["b"])
    assert found.missing == {"b": 3, "a": 2}
    assert found.problem.rows.tolist() == list(range(4, 120))


def test_a_level_seen_only_in_dropped_rows_gets_no_term(cohort):
    cohort.loc[0, ["a", "sex"]] = [np.nan, "A"]
    assert prepared(cohort, covariates="sex").problem.terms == ["Intercept", "sex[M]"]


def test_transforms_run_in_order_on_the_rows_used(cohort):
    cohort.loc[0, ["a", "y"]] = [0, np.nan]
    logs = np.log(cohort["a"][1:])
    problem = prepared(cohort, transform=["log", "standardize"]).problem
    np.testing.assert_allclose(problem.feature_matrix[:, 0], (logs - logs.mean()) / logs.std())


def test_keys_stay_as_typed(cohort):
    frame = cohort.assign(key=[f"{row:03}" for row in range(120)], home=["7", "007"] * 60)
    problem = prepared(frame, id="key", cluster="home").problem
    assert problem.rows[7] == "007"
    assert problem.cluster.levels == ("007", "7")


def test_a_level_that_looks_like_a_gap_gets_a_warning(cohort):
    cohort.loc[:9, "sex"] = "N/A"
    assert "'N/A' counts as a level of sex" in prepared(cohort, covariates="sex").warnings[0]


def test_a_level_with_one_row_gets_a_warning(cohort):
    cohort.loc[0, "sex"] = "Mael"
    assert "Only one row has the level 'Mael' of sex" in prepared(cohort, covariates="sex").warnings[0]


def test_a_method_cannot_change_its_input(cohort):
    problem = prepared(cohort).problem
    assert not any(array.flags.writeable for array in (problem.outcome.values, problem.feature_matrix, problem.design))


def test_a_cluster_that_is_also_a_covariate_still_has_codes(cohort):
    problem = prepared(cohort, covariates="age", cluster="age").problem
    assert problem.covariates[0].values.tolist() == cohort["age"].tolist()
    assert [problem.cluster.levels[int(code)] for code in problem.cluster.values] == cohort["age"].astype(str).tolist()


def test_a_transform_of_no_columns_is_refused(cohort):
    with pytest.raises(InputError, match="list at least 1"):
        prepared(cohort, transform={"use": "log", "columns": []})


def test_a_gap_word_is_no_cluster(cohort):
    with pytest.raises(InputError, match="'N/A' in home would make one group"):
        prepared(cohort.assign(home=["a", "b", "N/A"] * 40), cluster="home")


def test_an_empty_key_lists_no_columns(cohort):
    assert prepared(cohort, covariates=None).problem.terms == ["Intercept"]
