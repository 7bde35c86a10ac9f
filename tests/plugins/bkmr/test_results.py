"""What bkmr's results declare, and how the user's labels reach its words and figures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw.plugin import Context
from mixfw.plugin.declarations import is_row_level
from mixfw.plugin.labels import Labels
from mixfw.report.details import details, single_values
from mixfw.report.images import figure_data
from mixfw_bkmr import Bkmr
from problems import problem_of

BRIEF = {"chains": 1, "draws": 30, "warmup": 8}
LABELS = Labels({"a": "Arsenic", "b": "Barium", "c": "Cobalt", "home": "Household", "overall": "Overall health"})
METHOD = Bkmr(**BRIEF, groups={"ab": ["a", "b"]}, r_prior={"upper": {"a:b": 10}}, summaries={"grid": 4})


@pytest.fixture
def result(cohort):
    return METHOD.fit(problem_of(cohort[:100], "abc"), Context(0)).map_over_datasets(with_selection)


def with_selection(result):
    return result.assign(selected=result["pip"] > 0.5, threshold=0.5, n_obs=100) if "pip" in result else result


def test_p_empty_is_the_mean_over_the_imputations(cohort, monkeypatch):
    each, fit = [], Bkmr.fit

    def recorded(self, problem, ctx):
        result = fit(self, problem, ctx)
        each.append(float(result["p_empty"]))
        return result

    monkeypatch.setattr(Bkmr, "fit", recorded)
    noise = np.random.default_rng(1).normal(size=120)
    signal = 3 * np.log(cohort["a"]) + noise
    stacked = pd.concat([cohort.assign(imp=imp, y=y) for imp, y in enumerate([signal, signal, noise], 1)])
    data = {"outcome": "y", "features": "a:c", "transform": "log", "imputations": "imp"}
    pooled = mixfw.fit("bkmr", stacked.reset_index(drop=True), **data, **BRIEF, jobs=1)
    assert len(each) == 3
    assert np.median(each) == 0 < max(each)
    assert float(pooled["p_empty"]) == pytest.approx(np.mean(each))


def test_imputations_that_choose_different_pairs_keep_the_first_ones():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 7)), columns=list("abcdefz"))
    stacked = pd.concat([frame.assign(imp=imp, y=3 * frame[x] + frame["z"]) for imp, x in enumerate("af", 1)])
    options = BRIEF | {"summaries": {"grid": 2}, "groups": {"rivals": ["a", "f"]}}
    with pytest.warns(mixfw.AnalysisWarning, match="differ in the axes of pair_curve"):
        pooled = mixfw.fit(
            "bkmr", stacked.reset_index(drop=True), outcome="y", features="a:f", imputations="imp", jobs=1, **options
        )
    assert pooled.sizes["pair"] == 20
    assert pooled["pair"].attrs["role"] == "terms"


def test_axes_that_name_features_get_their_labels(result):
    shown = LABELS.applied_to(result)
    assert "Arsenic|Cobalt" in shown["pair"]
    assert shown["group"].values.tolist() == ["ab", "Cobalt"]
    assert shown["group_of"].values.tolist() == ["ab", "ab", "Cobalt"]
    assert "overall[25]" in shown["parameter"]  # it names a contrast, and never a column
    assert "Cobalt" in " ".join(METHOD.findings(shown))


def test_tables_have_headings_and_mark_single_rows(result):
    headings = [heading for table in details(result) for heading in (*table.axes, *table.headings)]
    assert "Posterior inclusion probability" in headings
    assert {"Results by feature", "Results by group"} <= {table.title for table in details(result)}
    assert [name for name in [*headings, *single_values(result)["Name"]] if name[0].islower()] == []
    assert [is_row_level(result.to_dataset(), name) for name in ("prediction", "rug", "curve")] == [True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("declared", [True, False], ids=["new", "stored by 0.2.0"])
def test_labels_change_a_figures_words_and_none_of_its_numbers(result, declared):
    if not declared:
        result["pair"].attrs.clear()
    plain, shown = (
        {plot.name: figure_data(plot.figure) for plot in METHOD.plots(each)}
        for each in (result, LABELS.applied_to(result))
    )
    assert len(shown) == 9
    for name, marks in shown.items():
        pd.testing.assert_frame_equal(marks.select_dtypes(float), plain[name].select_dtypes(float))
    assert {*shown["surfaces"]["x_axis"], *shown["surfaces"]["y_axis"]} == {"Arsenic", "Barium", "Cobalt"}


def test_the_methods_text_uses_labels(cohort):
    problem = replace(problem_of(cohort.assign(home=cohort.index // 3), "abc", cluster="home"), labels=LABELS)
    text = Bkmr(force="b").methods_text(problem)
    assert "Each Household had" in text
    assert "always held Barium" in text
