import datetime
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mixfw.base.errors import InputError
from mixfw.data.readers import read_table
from mixfw.data.readers.matrix import read_matrix
from mixfw.plugin.options import FeatureFile, File

FROM_R = Path(__file__).parents[3] / "data" / "formats"
WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "rds": lambda frame, path: rdata.write_rds(path, frame.astype({"label": "string[python]"})),
    "txt": lambda frame, path: frame.to_csv(path, sep=" ", index=False, na_rep="NA"),
}
SMALL = pd.DataFrame({"label": ["007", "7", "x"], "number": [0.0, np.nan, 2.0]})


def saved(folder, suffix, frame, **options):
    WRITERS[suffix](frame, folder / f"t.{suffix}", **options)
    return folder / f"t.{suffix}"


def factors(table):
    return {name for name in table.names if table.cells(name).is_factor}


def shown(table, name):
    cells = table.cells(name)
    return [None if cells.missing[row] else cells.shown(row) for row in range(len(table))]


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=10)
@given(
    rows=st.lists(
        st.tuples(
            st.text("aé0 ,", max_size=4).map("x{}x".format),
            st.none() | st.integers(-(10**9), 10**9).map(lambda whole: whole / 8),
        ),
        min_size=1,
        max_size=6,
    )
)
@example(rows=[("x  x", None)])
def test_any_table_reads_back(tmp_path_factory, suffix, rows):
    frame = pd.DataFrame([*rows, ("last", 1)], columns=["label", "number"]).astype({"number": float})
    table = read_table(saved(tmp_path_factory.mktemp("table"), suffix, frame))
    assert shown(table, "label") == frame["label"].tolist()
    np.testing.assert_array_equal(table.cells("number").numbers, frame["number"])


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITERS if suffix != "txt"])
@settings(max_examples=10)
@given(share=st.floats(0, 0.99))
def test_a_file_cut_short_is_refused_by_name_or_read_whole(tmp_path_factory, suffix, share):
    path = saved(tmp_path_factory.mktemp("table"), suffix, SMALL)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    try:
        found = shown(read_table(path), "number")
    except InputError as error:
        found = str(error)
    assert found == ["0", None, "2"] or path.name in found


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_can_hold_a_matrix(tmp_path, suffix):
    found = read_matrix(saved(tmp_path, suffix, SMALL))
    assert (found.ids.tolist(), found.block.values.tolist()) == (["007", "7", "x"], [[0, -1, 2]])
    assert read_matrix(saved(tmp_path, suffix, pd.DataFrame({"id": [7.0], "label": ["1"]}))).ids.tolist() == ["7"]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_codes_that_all_carry_labels_are_levels(tmp_path, suffix):
    frame = pd.DataFrame({"sex": [1, np.nan, 2], "age": [30, 99, 40], "arm": [1, 2, 3]})
    labels = {"sex": {1: "F", 2: "M"}, "age": {99: "refused"}, "arm": {1: "drug", 2: "drug", 3: "10"}}
    table = read_table(saved(tmp_path, suffix, frame, variable_value_labels=labels))
    assert shown(table, "sex") == ["F", None, "M"]
    assert shown(table, "arm") == ["drug (1)", "drug (2)", "10"]
    assert shown(table, "age") == ["30", "99", "40"]
    assert (factors(table), table.cells("sex").value_labels) == ({"sex", "arm"}, {1: "F", 2: "M"})
    assert table.cells("age").labelled_numbers == {99: "refused"}


def test_declared_missing_codes_are_missing(tmp_path):
    frame = pd.DataFrame({"age": [30, 98, 99, -1], "site": ["a", "?", "b", ""]})
    ranges = {"age": [{"lo": 98, "hi": 99}, -1], "site": ["?"]}
    table = read_table(saved(tmp_path, "sav", frame, missing_ranges=ranges))
    assert (shown(table, "age"), shown(table, "site")) == (["30", None, None, None], ["a", None, "b", None])
    path = saved(tmp_path, "dta", pd.DataFrame({"age": [30, "a"]}), missing_user_values={"age": ["a"]})
    assert shown(read_table(path), "age") == ["30", None]


def test_a_transport_file_from_windows(tmp_path):
    path = saved(tmp_path, "xpt", pd.DataFrame({"site": ["K#ln"]}), column_labels=["#g/L"])
    path.write_bytes(path.read_bytes().replace(b"K#", b"K\xf6").replace(b"#g", b"\xb5g"))
    assert shown(read_table(path), "site") == ["Köln"]


def test_a_transport_file_of_two_data_sets_is_refused(tmp_path):
    path = saved(tmp_path, "xpt", SMALL)
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(InputError, match="several data sets"):
        read_table(path)


def test_sas7bdat():
    table = read_table(FROM_R / "cohort.sas7bdat")
    assert [shown(table, name) for name in ("lead", "site")] == [["0", None, "2.5"], ["Köln", None, "007"]]
    assert shown(table, "born") == ["2001-02-03", None, "1950-01-01"]


def test_parquet_types(tmp_path):
    frame = pd.DataFrame(
        {
            "key": pd.array([2**53 + 1, None], "Int64"),
            "dose": pd.Categorical(["10", None]),
            "smoker": [True, None],
            "born": [datetime.date(2001, 2, 3), None],
            "price": [decimal.Decimal("1.50"), None],
            "nested": [[1], [2, 3]],
        },
        pd.Index(["a", "b"], name="id"),
    )
    table = read_table(saved(tmp_path, "parquet", frame))
    assert [shown(table, name)[0] for name in table.names[:6]] == [
        *("a", "9007199254740993", "10", "True", "2001-02-03", "1.50")
    ]
    assert all(table.cells(name).missing[1] for name in table.names[1:6])
    assert (factors(table), table.place(0)) == ({"dose"}, "row 1 of t.parquet")


def test_the_kinds_of_column_in_r():
    table = read_table(FROM_R / "kinds.rds")
    assert {name: shown(table, name) for name in table.names if name != "nested"} == {
        "id": ["1", "2", None],
        "lead": ["0", None, "2.5"],
        "site": ["Köln", None, "007"],
        "dose": ["10", "2", None],
        "smoker": ["TRUE", None, "FALSE"],
        "born": ["2001-02-03", None, "1950-01-01"],
        "grade": ["low", "high", None],
        "seen": ["2020-01-02 03:04:05", None, "2020-01-03 00:00:00"],
        "key": ["9007199254740993", None, "1"],
        "scaled": ["-1", "0", "1"],
        "named": ["1", None, "3"],
        "sex": ["F", None, "M"],
        "empty": [None, None, None],
    }
    assert factors(table) == {"dose", "grade", "sex"}
    assert "one value per row: letters" in table.notes[0]


def test_a_workspace_gives_the_table_named_or_the_one_with_the_outcome():
    path = FROM_R / "workspace.RData"
    assert read_table(path, holding="lead").source == "workspace.RData (table cohort)"
    calls = read_matrix(FeatureFile(path=path, sheet="calls"))
    assert (calls.ids.tolist(), calls.block.names) == (["007", "7"], ["a", "b"])
    assert calls.block.values.tolist() == [[0, -1], [2, 1]]


@pytest.mark.parametrize(
    ("name", "sheet", "message"),
    [
        ("workspace.RData", None, r"the tables cohort, calls\. Choose one with `sheet`"),
        ("workspace.RData", "cohorts", "Did you mean 'cohort'"),
        ("kinds.rds", "kinds", "Remove `sheet`"),
        ("cohort.sas7bdat", "cohort", "Remove `sheet`"),
        ("note.rds", None, "holds no data frame"),
    ],
)
def test_refusals(name, sheet, message):
    with pytest.raises(InputError, match=message):
        read_table(File(path=FROM_R / name, sheet=sheet))


@pytest.mark.parametrize("suffix", ["parquet", "xpt", "sas7bdat", "dta", "sav", "rds", "RData", "dta.gz"])
def test_another_kind_of_file_is_refused_by_name(tmp_path, suffix):
    (tmp_path / f"t.{suffix}").write_text("<html>Not found</html>".ljust(800))
    with pytest.raises(InputError, match=rf"t\.{suffix} (cannot be read as|is compressed)"):
        read_table(tmp_path / f"t.{suffix}")


def test_gaps_among_many_short_columns_beside_text_move_no_number(tmp_path):
    numbers = pd.DataFrame(np.random.default_rng(0).choice([0, 1, 20, np.nan], (50, 40))).add_prefix("m")
    numbers.insert(0, "id", [f"p{row}" for row in range(50)])
    numbers.to_csv(tmp_path / "t.csv", index=False, na_rep="NA")
    table = read_table(tmp_path / "t.csv")
    np.testing.assert_array_equal([table.cells(name).numbers for name in table.names[1:]], numbers.iloc[:, 1:].T)
    assert [name for name in table.names if table.cells(name).text is not None] == ["id"]
