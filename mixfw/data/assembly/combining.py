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
from mixfw.data.assembly.sheet import Sheet, Texts, cells_of, keys, level_labels, looked_up, texts
from mixfw.data.readers.table import Cells, Table
from mixfw.numerics.arrays import Ints
from mixfw.plugin.options import File
from mixfw.spec.models import JoinedFile

FILE_COLUMN = "file"


def open_main(file: File, files: Files, holding: str) -> Sheet:
    if not files.is_pattern(file.path):
        return Sheet.of(files.table(file, holding))
    tables = files.matching(file, holding)
    sheet = _stacked(tables, file.path.name)
    if FILE_COLUMN in sheet.columns:
        raise InputError(f"stacking adds the column {FILE_COLUMN!r}, which {sheet.source} has already. Rename it.")
    names = np.repeat(list(tables), list(map(len, tables.values())))
    sheet = sheet.with_columns({FILE_COLUMN: partial(cells_of, FILE_COLUMN, names)})
    return replace(sheet, declared_factors=sheet.declared_factors | {FILE_COLUMN})


def joined(sheet: Sheet, file: JoinedFile, key: str, files: Files) -> Sheet:
    """A left join: every row of `sheet` stays."""
    other = (
        _stacked(files.matching(file, key), file.path.name)
        if files.is_pattern(file.path)
        else Sheet.of(files.table(File(path=file.path, sheet=file.sheet), key))
    )
    rows, notes = match_ids(keys(sheet.cells(key)), sheet.source, _distinct_keys(other, key), other.source)
    with at_key("columns"):
        wanted = select_names(file.columns, other.names, other.source) if file.columns else other.names
    added = [name for name in wanted if name != other.name_of(key)]
    if clashes := [name for name in added if name in sheet.columns]:
        raise InputError(
            f"{other.source} has {listing(clashes)}, which the table has already. "
            "Name the columns to take from it: {path: FILE, columns: [...]}."
        )
    return replace(
        sheet.with_columns({name: partial(looked_up, other.columns[name], rows) for name in added}),
        declared_factors=sheet.declared_factors | other.declared_factors.intersection(added),
        notes=(*sheet.notes, *other.notes, *notes),
        remarks={**other.remarks, **sheet.remarks},
        value_labels={**other.value_labels, **sheet.value_labels},
        disputed_codes={**other.disputed_codes, **sheet.disputed_codes},
        joined={**sheet.joined, **dict.fromkeys(added, (other, rows))},
    )


def _distinct_keys(sheet: Sheet, key: str) -> Texts:
    found = keys(sheet.cells(key))
    if (again := np.flatnonzero(pd.Index(found).duplicated() & (found != ""))).size:
        first = int(np.argmax(found == found[again[0]]))
        raise InputError(
            f"{key} is {found[first]!r} on {sheet.place(first)} and again on {sheet.place(again[0])}. "
            "A joined file may not repeat an id: keep one row for each."
        )
    return found


def _stacked(tables: Mapping[str, Table], source: str) -> Sheet:
    """A column that a file lacks is missing in its rows. Names that differ only in letter case are one column."""
    parts = list(tables.values())
    spelt: dict[str, dict[int, str]] = {}
    for index, table in enumerate(parts):
        own = set(table.names)
        unmatched = [name for name in spelt if name not in own]
        for name in table.names:
            spelt.setdefault(name if name in spelt else spelling(name, unmatched), {})[index] = name
    lacking = {name: [file for index, file in enumerate(tables) if index not in own] for name, own in spelt.items()}
    labels, disputed = {}, {}
    for name, own_names in spelt.items():
        labels[name], disputed[name] = _common_labels(parts, own_names)
    remarks = {
        name: f"{name} is not in {listing(files)}, so it is missing there." for name, files in lacking.items() if files
    }
    remarks |= {
        name: remark for name, own in spelt.items() if disputed[name] and (remark := _reworded(name, parts, own))
    }
    starts = np.cumsum([0, *map(len, parts)])
    return Sheet(
        source,
        {name: partial(_stacked_cells, name, parts, own, labels[name]) for name, own in spelt.items()},
        np.arange(starts[-1]),
        partial(_stacked_place, parts, starts),
        parts[0].decimal,
        frozenset(name for name, own in spelt.items() if any(own[i] in parts[i].declared_factors for i in own)),
        tuple(note for table in parts for note in table.notes),
        remarks,
        value_labels=labels,
        disputed_codes=disputed,
    )


def _common_labels(tables: Sequence[Table], spelt: Mapping[int, str]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """By code: the label that the files agree on, and the labels where they differ."""
    pairs = {pair for index, name in spelt.items() for pair in tables[index].value_labels.get(name, {}).items()}
    labels: dict[str, list[str]] = {}
    for code, label in sorted(pairs):
        labels.setdefault(code, []).append(label)
    disputed = {code: own for code, own in labels.items() if len(own) > 1}
    return {code: own[0] for code, own in labels.items() if code not in disputed}, disputed


def _reworded(name: str, tables: Sequence[Table], spelt: Mapping[int, str]) -> str | None:
    wordings = {frozenset(tables[index].value_labels.get(own, {}).values()) for index, own in spelt.items()}
    if len(wordings := wordings - {frozenset()}) < 2:
        return None
    listed = "; ".join(sorted(listing(sorted(wording)) for wording in wordings))
    return f"The files label the codes of {name} differently ({listed}). Each label is a level: merge them with case()."


def _stacked_cells(name: str, tables: Sequence[Table], spelt: Mapping[int, str], labels: Mapping[str, str]) -> Cells:
    parts = [
        table.cells(spelt[index]) if index in spelt else cells_of(name, np.full(len(table), np.nan))
        for index, table in enumerate(tables)
    ]
    if labels:  # a file that lacks a label for one of its codes has kept them all as numbers
        parts = [
            cells_of(name, np.array([labels.get(code, code) for code in level_labels(part)]))
            if part.text is None
            else part
            for part in parts
        ]
    text = None if all(part.text is None for part in parts) else np.concatenate(list(map(texts, parts)))
    return Cells(
        name, np.concatenate([part.numbers for part in parts]), np.concatenate([part.missing for part in parts]), text
    )


def _stacked_place(tables: Sequence[Table], starts: Ints, position: int) -> str:
    index = int(np.searchsorted(starts, position, side="right")) - 1
    return tables[index].place(position - starts[index])
