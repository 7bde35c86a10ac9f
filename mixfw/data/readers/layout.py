"""Finds the table in a grid of cells: below any titles, above any footnotes, and around blank rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mixfw.base.errors import InputError
from mixfw.base.names import tidy
from mixfw.base.wording import listing
from mixfw.data.readers.text import TextColumns, as_array
from mixfw.data.table import Table
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.columns import as_text, parse_number

SAMPLE_ROWS = 100
NAMED_SHARE = 0.8
CLOSING_ROWS = 5
MOST_REPEATS = 2000

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median):?( *\(n *=.*\))?", re.IGNORECASE)

SUMMED_ROWS = range(10, 50_000)
"""Fewer rows may add up by chance, and more are not edited by hand."""
TRIED_COLUMNS = 30
ROUNDING = 1e-3
"""A spreadsheet sums digits that it does not show."""
LEAST_LEAP = 2.5
"""Over the largest value above it. The last of some doubling doses is their sum too."""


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

    def row(self, row: int) -> list[str]:
        """One row's cells as text."""
        text = [self.cells[cell].as_py() for cell in range(row, len(self.cells), self.height)]
        return text if self.numbers is None else np.char.add(text, as_text(self.numbers[:, row])).tolist()

    def part(self, columns: Ints, rows: Ints) -> pa.Array:
        """The text of these cells, one column after the other."""
        span = self.cells[columns[0] * self.height : (columns[-1] + 1) * self.height].combine_chunks()
        return span.take(((columns - columns[0])[:, None] * self.height + rows).ravel())


def table_from_grid(grid: Grid, source: str, decimal: str = ".") -> Table:
    """The table among the cells, with a note on all that was skipped."""
    rows = grid.rows
    if len(rows) < 2:
        raise InputError(f"{source} has no rows of data. It needs a row of column names, and rows below it.")
    start, end = _header_index(grid), _footnote_index(grid)
    header, below = rows[start], rows[start + 1 : end]
    repeats = _repeats_of(grid, header, below)
    body = below[~np.isin(below, repeats)]
    if not len(body):
        raise InputError(f"{source} has no rows of data below the column names on row {grid.lines[header]}.")
    named = np.flatnonzero(grid.filled[:, header])
    _refuse_ragged_rows(grid, header, body, source)
    _refuse_summary_row(grid, body, source)
    unnamed = [int(column) for column in np.flatnonzero(~grid.filled[:, header]) if grid.filled[column, body].any()]
    notes = []
    if skipped := grid.lines[np.r_[rows[:start], rows[end:]]].tolist():
        notes.append(f"{source}: skipped as titles or footnotes: row {listing(skipped)}.")
    if again := grid.lines[repeats].tolist():
        notes.append(f"{source}: skipped as repeats of the column names: row {listing(again)}.")
    if nameless := [column + 1 for column in unnamed if column]:
        notes.append(f"{source}: skipped for want of a name: column {listing(nameless)}.")
    names = [name for name, is_named in zip(column_names(grid), grid.filled[:, header], strict=True) if is_named]

    def columns(positions: Ints) -> TextColumns:
        numbers = None if grid.numbers is None else grid.numbers[:, body]
        return TextColumns(partial(grid.part, rows=body), positions, len(body), decimal, numbers)

    row_labels = columns(np.array([0]))[0] if 0 in unnamed else None
    table = Table.of(
        source, names, columns(named), grid.lines[body].tolist(), row_labels, lambda name: {"decimal": decimal}
    )
    return table.with_notes(*notes)


def column_names(grid: Grid) -> list[str]:
    """The cells of the row that is taken for the header."""
    return [tidy(cell) for cell in grid.row(grid.rows[_header_index(grid)])] if len(grid.rows) else []


def _header_index(grid: Grid) -> int:
    """The first row with a cell above nearly every column of data. R leaves the first column unnamed."""
    sample = grid.filled[1:, grid.rows[:SAMPLE_ROWS]]
    columns = sample[2 * sample.sum(axis=1) >= sample.shape[1]]
    return int(np.argmax(columns.sum(axis=0) >= NAMED_SHARE * len(columns)))


def _repeats_of(grid: Grid, header: int, rows: Ints) -> list[int]:
    """Files that were pasted one below the other."""
    named, names = np.flatnonzero(grid.filled[:, header]), list(map(tidy, grid.row(header)))
    if len(named) < 2 or not np.isnan(parse_number(names[named[0]])):
        return []
    first = grid.cells[named[0] * grid.height : (named[0] + 1) * grid.height]
    begin_alike = rows[as_array(pc.equal(first, first[int(header)]))[rows]].tolist()
    return [row for row in begin_alike[:MOST_REPEATS] if list(map(tidy, grid.row(row))) == names]


def _footnote_index(grid: Grid) -> int:
    """Where the closing rows begin that each hold one phrase and nothing else."""
    end = len(grid.rows)
    while end > 1 and grid.filled[:, (row := grid.rows[end - 1])].sum() == 1 and " " in "".join(grid.row(row)).strip():
        end -= 1
    return end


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
                else "Give each row one cell per name, and put quotes around any cell that holds the separator."
            )
        )


def _refuse_summary_row(grid: Grid, body: Ints, source: str) -> None:
    for row in body[-CLOSING_ROWS:]:
        label = grid.cells[grid.filled[:, row].argmax() * grid.height + row].as_py()
        if _SUMMARY.fullmatch(label.strip()) and grid.shaped(pc.equal(grid.cells, label)).any(axis=0)[body].sum() == 1:
            raise InputError(
                f"row {grid.lines[row]} of {source} is headed {label!r}, so it seems to sum up the others. Delete it."
            )


def refuse_row_of_sums(table: Table) -> None:
    """Refuse a table whose last row is the sum of the others."""
    columns = islice(table.columns, TRIED_COLUMNS) if len(table) in SUMMED_ROWS else ()
    numeric = (cells.numbers for cells in (column() for column in columns) if cells.text is None)
    filled = [numbers for numbers in numeric if np.isfinite(numbers[-1])]
    if sum(map(_ends_in_its_sum, filled)) >= max(2, len(filled) / 2):
        raise InputError(f"{table.place(len(table) - 1)} holds the sums of the rows above it. Delete it.")


def _ends_in_its_sum(column: Floats) -> bool:
    above, last = np.nan_to_num(column[:-1]), column[-1]
    return bool(last > LEAST_LEAP * above.max() and abs(above.sum() - last) <= ROUNDING * last)
