import numpy as np
import pandas as pd
import pytest

from mixfw import InputError


def test_codes_become_gaps_before_columns_are_derived_and_rows_filtered(planned, cohort):
    frame = cohort.assign(smq=np.resize([1, 2, 7, 1, 2, 9], 120))
    data = {
        "missing": {"smq": [7, 9.0]},
        "derive": {"smoker": 'case(smq == 1, "ever", smq == 2, "never")', "decades": "age / 10"},
        "where": {"older": "decades >= 3", "never": "smoker == 'never'"},
        "covariates": "decades",
    }
    (outcome,) = planned(data, {"cohort.csv": frame}).outcomes
    older = frame[frame["age"] >= 30]
    kept = older[older["smq"] == 2]
    assert [(step.name, step.rows, step.unknown) for step in outcome.analysis.flow] == [
        ("older", len(older), 0),
        ("never", len(kept), (older["smq"] > 2).sum()),
        ("complete", len(kept), 0),
    ]
    assert outcome.prepared[0].problem.rows.tolist() == kept.index.tolist()
    np.testing.assert_allclose(outcome.prepared[0].problem.covariates[0].values, kept["age"] / 10)


def test_text_can_be_a_missing_code_in_any_column(planned, cohort):
    frame = cohort.astype({"a": object})
    frame.loc[4, "a"], frame.loc[5, "b"] = "n/a", -99
    plan = planned({"missing": {"*": ["n/a", -99]}}, {"cohort.csv": frame})
    assert plan.outcomes[0].analysis.missing == {"a": 1, "b": 1}


def test_a_fault_in_a_row_that_is_left_out_does_no_harm(planned, cohort):
    frame = cohort.astype({"b": object})
    frame.loc[4, ["a", "b"]] = 0, "lost"
    data = {"derive": {"la": "log(a)"}, "features": ["la", "b"]}
    assert planned(data | {"where": "a > 0"}, {"cohort.csv": frame}).outcomes[0].analysis.rows_used == 119
    for where in ({}, {"small": "la < 9"}):
        with pytest.raises(InputError, match=r"derive\.la: log\(a\) has no finite value for 0, on row 6 of cohort"):
            planned(data | {"where": where}, {})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derive": {"age": "age + 1"}}, "has a column age already"),
        ({"derive": {"x": "later", "later": "1"}}, r"derive\.x: there is no column 'later'"),
        ({"derive": {"x": "__import__('os')"}}, r"derive\.x: "),
        ({"derive": {"x": "normal()"}}, "only a simulator"),
        ({"where": {"adults": "age"}}, r"where\.adults: age is no condition"),
        ({"where": {"men": "sex == 'm'"}}, "no row is left after sex == 'm'"),
        ({"missing": {"agee": 9}}, "Did you mean 'age'"),
        ({"labels": {"agee": "Age"}}, r"labels\.agee: .* Did you mean 'age'"),
        ({"imputations": "age"}, "the imputations differ in their rows"),
    ],
)
def test_faults(planned, cohort, keys, message):
    with pytest.raises(InputError, match=message):
        planned(keys, {"cohort.csv": cohort})


def test_each_imputation_is_prepared_on_its_own(planned, cohort):
    stacked = pd.concat([cohort.assign(imp=imp, a=cohort["a"] * (1 + imp)) for imp in (10, 0, 2)])
    data = {"imputations": "imp", "derive": {"z": "std(a)"}, "features": ["a", "z"]}
    (outcome,) = planned(data, {"cohort.csv": stacked}).outcomes
    second, tenth = (prepared.problem.feature_matrix for prepared in outcome.prepared)
    np.testing.assert_allclose(tenth, second * [11 / 3, 1])
    assert (outcome.analysis.rows_read, outcome.analysis.imputations) == (120, 2)


def test_a_filter_does_not_change_how_levels_are_spelt(planned, cohort):
    frame = cohort.assign(race=np.resize(["01", "2.0", "01", "2"], 120), n=cohort.index)
    plan = planned({"covariates": "race", "categorical": {"race": 2}, "where": "n < 100"}, {"cohort.csv": frame})
    assert plan.outcomes[0].analysis.levels == {"race": ["2", "1"]}


@pytest.mark.parametrize("expression", ["age", "age / 10"])
def test_stray_text_in_an_expression_is_refused_with_its_row_unless_that_is_left_out(planned, cohort, expression):
    data = {"derive": {"k": expression}, "covariates": "k"}
    with pytest.raises(InputError, match="age holds the text 'refused' among its numbers, on row 2 of"):
        planned(data, {"cohort.csv": cohort.assign(age=["refused", *cohort["age"][1:]])})
    assert planned(data | {"where": "age != 'refused'"}, {}).outcomes[0].analysis.levels == {}


@pytest.mark.parametrize("where", ["old", "old == 1", "not not old", "old == 'True'"])
def test_true_and_false_are_one_and_zero(planned, cohort, where):
    plan = planned({"where": where}, {"cohort.csv": cohort.assign(old=cohort["age"] > 40)})
    assert plan.outcomes[0].analysis.rows_used == (cohort["age"] > 40).sum()


def test_a_text_that_is_no_level_is_named(planned, cohort):
    plan = planned({"where": "sex != 'male'"}, {"cohort.csv": cohort})
    assert plan.record.warnings == ["sex is compared with 'male', but its levels are F, M."]


def test_a_transform_that_has_no_column_here_drops_no_rows(planned, cohort):
    data = {"outcome": ["y", "c"], "features": "a", "transform": {"use": "ratio", "by": "b", "columns": "y"}}
    plan = planned(data, {"cohort.csv": cohort.assign(b=cohort["b"].where(cohort.index >= 20))})
    assert [outcome.analysis.rows_used for outcome in plan.outcomes] == [100, 120]


def test_non_detects_can_be_summed_and_tested_for_gaps(planned, cohort):
    frame = cohort.astype({"a": object, "b": object})
    frame.loc[:2, "a"], frame.loc[:1, "b"] = ["<0.3", "< 0,1", ""], ["<LOD", 0.01]
    data = {"derive": {"sum": "lod(a) + lod(b, 0.02)"}, "where": "not missing(a)", "features": ["sum", "c"]}
    total = planned(data, {"cohort.csv": frame}).outcomes[0].prepared[0].problem.features[0].values
    np.testing.assert_allclose(total, [0.32 / np.sqrt(2), 0.12 / np.sqrt(2), *(cohort["a"] + cohort["b"])[3:]])
    for text, message in (
        ("lod(b)", "no value for <LOD, on row 2 .* lod.x, limit."),
        ("a + 1", r"write lod\(a\) here"),
    ):
        with pytest.raises(InputError, match=message):
            planned(data | {"derive": {"sum": text}}, {})


def test_dates_can_be_subtracted_and_ordered(planned, cohort):
    born = pd.Timestamp("1969-12-01") + pd.to_timedelta(10 * cohort.index, "D")
    frame = cohort.assign(born=born.where(cohort.index != 50), seen="2001-02-03 12:00")
    data = {
        "derive": {"old": "days(seen) - days(born)"},
        "where": 'days(born) >= days("1970-01-01")',
        "covariates": "old",
    }
    (age,) = planned(data, {"cohort.csv": frame}).outcomes[0].prepared[0].problem.covariates
    kept = frame["born"][frame["born"] >= "1970-01-01"]
    np.testing.assert_allclose(age.values, (pd.Timestamp("2001-02-03 12:00") - kept) / pd.Timedelta(days=1))
    for unclear in ("03/02/01", 15009):
        with pytest.raises(InputError, match="Write dates as 2001-02-03"):
            planned(data, {"cohort.csv": frame.assign(seen=unclear)})


@pytest.mark.parametrize("codes", ["7, 9", ["7 9"], ["7-9"], "7 to 9", "M, unknown"])
def test_missing_codes_that_yaml_ran_together_are_refused(planned, cohort, codes):
    with pytest.raises(InputError, match="List the codes one by one"):
        planned({"missing": {"sex": codes}}, {"cohort.csv": cohort})


@pytest.mark.parametrize("codes", [["Refused", "Don't know, not sure"], "9999-99-99", "not known, or refused", "1e-9"])
def test_a_missing_code_need_not_occur(planned, cohort, codes):
    assert planned({"missing": {"sex": codes}}, {"cohort.csv": cohort}).record.analyses[0].missing == {}


def test_a_missing_code_may_have_the_files_decimal_comma(planned, cohort, tmp_path):
    cohort.assign(a=[-99.9, *cohort["a"][1:]]).to_csv(tmp_path / "cohort.csv", sep=";", decimal=",", index=False)
    assert planned({"missing": {"a": "-99,9"}}, {}).record.analyses[0].missing == {"a": 1}


def test_a_missing_code_may_look_like_a_list_and_a_glob_spares_the_id(planned, cohort):
    frame = cohort.assign(id=range(120), band=np.resize(["1-3", "4-6", "7-9"], 120))
    data = {"id": "id", "covariates": "band", "missing": {"*": [99, "7-9"]}}
    rows = planned(data, {"cohort.csv": frame}).outcomes[0].prepared[0].problem.rows
    assert rows.tolist() == [row for row in range(120) if row % 3 < 2]


def test_case_can_put_a_number_in_place_of_a_word(planned, cohort):
    frame = cohort.assign(cd=np.resize(["0.5", "<LOD", "2"], 120))
    data = {"derive": {"half": 'case(cd == "<LOD", 0.25, cd)'}, "covariates": "half"}
    (half,) = planned(data, {"cohort.csv": frame}).outcomes[0].prepared[0].problem.covariates
    assert half.values[:3].tolist() == [0.5, 0.25, 2]
    assert "but its words are <LOD" in planned({"where": 'cd != "<lod"'}, {}).record.warnings[0]
    with pytest.raises(InputError, match="holds the text 'n/a'"):
        planned({"where": "lod(cd, 1) > 0"}, {"cohort.csv": frame.assign(cd=[*frame["cd"][:-1], "n/a"])})


def test_a_logical_is_named_as_a_spreadsheet_shows_it(planned, cohort):
    files = {"cohort.csv": cohort.assign(old=np.where(cohort["age"] > 40, "TRUE", "FALSE"))}
    problem = planned({"covariates": "old", "categorical": {"old": True}}, files).outcomes[0].prepared[0].problem
    assert problem.terms == ["Intercept", "old[FALSE]"]


def test_the_path_may_be_a_mapping_and_a_name_may_be_wrapped(planned, cohort):
    files = {"cohort.csv": cohort.rename(columns={"age": "age \n(years)"})}
    plan = planned({"path": {"path": "cohort.csv"}, "covariates": "age (years)"}, files)
    assert plan.outcomes[0].prepared[0].problem.terms == ["Intercept", "age (years)"]
    with pytest.raises(InputError, match="should be the path of one file"):
        planned({"path": ["cohort.csv", "other.csv"]}, {})
