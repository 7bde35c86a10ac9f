"""NONMEM's output tables, whose title and column names may come again further down."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.data.readers.delimited import read_delimited
from mixfw.data.table import Table
from mixfw.plugin.options import File

OPENING_BYTES = 10_000
ROWS_IN_A_PAGE = 900

_TITLE = rb"TABLE NO\.[^\n]*"
_STEP = re.compile(rb"TABLE NO\. *[0-9]+: *(?P<method>[^:\n]+)(?:[^\n]*(?P<problem>Problem=[^\r\n]*))?")
_RUN_TABLES = ("sdtab", "patab", "cotab", "catab")
_RUN_FILE = re.compile(
    rf"(?:(?P<model>.+)[._])?(?:{'|'.join(_RUN_TABLES)})(?P<run>.*?)(?:\.(?:csv|txt|tab|dat))?", re.IGNORECASE
)
_FORTRAN_ROW = rb"(?:[ \t,]*-?[0-9]\.[0-9]+(?:E[-+][0-9]{2}|E?[-+][0-9]{3})){2,}[ \t]*(?:[\r\n]|$)"
_SPACED_NUMBERS = rb"(?: *[-0-9.E+]+ )+ *[-0-9.E+]+ *[\r\n]"
_OPENING = re.compile(rb"%b|[^\n]*\n(?:%b|%b)" % (_TITLE, _FORTRAN_ROW, _SPACED_NUMBERS))
_HEADER = re.compile(rb"(?:\s*%b)?(?:[ \t]*\n)*([^\n]*)" % _TITLE)
# Fortran drops the E to make room for an exponent of three digits.
_LONG_EXPONENT = re.compile(rb"[-+](?=[0-9]{3}\b)(?:%b)" % b"|".join(rb"(?<=\.[0-9]{%d}.)" % n for n in range(3, 18)))


def is_nonmem(content: bytes) -> bool:
    """Whether a file opens as NONMEM's tables do."""
    return bool(_OPENING.match(content[:OPENING_BYTES].lstrip()))


def read_nonmem(content: bytes, file: File, holding: str | None = None, labelled: bool = False) -> Table:
    """The rows of all its parts. A column that is repeated with the same values counts once."""
    content, notes = (content, []) if file.rows else _last_step(content, file.path.name)
    body = _under_one_header(content, file.path.name)
    # Names such as OMEGA(1,1) hold commas that part no cells.
    is_spaced = re.search(rb" [A-Z]+\([0-9]+,[0-9]+\)\s", body.lstrip()[:OPENING_BYTES])
    marks = {"decimal": file.decimal or ".", "separator": file.separator or (" " if is_spaced else None)}
    table = read_delimited(body, file.model_copy(update=marks), holding, labelled).with_notes(*notes)
    first = {name: position for position, name in reversed(list(enumerate(table.names)))}
    kept = [
        position
        for position, name in enumerate(table.names)
        if position == first[name] or not _agree(table, position, first[name])
    ]
    names, columns = [table.names[at] for at in kept], [table.columns[at] for at in kept]
    table = replace(table, names=names, columns=columns, is_nonmem=True)
    if file.rows is None:
        _refuse_repeated_subjects(table, content)
    return table


def files_of_run(path: Path) -> list[Path]:
    """The files of the same NONMEM run beside this one, by the usual names.

    Those of run1 are sdtab1, patab1, ... or run1.sdtab, run1.patab, ...; and run1.phi and run1.ext.
    """
    beside = [file for file in sorted(path.parent.iterdir()) if file != path and file.is_file()]
    model = _model_of(path) or path.stem
    numbered = "run" + re.sub(r"^[A-Za-z_]*", "", model) if path.suffix == ".phi" else model
    tables = [file for file in beside if _model_of(file) in (model, numbered)]
    return tables + [file for file in beside if file.name in (f"{model}.phi", f"{model}.ext")]


def _model_of(table: Path) -> str | None:
    """run1 for sdtab1 and for run1.sdtab. None for a file that has no table's usual name."""
    named = _RUN_FILE.fullmatch(table.name)
    return (named["model"] or "run") + named["run"] if named else None


def _last_step(content: bytes, source: str) -> tuple[bytes, list[str]]:
    """A .phi or .ext file has a table for each estimation step. The earlier ones become blank lines."""
    steps = list(_STEP.finditer(content))
    if len(steps) < 2 or len({step["problem"] for step in steps}) > 1:
        return content, []
    start, method = steps[-1].start(), steps[-1]["method"].decode(errors="replace").strip()
    note = f"{source} holds {len(steps)} estimation steps, and the last was read ({method})."
    return b"\n" * content.count(b"\n", 0, start) + content[start:], [note]


def _refuse_repeated_subjects(table: Table, content: bytes) -> None:
    """One table may be printed in pages. But each estimation step or simulation writes all the subjects again."""
    numbers = np.array(table.row_numbers)
    starts = np.flatnonzero(np.diff(numbers) > 1) + 1
    if not starts.size:
        return
    if "ID" in table:
        ids = table.cells("ID").numbers
        first_rows = pd.Series(np.arange(len(ids))).groupby(ids).transform("first").to_numpy()
        starts = starts[(first_rows[starts] < starts) & (ids[starts] != ids[starts - 1])]
    elif len(set(re.findall(_TITLE, content))) < 2 and not _begins_again(table, int(starts[0])):
        return
    if starts.size:
        raise InputError(
            f"{table.source} holds {len(starts) + 1} tables of the same subjects, which would be counted again. "
            f"Choose one beside `path`: for the last, `rows: [{numbers[starts[-1]]}, {numbers[-1]}]`."
        )


def _begins_again(table: Table, length: int) -> bool:
    """Whether a column that varies, such as the subjects under another name, repeats its first `length` rows."""
    columns = (column().numbers for column in table.columns)
    return length != ROWS_IN_A_PAGE and any(
        np.ptp(own[:length]) > 0 and np.array_equal(own[:length], own[length : 2 * length]) for own in columns
    )


def _agree(table: Table, *positions: int) -> bool:
    one, other = (table.columns[position]() for position in positions)
    words = [[cells.shown(int(row)) for row in np.flatnonzero(np.isnan(cells.numbers))] for cells in (one, other)]
    return np.array_equal(one.numbers, other.numbers, equal_nan=True) and words[0] == words[1]


def _under_one_header(content: bytes, source: str) -> bytes:
    """Titles and repeated names become blank lines, so that every row keeps its number."""
    found = _HEADER.match(content)
    assert found is not None
    header, opening, body = found[1], found[0], content[found.end() :]
    if re.match(_FORTRAN_ROW, header):
        raise InputError(f"{source} has no column names. Write the table without NOHEADER and NOLABEL.")
    for later in re.finditer(rb"%b\s+([A-Za-z][^\n]*)" % _TITLE, content):
        if later[1].split() != header.split():
            row = content.count(b"\n", 0, later.start(1)) + 1
            raise InputError(
                f"a table with other columns starts on row {row} of {source}. Give each $TABLE its own FILE."
            )
    if re.search(rb"[A-Za-z]", header):
        body = re.sub(rb"\n%b(?=\n|$)" % re.escape(header), b"\n", body)
    return re.sub(_TITLE, b"", opening + _LONG_EXPONENT.sub(rb"E\g<0>", body))
