import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from mixfw.plugin.figures import Plot, correlation_map, feature_panels
from mixfw.report.artists import figure_data
from mixfw.report.drawings.comparison import agreement_plots, roc_curve
from mixfw.report.images import MISSING_GLYPHS, Drawing, draw_images
from mixfw.report.labels import Labels

LABELS = Labels({"LBXBPB": "Lead", "score": "IQ", "sex": "Sex", "1": "First", "u": "Twin", "v": "Twin"})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("score", "IQ"),
        ("sex[M]", "Sex[M]"),
        ("site[sex]", "site[sex]"),
        ("LBXBPB|sex", "Lead|Sex"),
        ("by sex", "by Sex"),
        ("score (PIP 0.91)", "IQ (PIP 0.91)"),
        ("LBXBPB raises it, and LBXBPB2 not", "Lead raises it, and LBXBPB2 not"),
        ("every feature at one score, 1 of 2", "every feature at one score, 1 of 2"),
        ("v", "Twin (v)"),
    ],
)
def test_labels_replace_names_and_leave_prose_alone(text, shown):
    assert LABELS.in_text(text) == shown


def test_a_figures_data_are_read_off_what_it_draws():
    figure, (left, right) = feature_panels(["LBXBPB", "other"], 2)
    left.barh([0, 1], [0.7, -0.3], label="weight")
    left.hlines([0, 1], [0.5, -0.4], [0.9, np.nan])
    left.axvline(0.25)
    right.scatter([3, 4], [0, 1], label="sex")
    right.fill_between([1, 2], [10, 20], [11, 22])
    right.imshow([[5, 6]])
    marks = dict(iter(figure_data(figure, LABELS).groupby("mark")))
    assert marks["bar"][["series", "y_name", "x_end"]].values.tolist() == [
        ["weight", "Lead", 0.7],
        ["weight", "other", -0.3],
    ]
    assert marks["segment"][["y_name", "x", "x_end"]].values.tolist() == [["Lead", 0.5, 0.9]]
    assert marks["position"]["x"].tolist() == [0.25]
    assert marks["point"][["panel", "series", "y_name", "x"]].values.tolist() == [
        ["2", "Sex", "Lead", 3],
        ["2", "Sex", "other", 4],
    ]
    assert marks["band"][["x", "y", "y_end"]].values.tolist() == [[1, 10, 11], [2, 20, 22]]
    assert marks["cell"][["x", "y", "value"]].values.tolist() == [[0, 0, 5], [1, 0, 6]]


def test_a_strangers_figure_gets_labels_its_stamp_and_real_fonts(monkeypatch):
    def plots():
        for name in ("$\\frac$", "β 鉛"):
            figure, (axes,) = feature_panels(["LBXBPB", name])
            axes.plot([1, 1000], [0, 1])
            axes.set(xscale="log", xlabel="score")
            yield Plot("dots", figure, "About LBXBPB.")

    monkeypatch.setitem(matplotlib.rcParams, "pdf.compression", 0)
    (latin, greek), faults = draw_images([Drawing("own", plots, labels=LABELS, stamp="ignores weights")])
    assert faults == [MISSING_GLYPHS]
    assert latin.png.startswith(b"\x89PNG")
    assert all(f"({text})".encode() in latin.pdf for text in ("Lead", "IQ", "1000", "ignores weights", "$\\\\frac$"))
    assert b"/Helvetica" in latin.pdf
    assert b"/FontFile2" in greek.pdf
    assert (latin.caption, set(latin.data["caveats"])) == ("About Lead.", {"ignores weights"})


def test_a_drawing_that_fails_costs_no_other():
    broken = Drawing("broken", lambda: [Plot("none", {}["figure"], "")])
    images, faults = draw_images([broken, Drawing("blank", lambda: [Plot("page", feature_panels(["a"])[0], "")])])
    assert [image.stem for image in images] == ["blank_page"]
    assert faults == ["broken: a figure failed (KeyError: 'figure')."]


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.2, 0.5, 0.7, 1.0, np.nan]), st.booleans()), max_size=12))
def test_the_roc_curve_has_the_usual_area_with_ties_and_gaps(pairs):
    scores, acts = map(np.array, zip(*pairs, (0.5, True), (0.2, False), strict=True))
    false, true = roc_curve(scores, acts)
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(acts, np.nan_to_num(scores, nan=-1)))


def test_scores_are_drawn_against_each_other_only_for_many_features(summary_of, cohort):
    frame = cohort.assign(**{f"n{place}": np.roll(cohort["a"], place + 1) for place in range(30)})
    methods = ["correlation", "single"]
    assert not list(agreement_plots(summary_of(frame, methods).outcomes[0]))
    (plot,) = agreement_plots(summary_of(frame, methods, features=["a", "n*"]).outcomes[0])
    assert plot.data.loc[0, ["feature", "correlation rank", "single rank"]].tolist() == ["a", 1, 1]


def test_a_long_label_leaves_the_panel_the_size_that_a_short_one_does():
    def width_of_map(label):
        figure = correlation_map(np.eye(2), ["a", "b"], "Correlation")
        draw_images([Drawing("own", lambda: [Plot("map", figure, "")], labels=Labels({"a": label}))])
        return figure.axes[0].get_position().width * figure.get_figwidth()

    assert width_of_map("Lead in whole blood, micrograms per decilitre") > 0.9 * width_of_map("Lead (µg/dL)")
