import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixfw.engine.description import UNDER_LIMIT
from mixfw.report.drawings.sample import correlations, distributions
from mixfw.report.facts import flow_table, gaps_table
from mixfw.report.table_one import TableOne


def stored(summary):
    return json.loads(summary.tree.attrs["samples"])


def whole_sample(summary):
    return TableOne.of(stored(summary)["outcomes"]["y"])


def values_of(described):
    return described.values.set_index(["column", "level", "group", "weighted"]).sort_index()


def test_the_flow_counts_each_step_and_the_rows_whose_condition_was_missing(summary_of, cohort):
    frame = cohort.assign(visit=[np.nan] * 5 + [0] * 15 + [1] * 100)
    frame.loc[[0, 30, 31], "b"] = np.nan
    (outcome,) = summary_of(frame, where={"complete": "visit == 1"}, labels={"b": "Boron"}).outcomes
    flow = flow_table(outcome.analysis)
    assert flow.iloc[:, 2:].values.tolist() == [[0, 0, 120], [20, 5, 100], [2, 0, 98]]
    assert gaps_table(outcome.analysis).values.tolist() == [["Boron", 2]]
    assert outcome.analysis.rows_text.endswith("98 of 120 rows used, 20 not eligible, 2 dropped for missing values")


def test_table_one_is_in_own_units_and_by_the_levels_of_a_binary_outcome(summary_of, cohort):
    frame = cohort.assign(y=np.where(cohort["y"] > 1, "ill", "well"))
    transform = [{"use": "lod", "columns": ["a"], "limit": 0.5}, "log"]
    summary = summary_of(frame, transform=transform, labels={"a": "Arsenic"}, events={"y": "well"})
    (outcome,) = summary.outcomes
    described = whole_sample(summary)
    values, ill = values_of(described), frame[frame["y"] == "ill"]
    filled = ill["a"].where(ill["a"] >= 0.5, 0.5 / np.sqrt(2))
    own = values.loc["a", "", "y = ill", False]
    assert own[["mean", "sd", "q1", "median"]].tolist() == pytest.approx(
        [filled.mean(), filled.std(), filled.quantile(0.25), filled.median()]
    )
    assert values.loc[("a", UNDER_LIMIT, "All", False), "percent"] == pytest.approx(100 * (frame["a"] < 0.5).mean())
    printed = described.printed([False]).set_index("Characteristic")
    men = (ill["sex"] == "M").sum()
    assert printed.loc["M", f"y = ill (n = {len(ill)})"] == f"{men} ({100 * men / len(ill):.1f})"
    assert printed.loc["age, mean (SD)", "All (n = 120)"] == f"{frame['age'].mean():.1f} ({frame['age'].std():.1f})"
    assert "Arsenic, median (Q1 to Q3)" in printed.index
    (plot,) = distributions(outcome, stored(summary)["features"], described)
    assert plot.data.set_index("label").loc["Arsenic", "percent_under_limit"] == 100 * (frame["a"] < 0.5).mean()


def test_whole_weights_describe_the_table_with_its_rows_repeated(summary_of, cohort):
    frame = cohort.assign(w=np.arange(120) % 4 + 1)
    values = values_of(whole_sample(summary_of(frame, weights="w")))
    repeated = frame.loc[frame.index.repeat(frame["w"])]
    weighted = values.loc["b", "", "All", True]
    assert weighted["mean"] == pytest.approx(repeated["b"].mean())
    assert weighted["sd"] == pytest.approx(repeated["b"].std(ddof=0) * np.sqrt(120 / 119))
    assert weighted["q3"] == np.sort(repeated["b"])[int(0.75 * len(repeated)) - 1]
    men = values.loc["sex", "M", "All", True]
    assert (men["n"], men["percent"]) == pytest.approx(
        ((frame["sex"] == "M").sum(), 100 * (repeated["sex"] == "M").mean())
    )


def test_imputations_are_averaged_and_subgroups_stand_side_by_side(summary_of, cohort):
    frame = pd.concat([cohort.assign(imp=1), cohort.assign(imp=2, age=cohort["age"] + 10, a=cohort["a"] * 3)])
    summary = summary_of(frame, imputations="imp", spec={"variants": {"sexes": {"by": "sex"}}})
    values = values_of(whole_sample(summary))
    assert values.loc[("age", "", "All", False), "mean"] == pytest.approx(cohort["age"].mean() + 5)
    described = TableOne.of(stored(summary)["subgroups"][0]["table"])
    assert described.sizes == {f"sex is {level}": count for level, count in cohort["sex"].value_counts().items()}
    expected = 2 * cohort.loc[cohort["sex"] == "F", "a"].median()
    assert values_of(described).loc[("a", "", "sex is F", False), "median"] == pytest.approx(expected)


def test_many_features_are_described_by_the_strongest(summary_of, cohort):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 150))).add_prefix("n")
    summary = summary_of(noise.join(cohort), features=["n*", "a"])
    (outcome,) = summary.outcomes
    features = [each.name for each in whole_sample(summary).characteristics if each.role == "Features"]
    assert (len(features), features[0]) == (20, "a")
    (plot,) = correlations(outcome, stored(summary)["features"])
    assert "the strongest 20 of 151 features" in plot.caption
    assert plot.data.iloc[:, 1:].values == pytest.approx(stats.spearmanr(noise.join(cohort)[features]).statistic)


def test_values_that_were_filled_in_beforehand_count_as_under_the_limit(summary_of, cohort):
    frame = cohort.assign(a=cohort["a"].where(cohort["a"] >= 0.5, 0.5 / np.sqrt(2)))
    summary = summary_of(frame, transform=[{"use": "lod", "columns": ["a"], "limit": 0.5}])
    (outcome,) = summary.outcomes
    under = (cohort["a"] < 0.5).sum()
    assert outcome.analysis.non_detects == {"a": under} != {"a": 0}
    assert values_of(whole_sample(summary)).loc[("a", UNDER_LIMIT, "All", False), "n"] == under


def test_a_subject_with_several_records_counts_once(summary_of, cohort):
    records = cohort.assign(subject=cohort.index).loc[cohort.index.repeat(1 + 4 * (cohort["sex"] == "M"))]
    records = records.assign(c=np.arange(len(records)) % 7 + 1.0).reset_index(drop=True)
    summary = summary_of(records, [{"use": "correlation", "ignore": ["cluster"]}], cluster="subject")
    described = whole_sample(summary)
    values = values_of(described)
    assert described.sizes == {"All": len(cohort)}
    assert values.loc[("sex", "M", "All", False), "n"] == (cohort["sex"] == "M").sum()
    assert values.loc[("a", "", "All", False), "median"] == pytest.approx(cohort["a"].median())
    assert values.loc[("c", "", "All", False), "mean"] == pytest.approx(records["c"].mean())
    assert "c (all rows), median (Q1 to Q3)" in described.printed([False])["Characteristic"].values
    assert "The rows formed 120 clusters." in summary.tree.attrs["methods_text"]
