import contextlib
import csv
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixfw.errors import InputError
from mixfw.readers import read_table
from mixfw.readers.delimited import read_delimited
from mixfw.readers.files import plain_text

CLEAN = "id,Pb (µg/L),Âge,group\n1,0.25,61,a\n2,1.248,NA,None\n3,-1e-3,34,b\n"
ROWS = [["id", "Pb (µg/L)", "Âge", "group"], [1, 0.25, 61, "a"], [2, 1.248, None, "None"], [3, -1e-3, 34, "b"]]
SAVED_AS = {
    "utf-8": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "windows": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("Â", "A\N{COMBINING CIRCUMFLEX ACCENT}").encode(),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "dot for a gap": CLEAN.replace("NA", ".").encode(),
    "title": f'Table 1,,,\n"Exported, by the lab",,,\n,,,\n{CLEAN}'.encode(),
    "footnote": f"{CLEAN}\nSource: the lab\n".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "row names": "".join(f'"{row or ""}",{line}\n' for row, line in enumerate(CLEAN.splitlines())).encode(),
}


def assert_is_clean(table):
    assert list(table.names) == ROWS[0]
    assert table.cells("Pb (µg/L)").numbers.tolist() == [0.25, 1.248, -0.001]
    assert table.cells("Âge").missing.tolist() == [False, True, False]
    assert table.cells("group").text.tolist() == ["a", "None", "b"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    (tmp_path / "table.csv").write_bytes(SAVED_AS[form])
    assert_is_clean(read_table(tmp_path / "table.csv"))


def test_gzip(tmp_path):
    (tmp_path / "table.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_is_clean(read_table(tmp_path / "table.CSV.gz"))


def test_skipped_rows_are_reported_and_rows_keep_their_numbers():
    table = read_delimited(SAVED_AS["title"], "t.csv")
    assert table.notes == ("t.csv: skipped as titles or footnotes: row 1, 2.",)
    assert table.place(0) == "row 5 of t.csv"


def test_a_workbook_gives_the_sheet_that_holds_the_outcome(tmp_path):
    path = workbook(tmp_path / "book.xlsx", notes=[["name", "meaning"], ["Âge", "years"]], data=[["Title"], [], *ROWS])
    assert_is_clean(read_table(path, holding="Âge"))


def test_two_such_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "book.xlsx", old=ROWS[:3], new=ROWS)
    assert_is_clean(read_table(path, "new"))
    with pytest.raises(InputError, match=r"sheets old, new\. Choose one with `sheet`"):
        read_table(path, holding="Âge")
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read_table(path, "New")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "no rows of data"),
        ("t.csv", b"a,b\n", "no rows of data"),
        ("t.csv", b"a,b,c\n1,2,3\n1,2,5,3\n4,5,6\n", "row 3 of t.csv has 4 cells"),
        ("t.csv", b"a,b,c\n1,2,3\n1,3\n4,5,6\n", "row 3 of t.csv has 2 cells"),
        ("t.csv", b"a,b,c\n1,2,3\n4,5,6\nTotal,7,9\n", "row 4 of t.csv is headed 'Total'"),
        ("t.csv", b'a,b,c\n1,2,"x\n4,5,y\n7,8,z\n', "row 2 of t.csv .* unclosed quote"),
        ("t.csv", b"a,b,a\n1,2,3\n", "more than one column named 'a'"),
        ("t.csv", b"a;b\n991;1\n1.005;2\n", "whether 1.005 has a decimal mark"),
        ("t.txt", b"a b c\n1 2 3\n1  3\n", "row 3 of t.txt has 2 cells"),
        ("t.csv.gz", b"a,b\n1,2\n", "cannot be unpacked"),
        ("t.xlsx", b"a,b\n1,2\n", "cannot be read as a workbook"),
        ("t.docx", b"a,b\n1,2\n", "Save it as one of .csv"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name).cells("a")


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), min_size=1, max_size=8),
    label=st.text('ab ,;"|', min_size=1, max_size=5).map(lambda text: f"x{text}x"),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (",", ",")]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_dialect_reads_back(rows, label, dialect, quoting):
    (separator, decimal), text = dialect, io.StringIO()
    rows = [(0.5, 1.0, 2.0), *rows]
    cells = [[*(repr(number).replace(".", decimal) for number in row), label] for row in rows]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["a", "b", "c", "label"], *cells])
    table = read_delimited(plain_text(text.getvalue().encode(), "t.csv"), "t.csv")
    np.testing.assert_array_equal(np.column_stack([table.cells(name).numbers for name in "abc"]), rows)
    assert set(table.cells("label").text) == {label}


@given(st.text('a1.,;\t"\n\r \0', max_size=40))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        table = read_delimited(plain_text(text.encode(), "t.csv"), "t.csv")
        assert {len(column) for column in table.columns} == {len(table)}
