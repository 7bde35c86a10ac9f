import csv
import re

import pytest

import mixfw

ODD_NAMES = {"a": "<script>alert(1)</script>", "b": "=SUM(A1)", "c": r"$\frac$ [bold]"}


def test_users_text_stays_text(command, write_spec, cohort, tmp_path):
    methods = "[qgcomp, {use: wqs, name: '<b>'}, {use: bkmr, draws: 20, warmup: 20}]"
    spec = write_spec(
        methods, frame=cohort.rename(columns=ODD_NAMES), features=str([*list(ODD_NAMES.values())[:2], "$*"])
    )
    run = command("run", spec, "--out", tmp_path / "out", "--jobs", 1)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "<script" not in page
    assert "<h2><b>" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "a figure failed" not in page
    assert "[bold]" in run.output
    with (tmp_path / "out/tables/comparison_feature.csv").open(encoding="utf-8-sig") as table:
        assert [row["feature"] for row in csv.DictReader(table)][1] == "'=SUM(A1)"


def test_the_page_leads_with_the_comparison_and_needs_no_network(write_spec, cohort, tmp_path):
    cohort.loc[:6, "b"] = None
    mixfw.run(write_spec("[qgcomp, {use: bkmr, draws: 20, warmup: 20}]", frame=cohort), out=tmp_path / "out", jobs=1)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert re.findall(r'<section id="(.*?)"', page) == [
        "comparison",
        "model-1",
        "model-2",
        "data",
        "warnings",
        "provenance",
    ]
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', page))
    assert "113 of 120 rows used" in page
    assert "<li><span>b</span>7</li>" in page
    assert "a convention: it controls no error rate" in page
    assert page.index("not converged") < page.index("How much together?")


def test_a_figure_that_fails_is_reported_and_costs_no_result(write_spec, stranger, tmp_path):
    with pytest.warns(mixfw.AnalysisWarning, match="a figure failed"):
        mixfw.run(write_spec("[{use: correlation, fault: bad_plot}]"), out=tmp_path / "out")
    assert "score" in mixfw.load(tmp_path / "out")["correlation"]
