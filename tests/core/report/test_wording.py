import json
import re

import numpy as np
import pandas as pd
import pytest

from mixfw.report.details import validation_table
from mixfw.report.drawings.comparison import agreement_plots
from mixfw.report.page import plain_methods_text
from mixfw.report.variants import side_by_side


def methods_text(summary):
    return plain_methods_text(json.loads(summary.tree.attrs["methods_text"]))


def test_the_methods_text_follows_the_spec_and_numbers_its_sources(summary_of, cohort):
    frame = cohort.assign(w=cohort["age"], code=[9] * 10 + [1] * 110)
    summary = summary_of(
        pd.concat([frame.assign(imp=1), frame.assign(imp=2, y=frame["y"] + frame["c"] / 10)]),
        ["qgcomp", {"use": "qgcomp", "name": "plain", "ignore": ["weights"], "select": {"use": "top", "k": 1}}],
        {"variants": {"crude": {"covariates": ["sex"], "methods": ["single"]}}},
        imputations="imp",
        weights="w",
        missing={"code": [9]},
        where={"asked": "code == 1"},
        transform=[{"use": "log", "base": 2}],
        labels={"a": "Arsenic"},
    )
    text = methods_text(summary)
    for said in (
        "code is 1 (110 left; this was unknown for 10 of those excluded)",
        "3 features: Arsenic, b and c",
        "Values of the features were log-transformed (base 2)",
        "age and sex (reference F)",
        "Rubin's rules with Barnard and Rubin's degrees of freedom [1, 2]",
        "qgcomp [3]. Found to act, given the other features: ",
        "In quantile g-computation",
        "This controls the false discovery rate",
        "plain (qgcomp) [3]",
        "It ignored the sampling weights. Features were selected by rank among the top 1. This convention controls no",
        "crude (without the covariate age; fitted by single)",
        "The variant crude also used single. ",
        "Each feature was entered on its own",
        f"numpy {np.__version__}",
        "[3] Keil AP",
    ):
        assert said in text
    paragraphs, references = text.split("\nReferences\n")
    cited = {number for group in re.findall(r"\[([\d, ]+)\]", paragraphs) for number in group.split(", ")}
    assert cited == {str(number + 1) for number in range(len(references.strip().splitlines()))}


def test_held_out_errors_stand_against_the_covariates_alone(summary_of):
    (outcome,) = summary_of(methods=["qgcomp", "correlation"], spec={"validate": {"folds": 3}}).outcomes
    baseline, error = float(outcome.comparison["cv_error_baseline"]), float(outcome.comparison["cv_error"][0])
    assert validation_table(outcome).values.tolist() == [
        ["covariates alone", f"{baseline:.4g}", "", ""],
        ["qgcomp", f"{error:.4g}", f"{error / baseline - 1:+.1%}", "3 of 3"],
        ["correlation", "no prediction", "", ""],
    ]


def test_a_rule_that_refits_shows_its_evidence_and_a_log_ratio_its_ratio(summary_of, cohort):
    methods = [{"use": "correlation", "select": {"use": "stability", "refits": 20}}, "qgcomp"]
    (outcome,) = summary_of(cohort.assign(y=cohort["y"] > 1), methods).outcomes
    share, joint = outcome.models[0].result["selection_share"], outcome.models[1].joint
    assert {row.feature: row.cells[0].note for row in outcome.rows} == {
        name: f"in {value:.0%}" for name, value in share.to_series().items()
    }
    assert float(re.search(r"^odds ratio ([\d.]+)", joint.text)[1]) == pytest.approx(np.exp(joint.value), 0.02)


def test_the_methods_text_names_the_statistic_that_a_permutation_test_used(summary_of):
    rule = {"use": "permutation", "matches": 1, "resolution": 1}
    text = str(methods_text(summary_of(methods=[{"use": use, "select": rule} for use in ("correlation", "single")])))
    assert "Its statistic was the feature's score." in text
    assert "Its statistic was the feature's score statistic" in text


def test_the_rule_nonzero_says_how_it_pooled(summary_of, cohort):
    frame = pd.concat([cohort.assign(imp=1), cohort.assign(imp=2, y=cohort["y"] + cohort["c"] / 10)])
    summary = summary_of(frame, [{"use": "correlation", "select": "nonzero"}], imputations="imp")
    assert "by a score above 0 in at least half of the imputations" in methods_text(summary)


def test_a_variant_that_transforms_the_outcome_says_so_beside_its_numbers(summary_of, cohort):
    variants = {"logged": {"transform": [{"use": "log", "columns": ["y"]}]}}
    summary = summary_of(cohort.assign(y=np.exp(cohort["y"])), spec={"variants": variants})
    assert [arm.name for arm in side_by_side(summary)[0].arms] == ["main analysis", "logged (log(y))"]
    assert "logged (with log of y)" in methods_text(summary)


@pytest.mark.slow
def test_a_method_without_scores_claims_no_selection_and_spoils_no_figure(summary_of, cohort):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 30))).add_prefix("n")
    blind = {"use": "vigor", "name": "blind", "model": "brr", "features": ["a", "b"]}
    summary = summary_of(noise.join(cohort), ["single", blind, "correlation"], features="n*")
    assert methods_text(summary).count("It scores no feature") == 1
    (plot,) = agreement_plots(summary.outcomes[0])
    assert not any("blind" in column for column in plot.data)
