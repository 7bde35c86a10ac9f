"""NONMEM's output tables, whose title and column names may come again further down."""

import re
from dataclasses import replace

import numpy as np

from mixfw.columns import Values
from mixfw.errors import InputError
from mixfw.readers.delimited import read_delimited
from mixfw.readers.table import Table

_TITLE = r"TABLE NO\.[^\r\n]*"
_FORTRAN_ROW = r"(?:[ \t,]*-?[0-9]\.[0-9]+(?:E[-+][0-9]{2}|E?[-+][0-9]{3})){2,}[ \t]*(?:[\r\n]|$)"
_START = re.compile(rf"\s*(?:{_TITLE}|[^\r\n]*[\r\n]+(?:{_FORTRAN_ROW}|(?: *[-0-9.E+]+ )+ *[-0-9.E+]+ *[\r\n]))")
_HEADER = re.compile(rf"\s*(?:{_TITLE}\s+)?([^\r\n]*)")
# Fortran drops the E to make room for an exponent of three digits.
_LONG_EXPONENT = re.compile(r"(?<=[0-9])(?=[-+][0-9]{3}\b)")


def is_nonmem(text: str) -> bool:
    return bool(_START.match(text))


def read_nonmem(text: str, source: str) -> Table:
    table = read_delimited(_under_one_header(text, source), source)
    names: list[str] = []
    columns: list[Values] = []
    first: dict[str, Values] = {}
    for name, column in zip(table.names, table.columns, strict=True):
        values = replace(table, names=[name], columns=[column]).values(name)
        if name not in first or not np.array_equal(values.astype(str), first[name].astype(str)):
            names.append(name)
            columns.append(first.setdefault(name, values) if name not in first else values)
    return replace(table, names=names, columns=columns)


def _under_one_header(text: str, source: str) -> str:
    """Titles and repeated names become blank lines, so that every row keeps its number."""
    found = _HEADER.match(text)
    assert found is not None
    header = found[1].strip()
    if re.match(_FORTRAN_ROW, header):
        raise InputError(f"{source} has no column names. Write the table without NOHEADER and NOLABEL.")
    for later in re.finditer(rf"{_TITLE}\s+([A-Za-z][^\r\n]*)", text):
        if later[1].split() != header.split():
            row = text.count("\n", 0, later.start(1)) + 1
            raise InputError(
                f"a table with other columns starts on row {row} of {source}. Give each $TABLE its own FILE."
            )
    body = re.sub(_TITLE, "", text[found.end() :]).replace(header, "")
    return re.sub(_TITLE, "", text[: found.end()]) + _LONG_EXPONENT.sub("E", body)
