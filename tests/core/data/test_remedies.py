"""Readings that a refusal must prevent, and remedies that must change nothing else."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from mixfw import InputError
from mixfw.commands.draft import draft_spec


def problem_of(plan):
    return plan.outcomes[0].prepared[0].problem


def remedy(refusal, key, which=0):
    return yaml.safe_load(re.findall(rf"`({key}: [^`]+)`", str(refusal.value))[which])


def summed(rows):
    return rows[["a", "b", "c", "y"]].agg(["sum"]).round(3)


def test_a_total_in_one_of_a_globs_files_cuts_no_other_short(planned, cohort):
    files = {"s1.csv": pd.concat([cohort[:30], summed(cohort[:30]).assign(sex="all")]), "s2.csv": cohort[30:]}
    with pytest.raises(InputError, match=r"row 32 of s1\.csv holds the sums") as refusal:
        planned({"path": "s?.csv"}, files)
    assert problem_of(planned({"path": {"path": "s?.csv", **remedy(refusal, "rows")}}, {})).n_rows == 121
    assert problem_of(planned({"path": "s?.csv", "where": "sex != 'all'"}, {})).n_rows == 120


@pytest.mark.parametrize(
    "summary",
    [
        lambda table: table.groupby(np.arange(120) % 3).sum(),
        lambda table: table.agg(["var"]),
        lambda table: table.agg(["sem"]),
        lambda table: table.std(ddof=0).to_frame().T,
        lambda table: np.exp(np.log(table).agg(["mean"])),
    ],
)
def test_other_statistics_below_the_data_are_refused(planned, summary):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(120, 4)).round(3), columns=[*"abcy"])
    with pytest.raises(InputError, match="of other rows") as refusal:
        planned({}, {"cohort.csv": pd.concat([table, summary(table).round(3)])})
    assert remedy(refusal, "rows") == {"rows": [2, 121]}


def test_a_total_is_found_in_whichever_columns_it_fills(planned, cohort):
    words = pd.DataFrame("text", range(120), range(40)).add_prefix("note")
    others = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 12))).add_prefix("z")
    with pytest.raises(InputError, match=r"row 122 of cohort\.csv holds the sums"):
        planned({}, {"cohort.csv": pd.concat([words.join(cohort).join(others), summed(cohort)])})


def test_the_remedy_for_a_code_in_many_columns_spares_a_real_value_in_another(planned, cohort):
    items = pd.DataFrame(np.random.default_rng(0).integers(1, 3, (120, 12))).add_prefix("q")
    items.loc[0] = 9
    table, data = cohort.assign(age=np.resize(range(5, 15), 120)).join(items), {"features": "q*", "covariates": "age"}
    with pytest.raises(InputError, match="q0 holds 9") as refusal:
        planned(data, {"cohort.csv": table})
    assert problem_of(planned(data | remedy(refusal, "missing"), {})).n_rows == 119
    assert problem_of(planned(data | remedy(refusal, "missing", 1), {})).n_rows == 120


@pytest.mark.parametrize(("third", "key", "events", "rows"), [("Dead", "events", 80, 120), ("n/a", "missing", 40, 80)])
def test_a_misspelt_event_or_a_word_for_a_gap_is_not_counted_as_no_event(planned, cohort, third, key, events, rows):
    data = {"events": {"y": "dead"}}
    with pytest.raises(InputError, match=f"holds '{third}'") as refusal:
        planned(data, {"cohort.csv": cohort.assign(y=np.resize(["dead", "alive", third], 120))})
    outcome = problem_of(planned(data | remedy(refusal, key), {})).outcome.values
    assert (outcome.sum(), len(outcome)) == (events, rows)


@pytest.mark.parametrize(("columns", "rows"), [(["a", "subject"], 120), (["subject", "a"], 100)])
def test_named_row_numbers_are_not_joined_on_where_another_column_holds_the_ids(planned, cohort, columns, rows):
    people = cohort.assign(id=np.arange(1, 121))
    labs = people.rename(columns={"id": "subject"})[columns]
    labs.insert(0, "Nr", np.random.default_rng(0).permutation(120) + 1)
    files = {"cohort.csv": people.drop(columns="a"), "m.csv": labs[:rows]}
    with pytest.raises(InputError, match="may be mere row numbers") as refusal:
        planned({"id": "id", "features": {"path": "m.csv"}}, files)
    plan = planned({"id": "id", "features": {"path": "m.csv", **remedy(refusal, "id", 1)}}, {})
    assert problem_of(plan).features.values[-1].tolist() == cohort["a"][:rows].tolist()


@pytest.mark.parametrize("names", [["Nr"], ["Unnamed: 0.1", "Unnamed: 0"]])
def test_row_numbers_ahead_of_the_ids_are_no_features(planned, cohort, names):
    people = cohort.assign(id=[f"p{row}" for row in range(120)])
    labs = pd.DataFrame(dict.fromkeys(names, range(120))).join(people[["id", "a"]])
    plan = planned({"id": "id", "features": {"path": "m.csv"}}, {"cohort.csv": people.drop(columns="a"), "m.csv": labs})
    assert list(problem_of(plan).features.names) == ["a"]


@pytest.mark.parametrize(("column", "is_ready"), [("SEQN", True), ("subject", False)])
def test_init_drafts_a_spec_for_features_that_were_saved_with_row_numbers(cohort, tmp_path, column, is_ready):
    people = cohort.assign(SEQN=np.arange(120) + 500)
    people.drop(columns=["a", "b"]).to_csv(tmp_path / "cohort.csv", index=False)
    people[["SEQN", "a", "b"]].rename(columns={"SEQN": column}).to_csv(tmp_path / "m.csv")
    draft = draft_spec(tmp_path / "cohort.csv", tmp_path, features=tmp_path / "m.csv")
    assert (yaml.safe_load(draft)["data"]["id"], "Not ready" not in draft) == ("SEQN", is_ready)


def test_nonmem_tables_that_share_subjects_are_not_stacked(planned, cohort, tmp_path):
    def table(rows, key):
        numbers = cohort[["a", "b", "c", "y"]][:rows].assign(**{key: np.arange(rows) + 1.0})
        return "TABLE NO.  1\n" + numbers.to_csv(sep=" ", index=False, float_format="%.4E")

    for name, text in {"r1.tab": table(120, "ID"), "r2.tab": table(119, "ID"), "sim": 2 * table(120, "SID")}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="same subjects"):
        planned({"path": "r?.tab"}, {})
    with pytest.raises(InputError, match="same subjects") as refusal:
        planned({"path": "sim"}, {})
    assert problem_of(planned({"path": {"path": "sim", **remedy(refusal, "rows")}}, {})).n_rows == 120


def test_a_spec_names_the_level_1_10_among_decimal_commas_above_a_starred_footnote(planned, cohort, tmp_path):
    table = cohort.assign(y=np.resize(["1.1", "1.10", "1.10"], 120))
    (tmp_path / "cohort.csv").write_text(table.to_csv(index=False, sep=";", decimal=",") + "* p<0,05\n")
    assert problem_of(planned({"events": {"y": "1.10"}}, {})).outcome.values.sum() == 80


@pytest.mark.parametrize(
    ("form", "order"), [("%m.%d.%Y", ', "mdy"'), ("%d %m %Y", ""), ("%A, %d %B %Y", ""), ("%Y年%m月%d日", "")]
)
def test_more_forms_of_dates_and_a_stated_order_holds_without_a_warning(planned, cohort, form, order):
    table = cohort.assign(seen=pd.to_datetime(np.arange(120), unit="D").strftime(form))
    plan = planned({"derive": {"day": f"days(seen{order})"}, "covariates": "day"}, {"cohort.csv": table})
    prepared = plan.outcomes[0].prepared[0]
    assert (prepared.raw["day"].values.tolist(), prepared.warnings) == (list(range(120)), [])
