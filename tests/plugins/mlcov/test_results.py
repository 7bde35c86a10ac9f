"""What mlcov's results declare, and how the user's labels reach its words and figures."""

from dataclasses import replace

import pytest

from mixfw.plugin.declarations import is_row_level
from mixfw.plugin.labels import Labels
from mixfw.report.details import details, single_values
from mixfw.report.estimates import read_tables
from mixfw.report.images import figure_data
from mixfw_mlcov import Mlcov
from problems import problem_of

LABELS = Labels({"CL": "Clearance", "WT": "Body weight", "STAGE": "Stage", "AGE": "Age", "SEX": "Sex", "ID": "Subject"})


@pytest.fixture(scope="module")
def result(run):
    return run(candidates={"CL": ["WT", "STAGE", "AGE"]})


def test_tables_have_headings_and_mark_single_subjects(result):
    headings = [heading for table in details(result) for heading in (*table.axes, *table.headings)]
    assert [name for name in [*headings, *single_values(result)["Name"]] if name in result.variables] == []
    by_subject = {name for name in result.data_vars if is_row_level(result.to_dataset(), name)}
    assert by_subject == {"shap", "residual", "feature_value", "outcome_value"}


def test_sentences_use_labels(result, population):
    findings = " ".join(Mlcov().findings(LABELS.applied_to(result)))
    for words in ("Body weight (2), Stage (2)", "RMSE for log Clearance", "not screened: Sex"):
        assert words in findings
    problem = replace(problem_of(population, ["WT", "STAGE"], "CL", ["AGE"]), labels=LABELS)
    text = Mlcov(folds="ID", candidates={"CL": "W*"}).methods_text(problem)
    for words in ("regression on Age", "given by Subject", "limited to Body weight"):
        assert words in text


def test_figures_use_labels_and_record_what_they_draw(result):
    method, shown = Mlcov(plot_trends=["A*", "STAGE"]), LABELS.applied_to(result)
    plots = [*method.plots(shown), *method.plots_across_outcomes({"CL": shown})]
    marks = {plot.name: figure_data(plot.figure) for plot in plots}
    assert set(marks["decisions"]["y_name"]) == {"Body weight", "Stage[II]", "Stage[III]", "Age"}
    assert set(marks["votes"]["x_name"]) == {"Clearance"}
    assert marks["rmse"]["x_end"].tolist() == [result["rmse_baseline"], result["rmse"]]
    assert "SHAP value (log Clearance)" in set(marks["shap"]["x_axis"])
    trends = marks["trends"]
    assert set(trends["x_axis"]) == {"Age", "Stage"}
    assert trends.query("text == 'median'")["x_name"].tolist() == ["I", "II", "III"]
    assert len(trends.query("x_axis == 'Age' and mark == 'point'")) == 90


def test_the_papers_table_gives_each_discoverys_effects(result):
    (table,) = read_tables(Mlcov(), LABELS.applied_to(result).to_dataset(), []).values()
    found = {label: reading.limits[0] for (_, label), reading in table.readings.items()}
    assert found == {
        "Body weight, exponent": result["effect"].sel(feature="WT"),
        "Stage, II against I": result["term_effect"].sel(term="STAGE[II]"),
        "Stage, III against I": result["term_effect"].sel(term="STAGE[III]"),
    }
