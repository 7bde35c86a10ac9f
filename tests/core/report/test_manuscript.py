"""The paper's tables, in the page, the Word file and the workbook."""

import io
import json
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats
from statsmodels.stats.oneway import anova_oneway

import mixfw
from mixfw.engine.compare import compare, strongest_features
from mixfw.engine.group_tests import difference_p
from mixfw.numerics.designs import Clustered
from mixfw.plugin import evidence, variable
from mixfw.plugin.expressions.wording import in_words
from mixfw.report.drawings.sample import flow_diagram
from mixfw.report.images import Drawing, draw_images
from mixfw.report.manuscript import result_tables
from mixfw.report.office import as_docx, as_xlsx
from mixfw.report.page import run_page
from mixfw.report.printed import Line, PrintedTable
from mixfw.report.table_one import TableOne
from mixfw.report.variants import side_by_side
from mixfw_qgcomp.method import Qgcomp

ROOT = Path(__file__).parents[3]


def tables_of(summary):
    (analyses,) = side_by_side(summary, alone_too=True)
    return {table.title: table for table in result_tables(analyses)}


def table_one(summary):
    (stored,) = json.loads(summary.tree.attrs["samples"])["outcomes"].values()
    return TableOne.of(stored)


def test_crude_and_adjusted_odds_ratios_stand_side_by_side(summary_of, cohort):
    frame = cohort.assign(y=(cohort["y"] > cohort["y"].median()) * 1)
    spec = {"variants": {"Crude": {"covariates": []}}, "defaults": "published"}
    tables = tables_of(summary_of(frame, [{"use": "single", "q": 4}], spec, covariates=["age"]))
    table, expected = tables["Each feature and y (single)"], []
    for columns in (["b"], ["b", "age"]):
        fit = sm.Logit(frame["y"], sm.add_constant(frame[columns])).fit(disp=0)
        expected.append("{:.2f} ({:.2f} to {:.2f})".format(*np.exp([fit.params["b"], *fit.conf_int().loc["b"]])))
    assert list(table.headings) == ["Feature", *["Odds ratio (95% CI)", "p"] * 2, "q"]
    assert [span for span, _, _ in table.merged_spans] == ["", "Crude", "Adjusted"]
    assert table.lines[1].cells[1:4:2] == expected
    heading, first, *_, trend = tables["Quantile groups of each feature and y (single)"].lines[:6]
    cases = frame["y"][frame["a"] <= frame["a"].quantile(0.25)].sum()
    assert (heading.cells, first.cells[2:5]) == (["a"], ["30", str(cases), "1.00 (reference)"])
    assert trend.cells[0] == "p for trend"


def test_subgroups_have_psi_for_one_quantile_its_test_and_files_of_their_own(cohort, tmp_path):
    data = {"outcome": "y", "features": "a:b", "derive": {"band": 'case(age < 40, "<40", ">=40")'}}
    frame = cohort.assign(age=np.arange(120) % 80)
    tree = mixfw.run(
        {"data": data, "methods": ["qgcomp"], "variants": {"age": {"by": "band"}}}, frame, tmp_path, jobs=1
    )
    psi = tree["variants/age/<40/qgcomp/psi"].item()
    assert pd.read_csv(tmp_path / "tables/variants.csv")["estimate"][1] == pytest.approx(psi)
    for name, level in (("lt40", "<40"), ("ge40", ">=40")):
        assert {*pd.read_csv(tmp_path / f"tables/variants_age_{name}_qgcomp_feature.csv")["subgroup"]} == {level}
        assert (tmp_path / f"figures/variants_age_{name}_qgcomp_weights.png").exists()
    sheets = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    _, _, tested, young, *_ = next(own for own in sheets if "band: the mixture" in own["A1"].value).values
    p = tree["heterogeneity/age/qgcomp/psi_heterogeneity_p"].item()
    assert float(tested[-1]) == pytest.approx(p, abs=0.005)
    assert (young[0], float(young[2].split()[0])) == ("<40", pytest.approx(psi, abs=0.005))
    assert len(docx.Document(tmp_path / "tables.docx").tables) == len(sheets.worksheets)


@pytest.mark.slow
def test_an_overview_of_many_outcomes_keeps_its_subgroups_table_one(summary_of, cohort):
    outcomes = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 32))).add_prefix("m")
    summary = summary_of(
        outcomes.join(cohort), spec={"variants": {"sexes": {"by": "sex"}}}, methods=["single"], outcome=list(outcomes)
    )
    assert summary.is_abridged
    assert "by sex, in the analysis of m0" in run_page(summary).paper[-1].title


def test_a_table_that_fails_costs_no_other(summary_of, monkeypatch):
    monkeypatch.setattr(Qgcomp, "paper_tables", lambda *_: {}["rows"])
    (analyses,) = side_by_side(summary_of(methods=["qgcomp", "single"]), alone_too=True)
    assert [table.title for table in result_tables(analyses)] == ["Each feature and y (single)"]
    assert analyses.faults == ["qgcomp: a table failed (KeyError: 'rows')."]


@pytest.mark.parametrize("text", ["=1+1", "{=SUM(A1)}", "</w:t><b>&amp;", "https://example.org", "007", "鉛 µg"])
def test_users_text_stays_text_in_both_files(text):
    tables = [PrintedTable(text, [text] * 3, [Line("plain", [text] * 3)], [text], ["", text, text])]
    sheet = openpyxl.load_workbook(io.BytesIO(as_xlsx(tables))).active
    cells = [cell for row in sheet for cell in row if cell.value]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [(text, "s", None)] * 9
    document = docx.Document(io.BytesIO(as_docx(tables)))
    assert [cell.text for cell in document.tables[0].rows[2].cells] == [text] * 3
    assert [paragraph.text for paragraph in document.paragraphs] == [text] * 2


def test_a_control_character_spoils_no_word_file():
    document = docx.Document(io.BytesIO(as_docx([PrintedTable("a\x01", ["b\x0b"], [Line("plain", ["c\x1f"])])])))
    assert document.tables[0].cell(1, 0).text == "c "


def test_table_one_keeps_the_digits_of_a_skewed_column_and_marks_what_is_under_the_limit(summary_of, cohort):
    frame = cohort.assign(a=np.repeat([0.011, 0.024, 0.116, 187.0], [20, 20, 40, 40]))
    summary = summary_of(frame, transform=[{"use": "lod", "columns": ["a"], "limit": 0.02}])
    printed = table_one(summary).printed([False]).set_index("Characteristic")
    assert printed.loc["a, median (Q1 to Q3)"].item() == "0.116 (0.024 to 187)"
    table = table_one(summary).distributions("", summary.first.analysis)
    row = dict(zip(table.headings, table.lines[0].cells, strict=True))
    assert [row[key] for key in ("LOD", "Detected, %", "5th", "50th")] == ["0.02", "83.3", "<LOD", "0.116"]


def test_table_one_has_person_time_and_the_usual_tests(summary_of, cohort):
    frame = cohort.assign(died=(cohort["y"] > 1) * 1, start=1.0, end=2 + cohort["c"])
    outcome = {"time": "end", "event": "died", "entry": "start"}
    described = table_one(summary_of(frame, ["single"], {"tables": {"p_values": True}}, outcome=outcome))
    groups = [own for _, own in frame.groupby("died")]
    assert described.person_time["All"] == pytest.approx((frame["end"] - 1).sum())
    expected = {
        "a": stats.kruskal(*(own["a"] for own in groups)).pvalue,
        "age": anova_oneway([own["age"] for own in groups]).pvalue,
        "sex": stats.chi2_contingency(pd.crosstab(frame["died"], frame["sex"]), correction=False).pvalue,
    }
    assert {name: described.p_values[name] for name in expected} == pytest.approx(expected)
    assert not table_one(summary_of(frame, ["single"], outcome=outcome)).p_values


@pytest.mark.parametrize(("is_factor", "by_rank"), [(False, False), (False, True), (True, False)])
def test_table_ones_tests_hold_their_level_in_weighted_clusters(is_factor, by_rank):
    rng, cluster, p = np.random.default_rng(0), np.arange(400) // 10, []
    for _ in range(400):
        values = rng.normal(size=40)[cluster] + rng.normal(size=400)
        groups = (rng.normal(size=40)[cluster] + rng.normal(size=400) > 0) * 1
        values = np.digitize(values, [-0.5, 0.5]) * 1.0 if is_factor else values
        p.append(difference_p(values, groups, Clustered(rng.uniform(0.5, 1.5, 400), cluster), is_factor, by_rank))
    assert 0.015 < np.mean(np.array(p) < 0.05) < 0.08  # about three Monte Carlo errors either side


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ('case(a < 60, "young", "old")', '"young" where A < 60, and otherwise "old"'),
        ("a not in (1, 2) and not missing(b)", "A is not one of 1, 2 and B is known"),
        ("(a or b) and c == 1", "(A or B) and C is 1"),
        ("a / (b / c) + (a + b) ^ 2", "A / (B / C) + (A + B) ^ 2"),
        ("quartile(a) + 1", "(the quartile of A) + 1"),
        ("std(a + b)", "the z-score of (A + B)"),
    ],
)
def test_an_expression_is_put_into_words_that_keep_its_meaning(expression, words):
    assert in_words(expression, str.upper) == words


def test_the_flow_chart_holds_its_widest_box(summary_of, cohort):
    frame = cohort.assign(b=cohort["b"].where(cohort.index > 3))
    (plot,) = plots = list(flow_diagram(summary_of(frame, labels={"b": "W" * 200}).first.analysis))
    draw_images([Drawing("flow", lambda: plots)])
    boxes = [text.get_window_extent() for text in plot.figure.axes[0].texts]
    assert max(box.x1 for box in boxes) < plot.figure.bbox.width


def test_each_methods_best_features_lead_although_others_have_more_votes():
    def result(score, selected, **attrs):
        found = evidence(score, np.ones(60), kind="probability", **attrs)
        found |= {name: variable("feature", selected, "") for name in ("selected", "signal")}
        return xr.Dataset(found | {"size": variable("feature", np.arange(60.0), "")}, {"feature": np.arange(60)})

    certain, blind = result(np.ones(60), np.ones(60, bool), ties_by="size"), result(-np.arange(60), np.arange(60) < 50)
    assert strongest_features(compare({"one": certain}), None)[:3].tolist() == [59, 58, 57]
    assert {55, 56, 57, 58, 59} < {*strongest_features(compare({"one": certain, "other": blind}), None)[:20]}


@pytest.mark.slow
def test_the_example_gives_a_whole_paper_and_is_the_manuals(tmp_path):
    spec = ROOT / "specs" / "paper.yaml"
    assert spec.read_text("utf-8") in (ROOT / "docs" / "paper.md").read_text("utf-8")
    mixfw.run(spec, out=tmp_path, jobs=1)
    titles = [own.text for own in docx.Document(tmp_path / "tables.docx").paragraphs if own.style.name == "TableTitle"]
    for subject in ("Characteristics", "Distributions", "Quantile", "Dose-response", "mediation", "Subgroups by Sex"):
        assert any(subject in title for title in titles)
    assert "failed (" not in (tmp_path / "report.html").read_text("utf-8")
    assert "case(" not in (tmp_path / "methods.txt").read_text("utf-8")
