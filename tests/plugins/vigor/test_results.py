"""What the results declare, and how a user's labels reach the text and the figures."""

import subprocess
import sys

import pandas as pd
import pytest

import mixfw
from mixfw.plugin.declarations import is_row_level, label_of
from mixfw.plugin.labels import Labels
from mixfw.report.images import figure_data
from mixfw_vigor.method import Vigor

LEARNERS = [{"kappa": [0.02, 0.2]}, {"model": "blup", "keep_inverse": True}, {"model": "brr", "features": ["m1", "m2"]}]
OPTIONS = {"learners": LEARNERS, "starts": 1, "tune_folds": "fold", "tol": 1e-2, "cv": "fold"}


@pytest.fixture
def result(run, lines, tmp_path):
    lines[:4].to_csv(tmp_path / "new.csv", index=False)
    return run(lines, predict=str(tmp_path / "new.csv"), **OPTIONS)


def test_exactly_the_values_of_single_rows_are_marked(result):
    groups = [group.to_dataset() for group in result.subtree]
    marked = {name for group in groups for name in group.variables if is_row_level(group, name)}
    assert marked == {
        *("row", "observed", "prediction", "cv_prediction", "cv_count", "contribution", "contribution_sd"),
        *("new_row", "new_prediction", "new_contribution", "row2", "kernel_inverse", "fold_member", "cv_partition"),
    }


def test_the_errors_of_folds_of_one_row_are_marked(run, lines):
    result = run(lines[:20], model="brr", cv="loo", starts=1, tol=0.1).to_dataset()
    assert is_row_level(result, "cv_fold_rmse")


def test_variables_have_a_journals_words(result):
    assert label_of(result.to_dataset(), "pip") == "Posterior inclusion probability"
    assert all("label" in array.attrs for group in result.children.values() for array in group.variables.values())


def test_figures_record_their_marks_under_the_labels(result):
    shown = Labels({"m1": "First marker", "m5": "Fifth marker"}).applied_to(result)
    data = {plot.name: figure_data(plot.figure) for plot in Vigor.parse(OPTIONS).plots(shown)}
    bars = data["features"].query("mark == 'bar'")
    assert bars["x_name"].tolist() == ["First marker", "m2"]
    assert bars["y_end"].tolist() == abs(result["brr/effect"]).values.tolist()
    assert "Fifth marker" in data["features"]["text"].tolist()
    assert data["predictions"]["y"].tolist() == [*result["prediction"].values, *result["cv_prediction"].values]
    assert data["tuning"]["x"].tolist() == result["tune_metric"].values.tolist()
    assert data["convergence"]["y"].tolist() == result["residual_trace"].values.tolist()


@pytest.mark.slow
def test_the_report_calls_a_column_of_folds_by_its_label(spec, lines, tmp_path):
    mixfw.run(spec({"labels": {"fold": "Field", "m1": "First marker"}}, **OPTIONS), lines, out=tmp_path, jobs=1)
    assert (tmp_path / "report.html").read_text("utf-8").count("the folds given by Field") == 2
    assert pd.read_csv(tmp_path / "tables/vigor_brr_own_feature.csv")["own_feature_label"][0] == "First marker"


@pytest.mark.slow
def test_loading_the_plugin_does_not_import_numba():
    subprocess.run([sys.executable, "-c", "import sys, mixfw_vigor; assert 'numba' not in sys.modules"], check=True)
