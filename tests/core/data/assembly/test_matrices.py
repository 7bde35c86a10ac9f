import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from mixfw import InputError

DATA = {"id": "id", "features": {"path": "geno.csv"}}


@pytest.fixture
def calls():
    values = np.random.default_rng(1).integers(0, 3, (120, 4)).astype(float)
    values[5, 1] = np.nan
    return pd.DataFrame(values, [f"p{row}" for row in range(120)], list("stuv")).rename_axis("id")


@pytest.fixture
def people(cohort, calls):
    return cohort.assign(id=calls.index, y=cohort["y"].where(cohort.index >= 3))


@pytest.mark.parametrize("transpose", [False, True])
def test_calls_are_joined_by_id_and_stay_in_eight_bits(planned, people, calls, transpose):
    shuffled = calls[:-2].sample(frac=1, random_state=0)
    files = {"cohort.csv": people, "geno.csv": (shuffled.T if transpose else shuffled).reset_index()}
    plan = planned({"id": "id", "features": {"path": "geno.csv", "transpose": transpose}}, files)
    problem, expected = plan.outcomes[0].prepared[0].problem, calls[3:-2]
    assert problem.features.values.dtype == np.int8
    assert problem.rows.tolist() == expected.index.tolist()
    np.testing.assert_allclose(problem.feature_matrix, expected.fillna(expected.mean()))
    assert plan.record.warnings == ["2 ids of cohort.csv are not in geno.csv: p118, p119."]
    assert plan.outcomes[0].analysis.missing == {"y": 3, "geno.csv": 2}


def test_a_gap_in_a_matrix_of_measurements_drops_its_row(planned, people, calls):
    files = {"cohort.csv": people, "geno.csv": (calls + 0.5).reset_index()}
    (outcome,) = planned(DATA | {"transform": "log"}, files).outcomes
    assert outcome.analysis.missing == {"y": 3, "t": 1}
    np.testing.assert_allclose(outcome.prepared[0].problem.feature_matrix, np.log(calls[3:].dropna() + 0.5))


def test_rows_are_never_joined_by_position(planned, people, calls):
    with pytest.raises(InputError, match="never by position"):
        planned(DATA | {"id": None}, {"cohort.csv": people, "geno.csv": calls.reset_index()})


def test_a_method_that_asks_gets_the_rows_without_an_outcome(planned, people, calls):
    people.loc[0, "sex"], people.loc[1, "age"] = "X", np.nan
    data = DATA | {"covariates": ["age", "sex"], "transform": {"use": "standardize", "columns": "age"}}
    files = {"cohort.csv": people, "geno.csv": calls.reset_index()}
    (fit,) = planned(data, files, methods=["vigor"]).outcomes[0].fits
    rest, ages = fit.problem.unobserved, people["age"][3:]
    assert (rest.rows.tolist(), rest.positions.tolist()) == (["p2"], [2])
    assert rest.design[0, 1] == pytest.approx((people["age"][2] - ages.mean()) / ages.std())
    assert "get no prediction, such as row 2 of cohort.csv: sex has a level" in fit.warnings[0]


def test_new_plink_rows_are_matched_by_marker_and_allele(planned, people, calls, tmp_path):
    def write(name, frame, first, second):
        names = {"iid": frame.index, "sid": frame.columns, "allele_1": list(first), "allele_2": list(second)}
        to_bed(tmp_path / name, frame.to_numpy(copy=True), names)

    write("old.bed", calls, "AACC", "GGTT")
    new = calls[4:8].assign(t=2 - calls["t"]).iloc[:, ::-1]
    files = {"cohort.csv": people, "new.csv": people[4:8]}
    data = {"id": "id", "features": {"path": "old.bed"}}
    methods = [{"use": "vigor", "predict": {"path": "new.csv", "features": {"path": "new.bed"}}}]
    write("new.bed", new, "CCGA", "TTAG")
    problem = planned(data, files, methods=methods).outcomes[0].fits[0].problem
    np.testing.assert_allclose(problem.new_rows["predict"].feature_matrix, problem.feature_matrix[1:5])
    write("new.bed", new, "CCTA", "TTCG")
    with pytest.raises(InputError, match="t has T/C for A/G"):
        planned(data, files, methods=methods)


def test_missing_codes_reach_a_features_file(planned, people, calls):
    files = {"cohort.csv": people, "geno.csv": calls.fillna(-9).reset_index()}
    features = planned(DATA | {"missing": {"t": -9}}, files).outcomes[0].prepared[0].problem.features
    assert features.holds_calls
    assert features.matrix[2, 1] == pytest.approx(calls["t"][3:].mean())


def test_genotypes_with_an_undeclared_code_are_refused_with_a_remedy_that_works(planned, people, calls):
    files = {"cohort.csv": people, "geno.csv": calls.fillna(-9).reset_index()}
    with pytest.raises(InputError, match=r'only 0, 1, 2 and -9.* missing: {"s:v": \[-9\]}'):
        planned(DATA, files)
    assert planned(DATA | {"missing": {"s:v": [-9]}}, {}).outcomes[0].prepared[0].problem.features.holds_calls


def test_a_feature_cannot_stand_in_for_a_column_of_the_table(planned, people, calls):
    files = {"cohort.csv": people, "geno.csv": calls.rename(columns={"s": "age"}).reset_index()}
    with pytest.raises(InputError, match=r"age is both in cohort\.csv and in the features' file"):
        planned(DATA | {"weights": "age"}, files)


def test_new_rows_are_derived_like_the_fitted_ones_and_go_to_their_own_subgroup(planned, cohort):
    data = {"derive": {"ab": "a * b", "half": "ab / 2", "z": "std(c)"}, "features": ["half", "c"]}
    keys = {"methods": [{"use": "vigor", "predict": {"path": "new.csv"}}], "variants": {"v": {"by": "sex"}}}
    plan = planned(data, {"cohort.csv": cohort, "new.csv": cohort[:10]}, **keys)
    new, women = plan.variants["v/F"].outcomes[0].fits[0].problem.new_rows["predict"], cohort[:10].query("sex == 'F'")
    assert new.rows.tolist() == women.index.tolist()
    np.testing.assert_allclose(new.feature_matrix[:, 0], women["a"] * women["b"] / 2)
    with pytest.raises(InputError, match=r"z is derived from all the fitted rows"):
        planned(data | {"features": "z"}, {}, **keys)


def test_the_outcome_is_no_learners_feature(planned, cohort):
    with pytest.raises(InputError, match=r"learners\.features: y is the outcome"):
        planned({}, {"cohort.csv": cohort}, methods=[{"use": "vigor", "learners": [{"features": ["a", "y"]}]}])


def test_a_column_named_as_the_id_wins_over_row_numbers(planned, people, calls, tmp_path):
    people, calls = people.assign(line=range(1, 121)), calls.set_axis(range(1, 121)).rename_axis("line")
    data, numbered = DATA | {"id": "line"}, calls[::-1].reset_index()
    numbered.to_csv(tmp_path / "geno.csv")
    problem = planned(data, {"cohort.csv": people}).outcomes[0].prepared[0].problem
    np.testing.assert_array_equal(problem.features[0].values, calls["s"][3:].to_numpy())
    numbered.rename(columns={"line": "animal"}).to_csv(tmp_path / "geno.csv")
    with pytest.raises(InputError, match=r"`id: row names` if they are the ids, or `id: animal`"):
        planned(data, {})
    problem = planned(data, {"geno.csv": numbered.iloc[:, ::-1]}).outcomes[0].prepared[0].problem
    np.testing.assert_array_equal(problem.features[-1].values, calls["s"][3:].to_numpy())


def test_a_plink_raw_file_gives_only_its_markers(planned, people, calls, tmp_path):
    opening = pd.DataFrame({"FID": 1, "IID": calls.index, "PAT": 0, "MAT": 0, "SEX": 1, "PHENOTYPE": people["y"]})
    opening.join(calls, on="IID").to_csv(tmp_path / "geno.raw", sep=" ", na_rep="NA", index=False)
    plan = planned(DATA | {"features": {"path": "geno.raw"}}, {"cohort.csv": people})
    problem = plan.outcomes[0].prepared[0].problem
    assert (problem.feature_names, problem.features.holds_calls, problem.n_rows) == (list("stuv"), True, 117)


@pytest.mark.parametrize(("lowest", "highest", "code"), [(0, 1, -9), (0, 2, 5), (-1, 1, 9)])
def test_other_codings_with_a_code_for_gaps_are_refused_too(planned, people, calls, lowest, highest, code):
    coded = (calls + lowest).clip(upper=highest).fillna(code)
    with pytest.raises(InputError, match=f"and {code}, as genotypes do"):
        planned(DATA, {"cohort.csv": people, "geno.csv": coded.reset_index()})


def test_centred_genotypes_are_noted_and_a_forgotten_transpose_gets_its_remedy(planned, people, calls):
    assert (
        "is read as calls of 0, 1 and 2"
        in planned(DATA, {"cohort.csv": people, "geno.csv": (calls - 1).reset_index()}).record.warnings[0]
    )
    with pytest.raises(InputError, match="state `transpose: true`"):
        planned(DATA, {"geno.csv": calls.T.reset_index()})


def test_a_common_dose_of_five_is_no_code(planned, people, calls):
    plan = planned(DATA, {"cohort.csv": people, "geno.csv": calls.replace(2, 5).reset_index()})
    assert plan.outcomes[0].prepared[0].problem.feature_matrix.max() == 5
