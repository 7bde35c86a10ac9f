import pytest

from mixfw.base.errors import InputError
from mixfw.data.readers import read_table

TITLE = "TABLE NO.  1\n"
NAMES = " ID          CL          SEX         ID\n"
FIRST = "  1.0000E+00 -2.5000E-01  2.0000E+00  1.0000E+00\n"
SECOND = "  2.0000E+00  1.0000-100  1.0000E+00  2.0000E+00\n"
TABLES = {
    "sdtab1": TITLE + NAMES + FIRST + SECOND,
    "again.tab": TITLE + NAMES + FIRST + TITLE + NAMES + SECOND,
    "no_title.001": NAMES + FIRST + NAMES + SECOND,
    "windows.txt": (TITLE + NAMES + FIRST + TITLE + NAMES + SECOND).replace("\n", "\r\n"),
    "run.npctab.dta": TITLE + NAMES + FIRST + SECOND,
    "commas.csv": TITLE + "".join(",".join(line.split()) + "\n" for line in (NAMES, FIRST, NAMES, SECOND)),
}


def read(tmp_path, text, name="sdtab1"):
    (tmp_path / name).write_bytes(text.encode())
    return read_table(tmp_path / name)


@pytest.mark.parametrize("name", TABLES)
def test_titles_and_repeated_names_are_skipped(tmp_path, name):
    table = read(tmp_path, TABLES[name], name)
    assert (list(table.names), table.notes) == (["ID", "CL", "SEX"], ())
    assert table.cells("CL").numbers.tolist() == [-0.25, 1e-100]
    assert table.cells("SEX").shown(0) == "2"
    assert table.place(-1) == f"row {len(TABLES[name].splitlines())} of {name}"


def test_copies_that_differ_are_refused_only_when_used(tmp_path):
    table = read(tmp_path, TITLE + NAMES.replace("SEX", "CL ") + FIRST + SECOND)
    assert table.cells("ID").numbers.tolist() == [1, 2]
    with pytest.raises(InputError, match="more than one column named 'CL'"):
        table.cells("CL")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FIRST + SECOND, "no column names"),
        (TITLE + FIRST + SECOND, "no column names"),
        (TITLE + NAMES + FIRST + TITLE + NAMES.replace("CL", "V1") + SECOND, "other columns starts on row 5"),
        (TITLE + NAMES + FIRST + SECOND[:24], "row 4 of sdtab1 has 2 cells"),
        (TITLE + NAMES, "no rows of data"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_commas_in_a_phi_files_names_part_no_columns(tmp_path):
    text = "TABLE NO.  1: First Order\n ID  ETA(1)  ETC(1,1)\n  1  6.027E-01  1.000E-02\n  2  1.000E-01  2.000E-02\n"
    table = read(tmp_path, text, "run1.phi")
    assert table.cells("ETC(1,1)").numbers.tolist() == [0.01, 0.02]


def test_a_long_exponent_is_read_after_any_number_of_decimals(tmp_path):
    table = read(tmp_path, TITLE + NAMES + FIRST + SECOND.replace("1.0000-100", "1.23456-100"))
    assert table.values("CL").tolist() == [-0.25, 1.23456e-100]
