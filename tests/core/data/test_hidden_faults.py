"""Faults that hide each other, and row numbers under other names."""

import numpy as np
import pandas as pd
import pytest

from mixfw import InputError
from mixfw.data.assembly.suspects import suspected_codes
from mixfw.data.readers import read_table
from mixfw.plugin.expressions.dates import days_since_1970

AGES = list(range(20, 70))


@pytest.mark.parametrize(
    ("ordinary", "codes"),
    [
        (AGES, [998, 999]),
        (AGES, [-9, -8]),
        (AGES, [-9, -1]),
        (AGES, [-999999, 9999999]),
        ([1, 2, 3, 4, 5], [97, 98, 99]),
        ([-3.5, 0, 12.1], [-999.9]),
        (list(range(-9, 10)), []),
        ([-9, -1, 0, 1, 2, 3], []),
        ([95, 96, 97, 98, 99], []),
        ([*AGES, 998], []),
    ],
)
def test_a_code_is_not_hidden_by_its_companions(ordinary, codes):
    assert suspected_codes(np.array([*ordinary, *codes], dtype=float)) == codes


def summary_rows_of(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    return sorted(read_table(tmp_path / "t.csv").doubtful_rows)


@pytest.fixture
def people():
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(60, 4)).round(2), columns=[*"abcy"])
    return table.assign(site=np.tile(["Lund", "Oslo", "Riga"], 20))


@pytest.mark.parametrize(
    "places", [{60: "sum", 61: "sum"}, {0: "sum", 61: "sum"}, {0: "sum", 61: "mean"}, {20: "mean", 40: "sum"}]
)
def test_one_summary_does_not_hide_another(people, tmp_path, places):
    rows = people.to_dict("records")
    for place, statistic in places.items():
        rows.insert(place, people[[*"abcy"]].agg(statistic).round(2).to_dict())
    assert summary_rows_of(pd.DataFrame(rows), tmp_path) == list(places)


@pytest.mark.parametrize("is_labelled", [True, False])
@pytest.mark.parametrize("on_top", [True, False])
def test_the_means_of_scattered_groups_are_no_participants(people, tmp_path, is_labelled, on_top):
    means = people.groupby("site").mean().round(2).reset_index(drop=not is_labelled)
    table = pd.concat([means, people] if on_top else [people, means])
    assert summary_rows_of(table, tmp_path) == ([0, 1, 2] if on_top else [60, 61, 62])


def test_what_is_measured_once_for_each_group_makes_no_summary(people, tmp_path):
    sites = people.assign(site=np.arange(60) % 15)
    assert summary_rows_of(sites.groupby("site").transform("first").assign(site=sites["site"]), tmp_path) == []


@pytest.mark.parametrize("heading", ["rowname", "Row.names", "rowid", "rn", "#", "Column1"])
def test_row_numbers_under_a_programs_name_are_not_joined_on(planned, cohort, heading):
    people = cohort.assign(key=np.arange(120)[::-1] + 1)
    features = people[["a", "b"]].set_axis(np.arange(120) + 1).reset_index(names=heading)
    with pytest.raises(InputError, match="may be mere row numbers"):
        planned({"id": "key", "features": {"path": "m.csv"}}, {"cohort.csv": people[["key", "y"]], "m.csv": features})


def test_a_transposed_table_is_joined_on_its_row_of_ids(planned, cohort):
    people = cohort.assign(key=np.arange(120)[::-1])
    files = {"cohort.csv": people[["key", "y"]], "m.csv": people[["a", "key", "b"]].T.reset_index(names="name")}
    plan = planned({"id": "key", "features": {"path": "m.csv", "transpose": True}}, files)
    np.testing.assert_allclose(plan.outcomes[0].prepared[0].problem.feature_matrix, people[["a", "b"]])


def test_a_date_may_name_its_month_after_its_year():
    assert days_since_1970(np.array(["1970-Jan-03", "1970 February 1"]), None, "days(d)").tolist() == [2, 31]


def test_an_undeclared_id_among_the_covariates_is_called_one(planned, cohort):
    with pytest.raises(InputError, match="name it as `id` or `cluster`"):
        planned({"covariates": ["who"]}, {"cohort.csv": cohort.assign(who=[f"P{row}" for row in range(120)])})
