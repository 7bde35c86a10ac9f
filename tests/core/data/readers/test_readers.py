import contextlib
import csv
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixfw.base.errors import InputError
from mixfw.base.files import decode, plain_text
from mixfw.data.readers import read_table
from mixfw.data.readers.delimited import read_delimited
from mixfw.data.table import MISSING
from mixfw.plugin import File
from mixfw.plugin.columns import parse_number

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
    "a title of four words, and tabs": ("Lead in the cohort\n" + CLEAN.replace(",", "\t")).encode(),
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
    table = read_delimited(SAVED_AS["title"], File(path="t.csv"))
    assert table.notes == ("t.csv: skipped as titles or footnotes: row 1, 2.",)
    assert table.place(0) == "row 5 of t.csv"


def test_a_workbook_gives_the_sheet_that_holds_the_outcome(tmp_path):
    path = workbook(tmp_path / "book.xlsx", notes=[["name", "meaning"], ["Âge", "years"]], data=[["Title"], [], *ROWS])
    assert_is_clean(read_table(path, holding="Âge"))


def test_two_such_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "book.xlsx", old=ROWS[:3], new=ROWS)
    assert_is_clean(read_table(File(path=path, sheet="new")))
    with pytest.raises(InputError, match=r"sheets old, new\. Choose one with `sheet`"):
        read_table(path, holding="Âge")
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read_table(File(path=path, sheet="New"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "no rows of data"),
        ("t.csv", b"a,b\n", "no rows of data"),
        ("t.csv", b"a,b,c\n1,2,3\n1,2,5,3\n4,5,6\n", "row 3 of t.csv has 4 cells"),
        ("t.csv", b"a,b,c\n1,2,3\n1,3\n4,5,6\n", "row 3 of t.csv has 2 cells"),
        ("t.csv", b'a,b,c\n1,2,"x\n4,5,y\n7,8,z\n', "row 2 of t.csv .* unclosed quote"),
        ("t.csv", b"a,b,a\n1,2,3\n", "more than one column named 'a'"),
        ("t.csv", b"a;b\n991;1\n1.005;2\n", "whether 1.005 in the column a has a decimal mark"),
        ("t.txt", b"a b c\n1 2 3\n1  3\n", "row 3 of t.txt has 2 cells"),
        ("t.tsv", b"a\tb\tc\n1\t\t4\t9\n", "row 2 of t.tsv has 4 cells"),
        ("t.csv.gz", b"a,b\n1,2\n", "cannot be unpacked"),
        ("t.xlsx", b"a,b\n1,2\n", "cannot be read as a workbook"),
        ("t.docx", b"a,b\n1,2\n", "Save it as one of .csv"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name).usable_cells("a")


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), min_size=1, max_size=8),
    label=st.text('ab ,;"|', min_size=1, max_size=5).map(lambda text: f"x{text}x"),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (",", ",")]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_dialect_reads_back(rows, label, dialect, quoting):
    (separator, decimal), text = dialect, io.StringIO()
    rows = [(0.05, 1.0, 2.0), *rows]
    cells = [[*(repr(number).replace(".", decimal) for number in row), label] for row in rows]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["a", "b", "c", "label"], *cells])
    table = read_delimited(plain_text(text.getvalue().encode()), File(path="t.csv"))
    np.testing.assert_array_equal(np.column_stack([table.cells(name).numbers for name in "abc"]), rows)
    assert set(table.cells("label").text) == {label}


@given(st.text('a1.,;\t"\n\r \0', max_size=40))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        table = read_delimited(plain_text(text.encode()), File(path="t.csv"))
        assert {len(column().numbers) for column in table.columns} == {len(table)}


@given(
    st.lists(
        st.text("01.,-+eE ", max_size=5) | st.sampled_from(["NA", "NAN", "nan(1)", "inf", "0x1", "1_0"]), max_size=4
    ),
    st.sampled_from(".,"),
)
def test_a_whole_column_means_what_its_cells_mean_one_by_one(cells, decimal):
    rows = "".join(f"0{decimal}5\t{cell}\n" * 2 for cell in ["1", *cells])
    table = read_delimited(f"a\tb\n{rows}".encode(), File(path="t.csv"))
    typed = np.repeat([cell.strip() for cell in ["1", *cells]], 2).tolist()
    np.testing.assert_array_equal(
        table.cells("b").numbers, [parse_number(cell, table.cells("b").decimal) for cell in typed]
    )
    assert table.cells("b").missing.tolist() == [cell in MISSING for cell in typed]


@pytest.mark.parametrize("keys", [["007", "7"], ["1.1", "1.10"], ["9007199254740993", "5"], ["1e3", "1000"]])
def test_keys_that_a_number_would_change_keep_their_text(keys):
    table = read_delimited("\n".join(["key,x", *(f"{key},1.50" for key in keys)]).encode(), File(path="t.csv"))
    assert table.cells("key").text.tolist() == keys
    assert table.cells("x").text is None


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        (["1,234.5", "2,000"], ".", [1234.5, 2000]),
        (["1.234,5", "999"], ",", [1234.5, 999]),
        (["1\xa0234", "12,5"], ",", [1234, 12.5]),
        (["1,234", "999"], ".", [np.nan, 999]),
    ],
)
def test_thousands_separators_are_read_where_a_cell_proves_them(cells, decimal, numbers):
    table = read_delimited(
        "\n".join(["a\tb", *(f"0{decimal}5\t{cell}" for cell in cells)]).encode(), File(path="t.csv")
    )
    np.testing.assert_array_equal(table.cells("b").numbers, numbers)


def test_a_workbook_of_text_with_decimal_commas(tmp_path):
    table = read_table(workbook(tmp_path / "book.xlsx", data=[["a", "b"], ["1,5", 0.25], ["2,5", 3]]))
    assert [table.cells(name).numbers.tolist() for name in "ab"] == [[1.5, 2.5], [0.25, 3]]


def test_a_row_is_numbered_by_its_first_line():
    table = read_delimited(b'Title\n\na,b\n1,"two\nlines"\n\n2,x,,\n3, "y, z"\n', File(path="t.csv"))
    assert list(map(table.place, range(3))) == [f"row {line} of t.csv" for line in (4, 7, 8)]
    assert table.cells("b").text.tolist() == ["two lines", "x", "y, z"]


def test_a_file_of_many_blocks_keeps_its_row_numbers():
    rows = b"1.5,abcdefghijklmnop\n" * 120_000
    assert read_delimited(b"a,b\n" + rows + b"\n2,x\n", File(path="t.csv")).place(-1) == "row 120003 of t.csv"
    with pytest.raises(InputError, match=r"row 120002 of t\.csv has 3 cells"):
        read_delimited(b"a,b\n" + rows + b"1,2,3\n4,5\n", File(path="t.csv"))
    with pytest.raises(InputError, match=r"row 3 of t\.csv .* unclosed quote"):
        read_delimited(b'a,b\n1,x\n1,"x\n' + rows, File(path="t.csv"))


def test_a_short_header_needs_the_quotes_of_write_table():
    table = read_delimited(b'"a" "b"\n"1" 0.5 "x y"\n"2" NA "z"\n', File(path="t.txt"))
    assert (list(table.names), table.cells("b").text.tolist()) == (["a", "b"], ["x y", "z"])
    with pytest.raises(InputError, match=r"row 2 of t\.csv has 7 cells"):
        read_delimited(b"a,b,c,d,e,f\n1,2,5,0,0,0,0\n2,3,5,0,0,0,0\n", File(path="t.csv"))


def test_a_column_without_a_name_is_reported():
    assert read_delimited(b"a,,c\n1,x,3\n4,,6\n7,,9\n", File(path="t.csv")).notes == (
        "t.csv: skipped for want of a name: column 2.",
    )


@pytest.mark.parametrize("label", ["", "Summe", "Total (n=12)"])
def test_a_row_of_sums_is_refused_whatever_its_label(tmp_path, label):
    rows = "".join(f"p{row},{row}.5,{2 * row}\n" for row in range(12))
    (tmp_path / "t.csv").write_text(f"id,a,b\n{rows}{label},72,132\n")
    with pytest.raises(InputError, match=r"row 14 of t.csv .* Delete it"):
        read_table(tmp_path / "t.csv").refuse_doubtful_rows()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a\tnote\tb\n1\tfirst\t2\n3\t"\t4\n5\t"\t6\n7\tlast\t8\n', "row 3 .* unclosed quote"),
        ("a\tb\tc\td\te\n" + "1\t0.5\t2\t3\t4\t5\n" * 3, "its row names"),
    ],
)
def test_ditto_marks_and_unmarked_row_names_are_refused_with_their_cause(tmp_path, text, message):
    (tmp_path / "t.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.tsv")


def test_column_names_that_come_again_are_skipped_with_a_note():
    table = read_delimited(b"id,a\n1,0.5\nid,a \n2,0.7\n", File(path="t.csv"))
    assert table.values("a").tolist() == [0.5, 0.7]
    assert table.notes == ("t.csv: skipped as repeats of the column names: row 3.",)


def test_doubling_doses_and_a_note_that_ends_in_a_line_break_are_data(tmp_path):
    rows = "".join(f"{2**row},{2**row / 70},\n" for row in range(1, 13))
    (tmp_path / "t.csv").write_text(f'mg,per_kg,note\n1,0.0143,"tired, dizzy, no breakfast\n"\n{rows}')
    table = read_table(tmp_path / "t.csv")
    assert (len(table), table.doubtful_rows) == (13, {})


@given(
    st.text("0123456789.,\n ab\N{MINUS SIGN}\N{MICRO SIGN}≥±é°", min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_text_is_never_taken_for_another_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text
