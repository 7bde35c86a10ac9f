import numpy as np
import pytest
import statsmodels.formula.api as smf

import mixfw

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}


def test_the_errors_are_those_of_cuts_learnt_on_the_training_rows(cohort):
    frame = cohort.assign(fold=cohort.index % 3)
    spec = {"data": DATA, "methods": ["qgcomp", "single"], "validate": {"folds": "fold"}}
    comparison = mixfw.run(spec, frame)["comparison"]
    squares = {"y ~ a + b + c + age + sex": [], "y ~ age + sex": []}
    for fold in range(3):
        training = frame["fold"] != fold
        cuts = frame[training][list("abc")].quantile([0.25, 0.5, 0.75])
        scored = frame.assign(**{name: sum(frame[name] > cut for cut in cuts[name]) for name in cuts})
        for formula, found in squares.items():
            predicted = smf.ols(formula, scored[training]).fit().predict(scored[~training])
            found.extend((frame["y"][~training] - predicted) ** 2)
    model, baseline = (np.sqrt(np.mean(found)) for found in squares.values())
    np.testing.assert_allclose(comparison["cv_error"], [model, np.nan])
    assert comparison["cv_error_baseline"].item() == pytest.approx(baseline)


@pytest.mark.parametrize(("methods", "warned"), [(["qgcomp", "single"], False), (["single"], True)])
def test_methods_that_never_predict_draw_a_warning_only_if_there_is_no_other(cohort, recwarn, methods, warned):
    mixfw.run({"data": DATA, "methods": methods, "validate": {}}, cohort)
    expected = ["No method predicts, so `validate` gives only the covariates' own error."] if warned else []
    assert [str(warning.message) for warning in recwarn if "predict" in str(warning.message)] == expected


def test_transforms_are_learnt_on_the_training_rows_but_the_outcome_keeps_its_scale(planned, cohort):
    data = {"transform": {"use": "standardize", "columns": ["a", "y"]}}
    (fit,) = planned(data, {"cohort.csv": cohort}, methods=["qgcomp"], validate={}).outcomes[0].fits
    problem, first = fit.splits[0](np.arange(60)), cohort["a"][:60]
    np.testing.assert_allclose(problem.feature_matrix[:, 0], (cohort["a"] - first.mean()) / first.std())
    np.testing.assert_array_equal(problem.outcome.values, fit.problem.outcome.values)


def test_points_that_are_part_of_a_model_reach_its_refits_in_their_units(planned, cohort):
    files, data = {"cohort.csv": cohort, "some.csv": cohort[:5]}, {"transform": "standardize"}
    methods = [{"use": "bkmr", "knots": "some.csv", "predict": "some.csv"}]
    (fit,) = planned(data, files, methods=methods, validate={}).outcomes[0].fits
    first = np.arange(60)
    for problem in (fit.problem, fit.splits[0](first)):
        refit = problem.subset(first)
        assert list(refit.new_rows) == ["knots"]
        np.testing.assert_allclose(refit.new_rows["knots"].feature_matrix, refit.feature_matrix[:5])


def test_folds_keep_clusters_whole_and_spread_the_events(planned, cohort):
    frame = cohort.assign(home=cohort.index // 4, y=(cohort.index < 20).astype(int))
    (folds,) = planned({"cluster": "home"}, {"cohort.csv": frame}, validate={"folds": 5}).outcomes[0].folds
    assert frame.assign(fold=folds).groupby("home")["fold"].nunique().max() == 1
    assert np.bincount(folds, frame["y"]).tolist() == [4] * 5


def test_a_level_in_one_fold_alone_is_predicted_as_the_reference(cohort):
    frame = cohort.assign(sex=["X", "X", *cohort["sex"][2:]], fold=cohort.index // 40)
    with pytest.warns(mixfw.AnalysisWarning, match="Only one fold has sex X"):
        tree = mixfw.run({"data": DATA, "methods": ["qgcomp"], "validate": {"folds": "fold"}}, frame)
    assert tree["comparison/cv_error"].item() < tree["comparison/cv_error_baseline"].item()


@pytest.mark.parametrize(
    ("data", "folds", "message"),
    [
        ({}, 1, r"validate\.folds: should be from 2 to 100"),
        ({"cluster": "sex"}, 5, "only 2 clusters to deal into 5 folds"),
        ({"cluster": "age"}, "sex", "sex splits some of the clusters"),
        (
            {"outcome": {"time": "age", "event": "sex"}, "events": {"sex": "M"}},
            5,
            "a survival outcome has no single value",
        ),
    ],
)
def test_faults(planned, cohort, data, folds, message):
    with pytest.raises(mixfw.InputError, match=message):
        planned(data, {"cohort.csv": cohort}, validate={"folds": folds})


def test_the_baseline_stands_where_a_fold_takes_a_levels_only_event(cohort):
    frame = cohort.assign(y=cohort["y"] > 1, sex=["X"] * 6 + list(cohort["sex"][6:]))
    frame.loc[:5, "y"] = [True, False, False, False, False, False]
    tree = mixfw.run({"data": DATA, "methods": ["single"], "validate": {}}, frame)
    assert 0.4 < tree["comparison/cv_error_baseline"].item() < 0.6


def test_a_subgroups_error_is_on_the_whole_samples_scale(cohort):
    spec = {"data": DATA, "methods": ["qgcomp"], "validate": {}, "variants": {"v": {"by": "sex"}}}
    frame = cohort.assign(y=cohort["y"] + 5 * (cohort["sex"] == "M"))
    raw = mixfw.run(spec, frame)["variants/v/F/comparison/cv_error"]
    scaled = mixfw.run(spec | {"data": DATA | {"transform": {"use": "standardize", "columns": "y"}}}, frame)
    np.testing.assert_allclose(scaled["variants/v/F/comparison/cv_error"] * frame["y"].std(), raw)


@pytest.mark.slow
def test_an_outcome_that_cannot_be_predicted_is_skipped_beside_one_that_can(cohort, tmp_path):
    frame, survival = cohort.assign(died=cohort.index % 2), {"time": "c", "event": "died"}
    data = {**DATA, "features": "a:b", "outcome": [survival, "y"]}
    spec = {"data": data, "methods": ["qgcomp"], "validate": {}, "variants": {"deaths": {"outcome": survival}}}
    with pytest.warns(mixfw.AnalysisWarning, match="`validate` skips a survival outcome"):
        errors = mixfw.run(spec, frame, out=tmp_path)["comparison/cv_error"]
    alone = mixfw.run({"data": data | {"outcome": "y"}, "methods": ["qgcomp"], "validate": {}}, frame)
    np.testing.assert_array_equal(errors.squeeze(), [np.nan, alone["comparison/cv_error"].item()])
    assert "Prediction error was" in (tmp_path / "methods.txt").read_text(encoding="utf-8-sig")


def test_one_prediction_for_many_rows_gives_no_error_figure(cohort, monkeypatch):
    monkeypatch.setattr("mixfw_qgcomp.Qgcomp.predict_held_out", lambda *_: np.zeros(1))
    with pytest.warns(mixfw.AnalysisWarning, match=r"predictions of shape \(1,\) for 24 held-out rows"):
        tree = mixfw.run({"data": DATA, "methods": ["qgcomp"], "validate": {}}, cohort, jobs=1)
    assert np.isnan(tree["comparison/cv_error"]).all()


def test_a_subjects_records_count_once_in_the_errors(cohort):
    frame = cohort.assign(subject=cohort.index, fold=cohort.index % 3)
    records = frame.loc[frame.index.repeat(np.where(frame["y"] > 2, 20, 1))].reset_index(drop=True)
    spec = {"data": DATA | {"cluster": "subject"}, "methods": ["single"], "validate": {"folds": "fold"}}
    once, repeated = (mixfw.run(spec, table)["comparison/cv_error_baseline"].item() for table in (frame, records))
    assert repeated == pytest.approx(once)
