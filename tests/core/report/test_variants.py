import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw.report.drawings.variants import feature_forest, joint_forests
from mixfw.report.variants import side_by_side


def test_a_variants_failure_reaches_the_terminal_the_page_and_the_exit_status(command, write_spec, stranger, tmp_path):
    variants = "{'..\\crude': {covariates: []}, broken: {methods: [{use: correlation, fault: gives_up}]}}"
    spec = write_spec("[correlation]", features="a:b")
    spec.write_text(f"{spec.read_text()}variants: {variants}\n")
    run = command("run", spec, "--out", tmp_path / "out", "--jobs", 1)
    assert run.exit_code == 1
    for said in (" ".join(run.output.split()), (tmp_path / "out/report.html").read_text("utf-8")):
        assert "In the variant broken: correlation failed: no answer was found." in said
        assert "main analysis" in said
        assert "figure failed" not in said
    scores = mixfw.load(tmp_path / "out")["variants/..\\crude/correlation/score"].values
    assert pd.read_csv(tmp_path / "out/tables/variants__crude_correlation_feature.csv")[
        "score"
    ].values == pytest.approx(scores)


def test_variants_stand_side_by_side_and_share_an_axis_only_with_their_outcome(summary_of, cohort):
    variants = {"sexes": {"by": "sex"}, "fewer": {"features": ["b", "c"]}, "other": {"outcome": "z"}}
    summary = summary_of(cohort.assign(z=-cohort["y"]), ["qgcomp"], {"variants": variants})
    (analyses,) = side_by_side(summary)
    names = ["main analysis", "sexes (sex is F)", "sexes (sex is M)", "fewer", "other (z)"]
    assert [arm.name for arm in analyses.arms] == names
    assert [arm.change for arm in analyses.arms[-2:]] == ["without the feature a", "outcome z"]
    of_y, of_z = joint_forests(analyses)
    assert (of_y.data["analysis"].tolist(), of_z.data["analysis"].tolist()) == (names[:4], names[4:])
    assert of_y.data["estimate"].iloc[2] == summary.tree["variants/sexes/M/qgcomp/psi"]
    row = next(row for row in analyses.feature_rows("qgcomp") if row.feature == "a")
    assert [cell.sign for cell in row.cells] == [1, 1, 1, 0, -1]
    assert [set(plot.data["analysis"]) for plot in feature_forest(analyses, "qgcomp")] == [{*names[:4]}, {names[4]}]


def test_the_forests_hold_every_feature_of_many_subgroups(summary_of, cohort):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 8))).add_prefix("n")
    frame = noise.join(cohort).assign(g=list("abcdefghij") * 12)
    summary = summary_of(frame, ["single"], {"variants": {"groups": {"by": "g"}}}, features="n*", covariates=[])
    drawn = pd.concat(plot.data for plot in feature_forest(side_by_side(summary)[0], "single"))
    assert drawn.groupby("label").size().to_dict() == dict.fromkeys(noise, 11)
    tested = summary.tree["heterogeneity/groups/single/effect_heterogeneity_p"].to_series()
    assert drawn.groupby("label")["interaction_p"].max().to_dict() == tested.to_dict()


def test_a_warning_is_given_once_with_the_variants_that_raised_it(summary_of):
    variants = {"same": {"covariates": []}, "own": {"weights": "age", "covariates": []}}
    summary = summary_of(
        methods=[{"use": "correlation", "ignore": ["cluster", "weights"]}], spec={"variants": variants}, cluster="age"
    )
    assert summary.warnings == [
        "correlation: Fitted without `data.cluster`, as its `ignore` asks. (Also in the variants same, own.)",
        "In the variant own: correlation: Fitted without `data.weights`, as its `ignore` asks.",
    ]


def test_a_variant_of_a_list_of_outcomes_stands_with_its_own(summary_of, cohort):
    variants = {"crude": {"covariates": []}, "one": {"outcome": "z"}}
    summary = summary_of(cohort.assign(z=-cohort["y"]), spec={"variants": variants}, outcome=["y", "z"])
    assert {own.label: [arm.path for arm in own.arms] for own in side_by_side(summary)} == {
        "y": ["", "crude"],
        "z": ["", "crude", "one"],
    }
