import pytest

import mixfw

DATA = {"outcome": "y", "features": ["<b>$a$", "b", "c"], "covariates": "age"}


@pytest.fixture
def frame(cohort):
    return cohort.rename(columns={"a": "<b>$a$"}).assign(ill=cohort["y"] > 1)


def test_an_overview_shows_the_comparison_and_keeps_names_as_text(frame, stranger):
    methods = ["qgcomp", "single", {"use": "correlation", "fault": "gives_up"}]
    tree = mixfw.run({"defaults": "published", "data": DATA, "methods": methods}, frame)
    shown = mixfw.overview(tree)
    scores, models = shown.tables.values()
    assert scores.loc["<b>$a$", "single"] == f"* {tree['single/score'][0].item():.2f} +"
    assert models.loc["qgcomp", "joint (95% interval)"].startswith(f"{tree['qgcomp/joint'][-1].item():.2f} (")
    assert "correlation failed: no answer was found." in repr(shown)
    for page in (shown._repr_html_(), tree._repr_html_()):
        assert "&lt;b&gt;$a$" in page
        assert "<b>$a$" not in page


def test_each_outcome_and_each_variant_has_its_own(frame):
    spec = {"data": DATA | {"outcome": ["y", "ill"]}, "methods": ["qgcomp"], "variants": {"crude": {"covariates": []}}}
    tables = mixfw.overview(mixfw.run(spec, frame)["variants/crude"]).tables
    assert [tables[f"{outcome}: Methods"]["scale"].item() for outcome in ("y", "ill")] == ["outcome", "log odds ratio"]


def test_a_study_shows_each_measure_with_its_error():
    data = {"simulate": {"use": "normal", "columns": 3, "signal": "3*z1"}, "outcome": "y", "features": "z*"}
    (table,) = mixfw.overview(
        mixfw.run({"data": data, "study": {"replicates": 3}, "methods": ["single"]})
    ).tables.values()
    assert table["sensitivity"].item() == "1.00 (0.00)"
    assert "bias" not in table
