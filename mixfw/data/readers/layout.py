"""Finds the table in a grid of cells: below any titles, above any footnotes, and around blank rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, compress, zip_longest
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mixfw.base.errors import InputError
from mixfw.base.names import tidy
from mixfw.base.wording import listing
from mixfw.data.readers.text import Marks, TextColumns, as_array
from mixfw.data.table import MISSING, UNDER_A_LIMIT, Table
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.columns import as_text, parse_number
from mixfw.plugin.options import File

SAMPLE_ROWS = 100
NAMED_SHARE = 0.8
OPENING_ROWS = 20
SAMPLE_COLUMNS = 50
MOST_REPEATS = 2000
_WORDS = re.compile(r"[^\W\d]{2}|^[*†‡§]+ ?[^\W\d]")
_NUMBER = r"^\s*[-+]?[0-9.,]*[0-9][0-9.,]*([eE][-+]?[0-9]+)?\s*$"


@dataclass(frozen=True)
class Grid:
    """A file's cells, before it is known which of them are the table. Its rows may stand in any order."""

    cells: pa.ChunkedArray
    """One column after the other, with empty cells where a row ends early."""
    lines: Ints
    """The number of each row in its file."""
    widths: Ints
    """How many cells each row has in its file."""

    numbers: Floats | None = None
    """(column, row): a workbook's numbers, whose `cells` are empty. NaN in all other cells."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[object]]) -> Self:
        """From a workbook's rows."""
        cells = list(chain.from_iterable(zip_longest(*rows, fillvalue="")))
        text = pa.chunked_array([["" if type(cell) in (int, float) else str(cell) for cell in cells]], pa.string())
        numbers = np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], dtype=float)
        widths = np.array([len(row) for row in rows], dtype=int)
        return cls(text, np.arange(len(rows)) + 1, widths, numbers.reshape(-1 if rows else 0, len(rows)))

    @property
    def height(self) -> int:
        """The number of rows."""
        return len(self.lines)

    def shaped(self, values: pa.ChunkedArray) -> Any:
        """One value per cell, as (column, row)."""
        return as_array(values).reshape(len(values) // max(1, self.height), self.height)

    @cached_property
    def filled(self) -> Bools:
        """(column, row): whether each cell holds anything."""
        has_text = self.shaped(pc.and_not(pc.not_equal(self.cells, ""), pc.utf8_is_space(self.cells)))
        return has_text if self.numbers is None else has_text | ~np.isnan(self.numbers)

    @cached_property
    def rows(self) -> Ints:
        """Those that are not blank, in the file's order."""
        rows = np.flatnonzero(self.filled.any(axis=0))
        return rows[np.argsort(self.lines[rows], kind="stable")]

    def row(self, row: int, columns: int | None = None) -> list[str]:
        """One row's cells as text, or its first few."""
        text = [self.cells[cell].as_py() for cell in range(row, len(self.cells), self.height)[:columns]]
        return text if self.numbers is None else np.char.add(text, as_text(self.numbers[:columns, row])).tolist()

    def holds_numbers(self, rows: Ints) -> Bools:
        """(column, row): whether each cell of the first few columns is a number."""
        columns = np.arange(min(len(self.filled), SAMPLE_COLUMNS))
        # Cell by cell, since `part` would copy whole columns for these few rows.
        text = pa.array([self.cells[cell] for cell in (columns[:, None] * self.height + rows).ravel()], self.cells.type)
        typed = as_array(pc.match_substring_regex(text, _NUMBER)).reshape(len(columns), len(rows))
        return typed if self.numbers is None else typed | ~np.isnan(self.numbers[np.ix_(columns, rows)])

    def part(self, columns: Ints, rows: Ints) -> pa.Array:
        """The text of these cells, one column after the other."""
        span = self.cells[columns[0] * self.height : (columns[-1] + 1) * self.height].combine_chunks()
        return span.take(((columns - columns[0])[:, None] * self.height + rows).ravel())


def table_from_grid(grid: Grid, source: str, file: File, holding: str | None, marks: Marks) -> Table:
    """The table among the cells, with a note on all that was skipped. `holding` is a name that its header has."""
    if len(grid.rows) < 2:
        raise InputError(f"{source} has no rows of data. It needs a row of column names, and rows below it.")
    header = header_row(grid, file, holding, source)
    below = grid.rows[grid.lines[grid.rows] > grid.lines[header]]
    if file.rows:
        below = below[(file.rows[0] <= grid.lines[below]) & (grid.lines[below] <= file.rows[1])]
    repeats, remarks = _repeats_of(grid, header, below), _remarks(grid, header, below, footnotes=not file.rows)
    body = below[~np.isin(below, [*repeats, *remarks])]
    if not len(body):
        raise InputError(f"{source} has no rows of data below the column names on row {grid.lines[header]}.")
    _refuse_ragged_rows(grid, header, body, source)
    is_named = grid.filled[:, header]
    unnamed = [int(column) for column in np.flatnonzero(~is_named) if grid.filled[column, body].any()]
    titles = [] if file.header else grid.rows[grid.lines[grid.rows] < grid.lines[header]].tolist()
    skipped = {
        "as titles or footnotes: row": grid.lines[[*titles, *remarks]].tolist(),
        "as repeats of the column names: row": grid.lines[repeats].tolist(),
        "for want of a name: column": [column + 1 for column in unnamed if column],
    }

    def columns(positions: Ints) -> TextColumns:
        numbers = None if grid.numbers is None else grid.numbers[:, body]
        return TextColumns(partial(grid.part, rows=body), positions, len(body), marks, numbers)

    names, lines = list(map(tidy, compress(grid.row(header), is_named))), grid.lines[body].tolist()
    row_labels, about = columns(np.array([0]))[0] if 0 in unnamed else None, {"decimal": marks.decimal}
    table = Table.of(source, names, columns(np.flatnonzero(is_named)), lines, row_labels, lambda _: about)
    doubts = {} if file.rows else _commented_out(grid, body, table)
    notes = tuple(f"{source}: skipped {why} {listing(places)}." for why, places in skipped.items() if places)
    return replace(table, notes=notes, doubtful_rows=doubts)


def header_row(grid: Grid, file: File, holding: str | None, source: str) -> int:
    """The first row with a cell above nearly every column of data, unless that is a comment or a row of titles."""
    if file.header:
        if not (stated := grid.rows[grid.lines[grid.rows] == file.header]).size:
            raise InputError(f"row {file.header} of {source} is empty. Give the row of the column names as `header`.")
        return int(stated[0])
    rows = grid.rows[:SAMPLE_ROWS]
    sample = grid.filled[1:, rows]  # R leaves the first column unnamed
    columns = sample[2 * sample.sum(axis=1) >= sample.shape[1]]
    full = rows[columns.sum(axis=0) >= NAMED_SHARE * len(columns)][:OPENING_ROWS]
    if len(full) < 2:
        return int(full[0] if len(full) else rows[0])
    has_numbers = grid.holds_numbers(full).sum(axis=0) > 0
    cells = [grid.row(row, SAMPLE_COLUMNS) for row in full]
    # Above the data stand the rows without numbers, and any comments before those.
    comments = next((at for at, own in enumerate(cells) if not own[0].startswith("#")), 0)
    start = 0 if has_numbers[comments] or not has_numbers[comments:].any() else comments
    end = start + 1 + int(np.argmax(has_numbers[start + 1 :]))
    if holding and end > start + 1:
        wanted = tidy(holding).casefold()
        having = [row for row in full[start:end] if wanted in (tidy(cell).casefold() for cell in grid.row(row))]
        if having:
            return int(having[-1])
    are_distinct = (at for at in range(start, end) if len({*cells[at]} - {""}) == sum(map(bool, cells[at])))
    return int(full[next(are_distinct, start)])


def _remarks(grid: Grid, header: int, rows: Ints, footnotes: bool) -> list[int]:
    """The rows among the data that hold only words: the titles of groups, comments, and closing footnotes."""
    width, filled = grid.filled[:, header].sum(), grid.filled[:, rows]
    if width < 2 or not len(rows):
        return []
    is_numeric = grid.holds_numbers(rows[:SAMPLE_ROWS]).mean(axis=1) > 0.5
    most_words = max(len(grid.row(row, 1)[0].split()) for row in rows[: min(SAMPLE_ROWS, (len(rows) + 1) // 2)])

    def is_prose(row: int, is_closing: bool) -> bool:
        cells = [cell.strip() for cell in grid.row(row, SAMPLE_COLUMNS)]
        words = [at for at, cell in enumerate(cells) if _WORDS.search(cell) and cell not in MISSING]
        words = [at for at in words if not UNDER_A_LIMIT.fullmatch(cells[at])]
        is_ragged = grid.widths[row] < width or grid.filled[grid.widths[header] :, row].any()
        if not words or grid.holds_numbers(np.array([row])).any():
            return bool(words and is_closing and is_ragged and len(cells[0].split()) > most_words)
        is_phrase = " " in cells[words[0]]
        if grid.filled[:, row].sum() == 1:
            return bool(is_ragged or is_numeric[words[0]] or cells[0].startswith("#") or (is_phrase and is_closing))
        return bool(is_closing and is_phrase and is_numeric.any() and (is_ragged or is_numeric[words].any()))

    end = len(rows)
    while footnotes and end > 1 and is_prose(rows[end - 1], is_closing=True):
        end -= 1
    lone = rows[:end][filled[:, :end].sum(axis=0) == 1][:MOST_REPEATS].tolist()
    return [*(row for row in lone if is_prose(row, is_closing=False)), *rows[end:].tolist()]


def _commented_out(grid: Grid, body: Ints, table: Table) -> dict[int, str]:
    """A few whole rows that begin with #, which may be a part of their ids or may mean to leave them out."""
    marked = np.flatnonzero(as_array(pc.match_substring_regex(grid.cells[: grid.height], r"^#[^!?]*$"))[body]).tolist()
    ends = [table.row_numbers[0], table.row_numbers[-1]]
    return {
        row: f"{table.place(row)} begins with #. Delete it or, if it is data, state `rows: {ends}` beside `path`."
        for row in (marked if 2 * len(marked) < len(body) else ())
        if grid.row(body[row], 1) != ["#N/A"]
    }


def _repeats_of(grid: Grid, header: int, rows: Ints) -> list[int]:
    """Files that were pasted one below the other."""
    named, names = np.flatnonzero(grid.filled[:, header]), list(map(tidy, grid.row(header)))
    if len(named) < 2 or not np.isnan(parse_number(names[named[0]])):
        return []
    first = grid.cells[named[0] * grid.height : (named[0] + 1) * grid.height]
    begin_alike = rows[as_array(pc.equal(first, first[int(header)]))[rows]].tolist()
    return [row for row in begin_alike[:MOST_REPEATS] if list(map(tidy, grid.row(row))) == names]


def _refuse_ragged_rows(grid: Grid, header: int, body: Ints, source: str) -> None:
    """A cell too many or too few shifts every value after it into the wrong column."""
    width = np.flatnonzero(grid.filled[:, header])[-1] + 1
    is_ragged = (grid.widths < width) | grid.filled[grid.widths[header] :].any(axis=0)
    lacks_a_name = len(body) > 1 and (grid.widths[body] == width + 1).all()
    for row in body[is_ragged[body]]:
        raise InputError(
            f"row {grid.lines[row]} of {source} has {grid.widths[row]} cells, but the column names on row "
            f"{grid.lines[header]} are {width}. "
            + (
                "Add the name that is lacking. If R's write.table wrote the file, that is the first: its row names."
                if lacks_a_name
                else "Give each row one cell per name, and put quotes around any cell that holds the separator. "
                "If the table was misread, state its `separator`, `header` or `rows` beside `path`."
            )
        )
