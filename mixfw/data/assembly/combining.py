"""Stacks the files that a glob matches, and joins others on `id`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names, spelling
from mixfw.base.wording import listing
from mixfw.data.assembly.files import Files
from mixfw.data.assembly.matching import match_ids
from mixfw.data.table import Cells, Code, Table, Texts, rows_of
from mixfw.numerics.arrays import Ints
from mixfw.plugin.options import File
from mixfw.spec.models import JoinedFile

FILE_COLUMN = "file"
ALL_ROWS = f"`rows: [1, {10**9}]`"


def open_main(file: File, files: Files, holding: str) -> Table:
    """The table under `data.path`: one file, or the stack of those that a glob matches."""
    if not files.is_pattern(file.path):
        return files.table(file, holding)
    tables = files.matching(file, holding)
    if file.rows is None:
        _refuse_same_subjects(tables)
    table = _stacked(tables, file.path.name)
    if FILE_COLUMN in table:
        raise InputError(f"stacking adds the column {FILE_COLUMN!r}, which {table.source} has already. Rename it.")
    names = np.repeat(list(tables), list(map(len, tables.values())))
    return table.with_columns({FILE_COLUMN: partial(Cells.of, FILE_COLUMN, names, table.place, is_factor=True)})


def _refuse_same_subjects(tables: Mapping[str, Table]) -> None:
    seen: dict[float, str] = {}
    for name, table in tables.items():
        for subject in np.unique(table.cells("ID").numbers).tolist() if table.is_nonmem and "ID" in table else ():
            if (first := seen.setdefault(subject, name)) != name:
                raise InputError(
                    f"{first} and {name} hold some of the same subjects, which would be counted twice. Name one of "
                    f"them. If they are different people, state {ALL_ROWS} beside `path`."
                )


def joined(table: Table, file: JoinedFile, key: str, files: Files, has_records: bool = False) -> Table:
    """A left join on the column `key`: every row of `table` stays.

    `has_records` says that an id may have several rows. Two tables of the same records then join by position, and a
    column that agrees in both counts once.
    """
    other = (
        _stacked(files.matching(file, key), file.path.name)
        if files.is_pattern(file.path)
        else files.table(file.at(file.path), key)
    )
    shared = [name for name in dict.fromkeys(other.names) if name in table and name != other.name_of(key)]
    ids = other.cells(key).keys
    rows: Ints
    if has_records and pd.Index(ids[ids != ""]).has_duplicates:
        _check_same_records(table, other, [key, *shared])
        rows, notes = np.arange(len(table)), tuple[str, ...]()
    else:
        rows, notes = match_ids(table.cells(key).keys, table.source, _distinct_keys(other, key), other.source)
    with at_key("columns"):
        wanted = select_names(file.columns, other.names, other.source) if file.columns else other.names
    added = [name for name in wanted if name != other.name_of(key)]
    if has_records:
        added = [name for name in added if name not in shared or _differing(table, other, name, rows).size]
    if clashes := [name for name in added if name in table]:
        raise InputError(
            f"{other.source} has {listing(clashes)}, which the table has already. "
            "Name the columns to take from it: {path: FILE, columns: [...]}."
        )
    columns = {name: partial(rows_of, partial(other.cells, name), rows) for name in added}
    return table.with_columns(columns).with_notes(*other.notes, *notes)


def _check_same_records(table: Table, other: Table, shared: Sequence[str]) -> None:
    opening = f"{other.source} repeats values of {shared[0]}, so it can join only by position, but"
    if len(other) != len(table):
        raise InputError(
            f"{opening} it has {len(other):,} rows and {table.source} has {len(table):,}. Join tables of the same "
            "records, and name a table with one row for each id under `join`, not under `path`."
        )
    for name in shared:
        if (rows := _differing(table, other, name, np.arange(len(table)))).size:
            raise InputError(
                f"{opening} {name} differs between {table.place(rows[0])} and {other.place(rows[0])}. "
                "Join tables of the same records in the same order, or keep one row for each id."
            )


def _differing(table: Table, other: Table, name: str, rows: Ints) -> Ints:
    """The rows of `table` in which a column is not what it is in these `rows` of `other`."""
    return np.flatnonzero(table.cells(name).level_labels != other.cells(name).take(rows).level_labels)


def _distinct_keys(table: Table, key: str) -> Texts:
    found = table.cells(key).keys
    if (again := np.flatnonzero(pd.Index(found).duplicated() & (found != ""))).size:
        first = int(np.argmax(found == found[again[0]]))
        raise InputError(
            f"{key} is {found[first]!r} on {table.place(first)} and again on {table.place(again[0])}. "
            "A joined file may not repeat an id: keep one row for each."
        )
    return found


def _stacked(tables: Mapping[str, Table], source: str) -> Table:
    """A column that a file lacks is missing in its rows. Names that differ only in letter case are one column."""
    parts, spelt = list(tables.values()), dict[str, dict[str, str]]()
    for file, table in tables.items():
        unmatched = [name for name in spelt if name not in table]
        for name in table.names:
            spelt.setdefault(name if name in spelt else spelling(name, unmatched), {})[file] = name
    starts = np.cumsum([0, *map(len, parts)])

    def place(row: int) -> str:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[index].place(row - starts[index])

    def column(name: str) -> Cells:
        found = {file: tables[file].cells(own) for file, own in spelt[name].items()}
        each = [found.get(file) or Cells.of(name, np.full(len(table), np.nan), place) for file, table in tables.items()]
        cells = replace(_one_below_the_other(name, each), place=place, decimal=next(iter(found.values())).decimal)
        if cells.remark is None and (lacking := [file for file in tables if file not in found]):
            return replace(cells, remark=f"{name} is not in {listing(lacking)}, so it is missing there.")
        return cells

    notes = tuple(note for table in parts for note in table.notes)
    doubts = {
        start + row: own if len(parts) == 1 else _for_several_files(own)
        for start, table in zip(starts, parts, strict=False)
        for row, own in table.doubtful_rows.items()
    }
    columns = [partial(column, name) for name in spelt]
    return Table(source, list(spelt), columns, np.arange(starts[-1]), place, notes, doubtful_rows=doubts)


def _for_several_files(refusal: str) -> str:
    """One file's `rows` would cut the longer files short."""
    return (
        f"{refusal.partition('. Delete it')[0]}. Delete it, or leave such rows out with `where`. If they are "
        f"participants, state {ALL_ROWS} beside `path`."
    )


def _one_below_the_other(name: str, parts: Sequence[Cells]) -> Cells:
    """A code keeps the label that the files agree on. One that they label differently is disputed."""
    labels: dict[Code, list[str]] = {}
    for code, label in sorted({pair for part in parts for pair in part.value_labels.items()}, key=str):
        labels.setdefault(code, []).append(label)
    agreed = {code: own[0] for code, own in labels.items() if len(own) == 1}
    disputed, remark = {code: own for code, own in labels.items() if code not in agreed}, None
    if disputed and len(wordings := {frozenset(part.value_labels.values()) for part in parts} - {frozenset()}) > 1:
        listed = "; ".join(sorted(listing(sorted(wording)) for wording in wordings))
        remark = f"The files label the codes of {name} differently ({listed}). "
        remark += "Each label is a level: merge them with case()."
    is_factor = any(part.is_factor for part in parts)
    if agreed:  # a file that lacks a label for one of its codes has kept them all as numbers
        parts = [part if part.text is not None else _labelled(part, agreed) for part in parts]
    numbers, missing = np.concatenate([own.numbers for own in parts]), np.concatenate([own.missing for own in parts])
    text = None if all(part.text is None for part in parts) else np.concatenate([part.texts for part in parts])
    return replace(
        Cells(name, numbers, missing, text, parts[0].place, ".", is_factor, agreed, disputed, remark),
        refusal=next((part.refusal for part in parts if part.refusal), None),
        order=list(
            dict.fromkeys(level for part in sorted(parts, key=lambda own: -len(own.order)) for level in part.order)
        ),
        labelled_numbers={
            code: label for part in parts for code, label in part.labelled_numbers.items() if code not in agreed
        },
    )


def _labelled(codes: Cells, labels: Mapping[Code, str]) -> Cells:
    return Cells.of(codes.name, np.array([labels.get(code, code) for code in codes.mixed], object), codes.place)
