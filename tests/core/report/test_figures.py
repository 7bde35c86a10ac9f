import io

import matplotlib
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

from mixfw.numerics.roc import roc_curve
from mixfw.plugin import figures
from mixfw.plugin.figures import Plot, correlation_map, feature_panels
from mixfw.report.drawings.comparison import agreement_plots
from mixfw.report.images import MISSING_GLYPHS, Drawing, draw_images, figure_data


def test_a_figures_data_are_what_the_helpers_drew():
    figure, (left, right) = feature_panels(["lead", "other"], 2)
    result = xr.Dataset({"x": ("a", [0.7, 2]), "x_lower": ("a", [0.5, 1]), "x_upper": ("a", [0.9, 4])})
    figures.draw_bars(left, [0, 1], [0.7, -0.3], label="weight")
    figures.draw_intervals(left, result, "x")
    figures.draw_band(right, [1, 2], result, "x", label="curve")
    figures.record(right, "cell", x=[0, 1], y=0, value=[5, 6])
    marks = dict(iter(figure_data(figure).groupby("mark")))
    assert marks["bar"][["series", "y_name", "x_end"]].values.tolist() == [
        ["weight", "lead", 0.7],
        ["weight", "other", -0.3],
    ]
    assert marks["segment"][["y_name", "x", "x_end"]].values.tolist() == [["lead", 0.5, 0.9], ["other", 1, 4]]
    assert marks["position"]["x"].tolist() == [0]
    assert marks["point"][["panel", "y_name", "x"]].values.tolist() == [["1", "lead", 0.7], ["1", "other", 2]]
    assert marks["band"][["panel", "series", "x", "y", "y_end"]].values.tolist()[1] == ["2", "curve", 2, 1, 4]
    assert marks["cell"][["x", "y", "value"]].values.tolist() == [[0, 0, 5], [1, 0, 6]]
    assert figure_data(feature_panels(["lead"])[0]) is None


def test_a_strangers_figure_gets_its_stamp_and_real_fonts(monkeypatch):
    def plots():
        for name in ("$\\frac$", "β 鉛"):
            figure, (axes,) = feature_panels(["Lead", name])
            figures.draw_line(axes, [1, 1000], [0, 1])
            axes.set(xscale="log", xlabel="IQ")
            yield Plot("dots", figure, "About Lead.")

    monkeypatch.setitem(matplotlib.rcParams, "pdf.compression", 0)
    (latin, greek), faults = draw_images([Drawing("own", plots, stamp="ignores weights")])
    assert faults == [MISSING_GLYPHS]
    picture = Image.open(io.BytesIO(latin.png))
    assert (picture.width, picture.info["dpi"]) == (2400, pytest.approx((300, 300), 1e-4))
    assert {(255, 255, 255), (0, 0x72, 0xB2)} < {colour for _, colour in picture.convert("RGB").getcolors(2**16)}
    for image in (latin, greek):
        assert image.pdf.count(b"/FontFile2") == image.pdf.count(b"/Type /FontDescriptor") > 0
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
    (plot,) = agreement_plots(summary_of(frame, methods, features=["a", "n*"], variance="classical").outcomes[0])
    assert plot.data.loc[0, ["feature", "correlation rank", "single rank"]].tolist() == ["a", 1, 1]


def test_a_long_label_leaves_the_panel_the_size_that_a_short_one_does():
    def width_of_map(label):
        figure = correlation_map(np.eye(2), [label, "b"], "Correlation")
        draw_images([Drawing("own", lambda: [Plot("map", figure, "")])])
        return figure.axes[0].get_position().width * figure.get_figwidth()

    assert width_of_map("Lead in whole blood, micrograms per decilitre") > 0.9 * width_of_map("Lead (µg/dL)")
