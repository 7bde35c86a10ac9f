import re

import numpy as np
import pytest
import xarray as xr

import mixfw
from mixfw.numerics.mcmc import Summary
from mixfw.plugin import estimate
from mixfw.plugin.results import limits_text
from mixfw.report.details import details


@pytest.mark.slow
def test_the_page_leads_with_the_comparison_and_needs_no_network(write_spec, cohort, tmp_path):
    cohort.loc[:6, "b"] = None
    mixfw.run(write_spec("[qgcomp, {use: bkmr, draws: 20, warmup: 20}]", frame=cohort), out=tmp_path / "out", jobs=1)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert re.findall(r'<section id="(.*?)"', page) == [
        "comparison",
        "sample",
        "model-1",
        "model-2",
        "diagnostics",
        "tables",
        "methods",
        "warnings",
        "files",
        "provenance",
    ]
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', page))
    assert "113 of 120 rows used" in page
    assert "<li><span>b</span>7</li>" in page
    assert "controls the false discovery rate" in page
    assert page.index("not converged") < page.index("How much together?")


def test_a_figure_that_fails_is_reported_and_costs_no_result(write_spec, stranger, tmp_path):
    with pytest.warns(mixfw.AnalysisWarning, match="a figure failed"):
        mixfw.run(write_spec("[{use: correlation, fault: bad_plot}]"), out=tmp_path / "out")
    assert "score" in mixfw.load(tmp_path / "out")["correlation"]


@pytest.mark.parametrize(
    ("limits", "text"),
    [
        ((0.512, 0.371, 0.653), "0.512 (0.371 to 0.653)"),
        ((-0.001, -5, 5), "0.0 (-5.0 to 5.0)"),
        ((7.351, 0.5262, 102.7), "7.4 (0.53 to 103)"),
        ((6324.2, 1483.1, 11165.9), "6324 (1483 to 11166)"),
        ((1, -np.inf, np.inf), "1 (-inf to inf)"),
        ((2e-20, 1e-20, 3e-20), "2e-20 (1e-20 to 3e-20)"),
        ((np.nan, np.nan, np.nan), "not estimated"),
    ],
)
def test_any_interval_can_be_worded(limits, text):
    assert limits_text(*limits) == text


def test_estimates_over_further_dimensions_get_their_tables():
    def estimates(name, **sizes):
        values = np.arange(np.prod([*sizes.values()], dtype=int), dtype=float).reshape([*sizes.values()])
        return estimate(name, tuple(sizes), Summary(values, values, values - 2, values + 2), name, label=name.title())

    variables = estimates("coef", category=2, term=2) | estimates("psi", power=1) | estimates("curve", grid=50)
    coords = {"feature": ["a"], "category": ["x", "y"], "term": ["µg/L", "µg/L"], "power": [2]}
    psi, coef = details(xr.DataTree(xr.Dataset(variables | {"score": ("feature", [1.0])}, coords)))
    assert (coef.title, coef.headings) == ("Coefficients, for each category", ["Coef (95% CI)"])
    assert coef.rows[1] == ["µg/L", "y", "2.0 (0.0 to 4.0)"]
    assert psi.rows == [["2", "0.0 (-2.0 to 2.0)"]]


@pytest.mark.slow
def test_labels_that_repeat_or_hold_a_slash_reach_every_file(cohort, tmp_path):
    frame = cohort.rename(columns={"age": "sex[M]", "c": "µg/L"})
    data = {"outcome": "y", "features": ["a", "µg/L"], "covariates": ["sex[M]", "sex"]}
    tree = mixfw.run({"data": data, "methods": ["qgcomp"]}, frame, tmp_path)
    xr.testing.assert_identical(mixfw.load(tmp_path), tree)
    assert (tmp_path / "tables/qgcomp_term.csv").read_text("utf-8").count("sex[M]") == 2


def test_a_sign_says_what_it_raises_and_caveats_reach_the_comparison(command, write_spec, cohort, tmp_path):
    frame = cohort.assign(y=cohort["y"].abs(), status=["dead", "living"] * 60, w=cohort["age"])
    spec = write_spec(
        "[{use: single, ignore: [weights]}]", "weights: w\nevents: {status: living}\nlabels: {a: 'Lead [bold]'}", frame
    )
    spec.write_text(spec.read_text().replace("outcome: y", "outcome: {time: y, event: status}"))
    said = " ".join(command("run", spec, "--out", tmp_path / "out").output.split())
    assert "survival, with the event status = living" in said
    assert "+ goes with a rise in the hazard of status = living" in said
    assert "ignores weights" in (tmp_path / "out/tables/comparison_model_feature.csv").read_text("utf-8")
    assert "Lead [bold]" in said
