import numpy as np
import pandas as pd
import pyreadstat
import pytest

from mixfw.base.errors import InputError
from mixfw.data.assembly.combining import joined
from mixfw.data.assembly.files import Files
from mixfw.plugin.options import File
from mixfw.spec.models import JoinedFile


@pytest.fixture
def people(cohort):
    return cohort.assign(id=np.arange(100, 220))


def problem_of(plan):
    return plan.outcomes[0].prepared[0].problem


def test_a_glob_stacks_files_in_sorted_order_and_names_them(planned, people):
    files = {"wave_2.csv": people[70:].rename(columns={"age": "AGE"}), "wave_1.csv": people[:70].iloc[:, ::-1]}
    plan = planned({"path": "wave_*.csv", "features": ["a", "b"], "covariates": ["age", "file"]}, files)
    age, file = problem_of(plan).covariates
    assert age.values.tolist() == people["age"].tolist()
    assert (file.levels, file.values.sum()) == (("wave_1.csv", "wave_2.csv"), 50)
    assert plan.files.sha256.keys() == files.keys()


def test_a_used_column_that_one_file_lacks_is_named(planned, people):
    files = {"wave_1.csv": people[:70], "wave_2.csv": people[70:].drop(columns=["c", "age"])}
    plan = planned({"path": "wave_*.csv"}, files)
    assert plan.record.warnings == ["c is not in wave_2.csv, so it is missing there."]
    assert plan.outcomes[0].analysis.missing == {"c": 50}


def test_a_join_goes_by_id_and_names_those_without_a_partner(planned, people):
    lab = people[["id", "a", "b", "c"]][3:].sample(frac=1, random_state=1).astype({"id": float})
    lab.loc[999] = [7, 1, 1, 1]
    files = {"cohort.csv": people[["id", "y"]], "lab.csv": lab}
    plan = planned({"id": "id", "join": "lab.csv"}, files)
    assert problem_of(plan).rows.tolist() == list(range(103, 220))
    np.testing.assert_array_equal(problem_of(plan).feature_matrix, people[["a", "b", "c"]][3:])
    assert plan.record.warnings == [
        "3 ids of cohort.csv are not in lab.csv: 100, 101, 102.",
        "1 id of lab.csv is not in cohort.csv: 7.",
    ]


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda lab: pd.concat([lab, lab[:1]]), {}, "'100' on row 2 of lab.csv and again on row 122"),
        (lambda lab: lab.assign(y=1), {}, "lab.csv has y, which the table has already"),
        (lambda lab: lab.assign(id="p" + lab["id"].astype(str)), {}, r"no id of cohort.csv \(100.* \(p100"),
        (lambda lab: lab.assign(id=["0100", *lab["id"][1:]]), {}, "has the id 100 where lab.csv has 0100"),
        (lambda lab: lab.rename(columns={"id": "key"}), {}, "lab.csv has no column 'id'"),
        (lambda lab: lab, {"id": None}, "joined on `id`"),
        (lambda lab: lab, {"join": "labs_*.csv"}, "no file matches"),
        (lambda lab: lab[::-1].assign(b=["high", *lab["b"][1:]]), {}, "'high' among its numbers, on row 2 of lab.csv"),
    ],
)
def test_faults_in_a_join(planned, people, change, keys, message):
    files = {"cohort.csv": people[["id", "y"]], "lab.csv": change(people[["id", "a", "b", "c"]])}
    with pytest.raises(InputError, match=message):
        planned({"id": "id", "join": ["lab.csv"]} | keys, files)


def test_a_clash_is_avoided_by_naming_the_columns_to_take(planned, people):
    files = {"cohort.csv": people[["id", "y"]], "lab.csv": people.assign(y=0)}
    plan = planned({"id": "id", "join": [{"path": "lab.csv", "columns": "a:c"}]}, files)
    assert problem_of(plan).outcome.values.tolist() == people["y"].tolist()


def test_a_labelled_code_is_found_by_its_number_and_keeps_its_place_as_the_event(planned, cohort, tmp_path):
    frame = cohort.assign(y=(cohort["y"] > 1).astype(float), smq=np.resize([1.0, 2, 9], 120))
    labels = {"y": {0: "control", 1: "case"}, "smq": {1: "ever", 2: "never", 9: "unknown"}}
    pyreadstat.write_sav(frame, tmp_path / "cohort.sav", variable_value_labels=labels)
    data = {"path": "cohort.sav", "covariates": "smq", "missing": {"smq": 9}, "categorical": {"smq": 2}}
    problem = problem_of(planned(data, {}))
    assert problem.terms == ["Intercept", "smq[ever]"]
    assert problem.outcome.values.tolist() == frame["y"][frame["smq"] != 9].tolist()
    data |= {"derive": {"ever": "smq == 1"}, "where": "smq in (1, 2) and y != 'control'", "covariates": "ever"}
    problem = problem_of(planned(data | {"outcome": "age"}, {}))
    assert problem.covariates[0].values.tolist() == (frame.query("smq < 9 and y == 1")["smq"] == 1).tolist()


def test_a_stacked_file_with_an_unlabelled_code_shares_the_others_labels(planned, cohort, tmp_path):
    frame, labels = cohort.assign(sex=[9.0, *np.resize([1, 2], 119)]), {"sex": {1: "male", 2: "female"}}
    for wave, rows in enumerate((frame[:60], frame[60:])):
        pyreadstat.write_sav(rows, tmp_path / f"wave{wave}.sav", variable_value_labels=labels)
    data = {"path": "wave?.sav", "missing": {"sex": 9}}
    assert problem_of(planned(data | {"covariates": "sex"}, {})).terms == ["Intercept", "sex[female]"]
    for where in ("sex == 1", "sex == 'male'"):
        assert problem_of(planned(data | {"where": where}, {})).n_rows == 60
    copied = problem_of(planned(data | {"derive": {"copy": "sex"}, "covariates": "copy"}, {}))
    assert copied.covariates[0].levels == ("male", "female")


def test_codes_for_yes_and_no_make_yes_the_event(planned, cohort, tmp_path):
    frame = cohort.assign(y=2.0 - (cohort["y"] > 1))
    pyreadstat.write_sav(frame, tmp_path / "cohort.sav", variable_value_labels={"y": {1: "Yes", 2: "No"}})
    plan = planned({"path": "cohort.sav"}, {})
    assert (plan.record.analyses[0].event_text(), plan.record.warnings) == ("y = Yes", [])


def test_files_that_label_a_code_differently_draw_a_warning_where_it_is_used(planned, cohort, tmp_path):
    frame = cohort.assign(sex=1.0 + cohort.index % 2)
    for wave, labels in enumerate(({1: "Male", 2: "Female"}, {1: "Man", 2: "Woman"})):
        pyreadstat.write_sav(frame, tmp_path / f"wave{wave}.sav", variable_value_labels={"sex": labels})
    assert planned({"path": "wave*.sav"}, {}).record.warnings == []
    (warning,) = planned({"path": "wave*.sav", "where": "sex == 'Male'"}, {}).record.warnings
    assert "differently (Female, Male; Man, Woman)" in warning


def test_a_subjects_records_join_one_row_where_the_id_is_the_cluster(planned, people):
    files = {"cohort.csv": pd.concat([people[["id", "y"]]] * 2), "lab.csv": people[["id", "a", "b", "c"]][::-1]}
    problem = problem_of(planned({"id": "id", "cluster": "id", "join": "lab.csv"}, files))
    assert problem.features[0].values.tolist() == people["a"].tolist() * 2
    assert problem.rows.tolist() == list(range(240))


def test_one_stays_the_event_of_codes_0_and_1_whatever_its_label(planned, cohort, tmp_path):
    frame, labels = cohort.assign(y=1.0 * (cohort["y"] > 1)), {"y": {0: "Responder", 1: "Non-responder"}}
    pyreadstat.write_sav(frame, tmp_path / "cohort.sav", variable_value_labels=labels)
    assert problem_of(planned({"path": "cohort.sav"}, {})).outcome.values.tolist() == frame["y"].tolist()


def test_a_missing_code_holds_in_stacked_files_that_word_a_label_differently(planned, cohort, tmp_path):
    frame = cohort.assign(race=1.0 + cohort.index % 3)
    for wave, first in enumerate(("W", "White")):
        labels = {"race": {1: first, 2: "Black", 3: "Refused"}}
        pyreadstat.write_sav(frame, tmp_path / f"wave{wave}.sav", variable_value_labels=labels)
    data = {"path": "wave*.sav", "covariates": "race"}
    assert problem_of(planned(data | {"missing": {"race": 3}}, {})).n_rows == 160
    assert problem_of(planned(data | {"missing": {"race": 1}}, {})).terms == ["Intercept", "race[Refused]"]
    with pytest.raises(InputError, match="label the code 1 of race as W, White"):
        planned(data | {"categorical": {"race": 1}}, {})


def test_a_number_is_refused_where_it_could_be_a_code_or_a_label(planned, cohort, tmp_path):
    frame, labels = cohort.assign(kids=1.0 + cohort.index % 3), {"kids": {1: "None", 2: "1", 3: "2+"}}
    pyreadstat.write_sav(frame, tmp_path / "cohort.sav", variable_value_labels=labels)
    with pytest.raises(InputError, match="the code 2 of kids is labelled '1'"):
        planned({"path": "cohort.sav", "where": "kids == 1"}, {})
    assert problem_of(planned({"path": "cohort.sav", "where": "kids == '1'"}, {})).n_rows == 40


def test_the_original_rows_are_no_imputation_when_their_code_has_a_label(planned, cohort, tmp_path):
    frame = pd.concat([cohort.assign(imp=float(number)) for number in range(3)])
    labels = {"imp": {0: "Original data", 1: "First", 2: "Second"}}
    pyreadstat.write_sav(frame, tmp_path / "cohort.sav", variable_value_labels=labels)
    assert len(planned({"path": "cohort.sav", "imputations": "imp"}, {}).outcomes[0].prepared) == 2


def test_tables_of_the_same_records_join_by_position(tmp_path):
    main = pd.DataFrame({"ID": [1, 1, 2, 2], "TIME": [0, 1, 0, 1], "CL": [3, 3, 4, 4]})
    main.to_csv(tmp_path / "main.csv", index=False)

    def join(other):
        other.to_csv(tmp_path / "other.csv", index=False)
        files = Files(tmp_path)
        return joined(files.table(File(path="main.csv")), JoinedFile(path="other.csv"), "ID", files, has_records=True)

    other = main.drop(columns="CL").assign(WT=[70, 71, 80, 81])
    assert (join(other).names, join(other).values("WT").tolist()) == (["ID", "TIME", "CL", "WT"], [70, 71, 80, 81])
    with pytest.raises(InputError, match=r"TIME differs between row 4 of main\.csv and row 4 of other\.csv"):
        join(other.iloc[[0, 1, 3, 2]])
    with pytest.raises(InputError, match=r"it has 3 rows and main\.csv has 4"):
        join(other[:3])
