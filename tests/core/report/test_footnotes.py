"""A paper's tables say what each of their numbers is: its unit, its reference and its adjustment."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixfw.report.manuscript import result_tables
from mixfw.report.table_one import TableOne
from mixfw.report.terminal import show_results
from mixfw.report.variants import side_by_side


@pytest.fixture
def people():
    rng, size = np.random.default_rng(0), 240
    frame = pd.DataFrame(np.exp(rng.normal(3, 1, (size, 3))), columns=[*"abc"])
    frame = frame.assign(age=rng.uniform(20, 80, size), sex=rng.choice(["F", "M"], size), cr=rng.uniform(1, 2, size))
    y = np.log(frame["a"]) + rng.normal(size=size)
    return frame.assign(y=y, ill=1 * (y > 3), time=rng.exponential(size=size), diet=rng.choice([*"xyz"], size))


def table(summary, words):
    (analyses,) = side_by_side(summary, alone_too=True)
    assert not analyses.faults
    return next(own for own in result_tables(analyses) if words in own.title)


def column(printed, heading):
    return [cells[list(printed.headings).index(heading)] for _, cells in printed.full_lines]


@pytest.mark.parametrize(
    ("transform", "is_ratio"),
    [
        ([{"use": "log", "base": 2, "shift": 5}, "standardize"], False),
        (["root", {"use": "scale", "by": "mad"}], False),
        ([{"use": "ratio", "by": "cr"}, "log"], True),
    ],
)
def test_ranges_steps_and_curves_are_in_the_users_units(summary_of, people, transform, is_ratio):
    method, people = {"use": "single", "per": "iqr", "q": 4, "knots": 3}, people[:201]  # so no percentile interpolates
    summary = summary_of(people, [method], features=["a"], transform=transform, labels={"cr": "Creatinine"})
    values = people["a"] / (people["cr"] if is_ratio else 1)
    p10, first, median, third, p90 = (f"{own:#.3g}" for own in np.percentile(values, [10, 25, 50, 75, 90]))
    groups = table(summary, "Quantile groups")
    assert column(groups, "Range")[1:5] == [f"≤{first}", f">{first} to {median}", f">{median} to {third}", f">{third}"]
    assert ("Ranges are of the ratio to Creatinine." in groups.note) == is_ratio
    assert column(table(summary, "Each feature"), "IQR") == [f"{first} to {third}"]
    assert column(table(summary, "Dose-response"), "Value")[1:4] == [p10, median, p90]


def test_a_group_that_ties_leave_empty_has_no_row(summary_of, people):
    frame = people.assign(a=np.repeat([0, 1, 2, 3], [110, 90, 30, 10]))
    groups = table(summary_of(frame, [{"use": "single", "q": 4}], features=["a"]), "Quantile groups")
    assert [cells[:3] for _, cells in groups.lines[1:4]] == [["Q1", "0", "110"], ["Q2", "1", "90"], ["Q4", ">1", "40"]]
    assert "Empty groups are left out." in groups.note


def test_subgroups_state_their_own_covariates_cases_and_reference(summary_of, people):
    summary = summary_of(people, ["single"], {"variants": {"sexes": {"by": "sex"}}}, outcome="ill", features=["diet"])
    printed = table(summary, "Subgroups")
    assert "Adjusted for age. A case has ill = 1." in printed.note
    assert printed.lines[0].cells[0] == "diet: y against x"
    assert column(printed, "Cases")[1:3] == [str(own) for own in people.groupby("sex")["ill"].sum()]


def test_subgroups_with_different_references_share_no_row(summary_of, people):
    frame = people[(people["sex"] == "F") | (people["diet"] != "x")]
    summary = summary_of(frame, ["single"], {"variants": {"sexes": {"by": "sex"}}}, features=["diet"])
    labels = [cells[0] for _, cells in table(summary, "Subgroups").lines]
    assert labels == ["diet: y against x", "F", "diet: z against x", "F", "diet: z against y", "M"]


def test_a_variant_with_another_unit_says_so_and_is_not_left_out(summary_of, people):
    variants = {
        "fifths": {"methods": [{"use": "qgcomp", "q": 5}]},
        "logs": {"transform": ["log"], "methods": ["single"]},
    }
    summary = summary_of(people, ["single", "qgcomp"], {"variants": variants})
    mixture, features = (table(summary, f"analyses: {words}") for words in ("the mixture", "each feature (single)"))
    labels = [cells[0] for _, cells in mixture.lines]
    assert labels == ["qgcomp: Per quartile (psi)", "main analysis", "fifths [Per quintile (psi)]"]
    assert "fifths: fitted by qgcomp with q 5." in mixture.note
    assert "logs" not in mixture.note
    assert "per unit. But for logs: Estimates are per unit of the natural logarithm." in features.note


def test_a_crude_model_that_holds_a_modifier_says_so(summary_of, people):
    methods = [{"use": use, "modifier": "age"} for use in ("single", "qgcomp")]
    summary = summary_of(people, methods, {"variants": {"Crude": {"covariates": []}}})
    for words in ("Each feature and y", "The mixture and y"):
        assert "Every model also takes account of the modifier, age" in table(summary, words).note
    for words in ("Each feature, by age", "The mixture, by age"):
        assert "at its median" in [cells[0] for _, cells in table(summary, words).lines]


def test_q_values_and_the_test_of_proportional_hazards_stand_beside_the_ratios(summary_of, people):
    summary = summary_of(people, ["single"], outcome={"time": "time", "event": "ill"})
    printed, result = table(summary, "Each feature"), summary.tree["single"]
    expected = {"q": stats.false_discovery_control(result["effect_p"]), "p (PH)": result["hazards_p"].values}
    for heading, values in expected.items():
        assert [float(own.lstrip("<")) for own in column(printed, heading)] == pytest.approx(values, abs=0.005)


def test_ratios_have_a_table_of_e_values(summary_of, people):
    summary = summary_of(people, ["single"], outcome="ill", transform=["log"])
    risk_ratios = np.sqrt([summary.tree["single"][name][0] for name in ("effect_ratio", "effect_ratio_lower")])
    printed = table(summary, "E-values")
    assert printed.lines[1].cells[2:] == [f"{own + np.sqrt(own * (own - 1)):.2f}" for own in risk_ratios]
    assert "The event is common" in printed.note
    assert "E-values" in summary.tree.attrs["methods_text"]


def test_a_multinomial_table_names_its_reference_and_its_joint_tests(summary_of, people):
    summary = summary_of(people, [{"use": "single", "q": 2}], outcome="diet", family="multinomial")
    note = table(summary, "Quantile groups").note
    assert "Each category of diet is compared with x." in note
    assert "tests all the categories together" in note


def test_the_share_under_a_limit_leaves_out_the_imputed_gaps(summary_of, people):
    frame = people.assign(a=people["a"].mask(people.index < 80))
    summary = summary_of(frame, ["single"], impute=2, transform=[{"use": "lod", "columns": "a", "limit": 10}])
    (stored,) = json.loads(summary.tree.attrs["samples"])["outcomes"].values()
    (share,) = TableOne.of(stored).values.query("column == 'a' and level != ''")["percent"]
    assert share == pytest.approx(100 * (people["a"][80:] < 10).mean())


@pytest.mark.parametrize(
    ("more", "stands_beside"),
    [
        ({}, True),
        ({"transform": [{"use": "log", "columns": "a"}]}, True),
        ({"weights": None}, False),
        ({"transform": []}, False),
    ],
)
def test_a_crude_column_differs_only_in_its_covariates(summary_of, people, more, stands_beside):
    spec = {"variants": {"Crude": {"covariates": [], **more}}}
    summary = summary_of(people, ["single"], spec, weights="cr", transform=[{"use": "log", "columns": ["a", "age"]}])
    assert ("Crude" in table(summary, "Each feature").spans) == stands_beside
    if not stands_beside:
        assert "Crude: without covariates; without" in table(summary, "Sensitivity").note


@pytest.mark.parametrize(
    ("method", "name", "label"),
    [
        ({"use": "wqs", "repeats": 2, "bootstrap": 2}, "beta_total", "Per quartile, both indices"),
        ({"use": "bwqs", "q": 5, "chains": 1, "draws": 100}, "beta", "Per quintile of the index"),
        ({"use": "mediation", "mediator": "cr"}, "total", "Per quartile, total effect"),
    ],
)
@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_each_mixture_effect_has_its_step_and_its_e_value(summary_of, people, method, name, label):
    summary = summary_of(people, [method], outcome="ill")
    risk_ratio = np.exp(float(summary.tree[method["use"]][name]) / 2)
    row = table(summary, "E-values").lines[1].cells
    assert row[0] == label
    assert row[2] == f"{risk_ratio + np.sqrt(risk_ratio * (risk_ratio - 1)):.2f}"


@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_an_index_slope_says_where_it_holds(summary_of, people):
    method = {"use": "wqs", "repeats": 2, "bootstrap": 2, "direction": "positive", "modifier": "age"}
    assert "where age is 0" in table(summary_of(people, [method]), "The mixture").note


def test_the_subgroups_of_a_mediation_are_compared(summary_of, people):
    summary = summary_of(people, [{"use": "mediation", "mediator": "cr"}], {"variants": {"sexes": {"by": "sex"}}})
    expected = float(summary.tree["heterogeneity/sexes/mediation/total_heterogeneity_p"])
    assert float(column(table(summary, "Subgroups"), "p for interaction")[0]) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("method", ["moderated_t", {"use": "mouthwash", "n_factors": 0}])
@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_the_omics_methods_tabulate_each_level(summary_of, people, method):
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(len(people), 20))).add_prefix("g")
    frame = people.join(genes).assign(g0=genes["g0"] + 2 * (people["diet"] == "z"))
    printed = table(summary_of(frame, [method], outcome="diet", features="g*", covariates=[]), "Each feature")
    means = frame.groupby("diet")["g0"].mean()
    heading, _, of_z = (cells for _, cells in printed.lines[:3])
    assert (heading[0], of_z[0], of_z[-1]) == ("g0", "z", "<0.001")
    assert float(of_z[1].split()[0]) == pytest.approx(means["z"] - means["x"], abs=0.005)


@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_the_table_across_outcomes_names_its_ratios_and_caveats(summary_of, people):
    method, spec = {"use": "qgcomp", "ignore": ["weights"]}, {"validate": {"folds": 2}}
    summary = summary_of(people, [method], spec, outcome=["y", "ill"], weights="cr")
    printed, comparison = summary.across.for_paper("Across"), summary.tree["comparison"].to_dataset()
    ill = comparison.sel(outcome="ill", model="qgcomp")
    row = dict(zip(printed.headings, printed.lines[column(printed, "Outcome").index("ill")].cells, strict=True))
    ratio = row["qgcomp: joint effect (95% CI)"].removeprefix("odds ratio ").split()[0]
    assert float(ratio) == pytest.approx(np.exp(float(ill["joint"][-1])), rel=0.05)  # it is printed with two digits
    assert row["qgcomp: caveats"] == "ignores weights"
    change = float(ill["cv_error"] / ill["cv_error_baseline"]) - 1
    assert row["qgcomp: held-out RMSE against covariates"] == f"{change:+.1%}"


def test_the_methods_text_of_a_list_gives_the_models_before_their_rule(summary_of, people):
    paragraphs = json.loads(summary_of(people, ["single"], outcome=["y", "ill"]).tree.attrs["methods_text"])
    text = " ".join(paragraphs["paragraphs"])
    assert text.index("logistic regression") < text.index("For every outcome: Features were selected")


@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_an_outcome_of_one_sex_costs_the_others_no_subgroup(summary_of, people):
    frame, spec = people.assign(men=people["y"].where(people["sex"] == "M")), {"variants": {"sexes": {"by": "sex"}}}
    summary = summary_of(frame, ["single"], spec, outcome=["men", "y"], covariates=["age"])
    outcomes = {path: [one.label for one in own.analyses] for path, own in summary.record.variants.items()}
    assert list(outcomes.items()) == [("sexes/F", ["y"]), ("sexes/M", ["men", "y"])]
    assert any("sex is F was too small to fit for men" in message for message in summary.warnings)


def test_the_methods_text_says_that_subgroups_were_imputed_apart(summary_of, people):
    frame, spec = people.assign(a=people["a"].mask(people.index < 20)), {"variants": {"sexes": {"by": "sex"}}}
    assert "was imputed on its own" in summary_of(frame, ["single"], spec, impute=2).tree.attrs["methods_text"]


def test_the_terminal_gives_each_method_its_own_table_of_many_outcomes(summary_of, people, capsys, tmp_path):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(people), 12))).add_prefix("m")
    show_results(summary_of(people.join(noise), ["single", "qgcomp"], outcome=["y", "m*"]), tmp_path)
    starts = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["single", "Rows", "selected"] in starts
    assert ["qgcomp", "Rows", "joint"] in starts
