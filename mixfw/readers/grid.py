"""Finds the table in a grid of cells: below any titles, above any footnotes, and around blank rows."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mixfw.errors import InputError, listing
from mixfw.names import tidy
from mixfw.readers.table import Table

SAMPLE_ROWS = 100

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median):?", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    cells: list[str]

    def filled(self) -> set[int]:
        return {position for position, cell in enumerate(self.cells) if cell.strip()}


def table_from_grid(grid: Iterable[Row], source: str, decimal: str = ".") -> Table:
    rows = _without_blanks(grid)
    if len(rows) < 2:
        raise InputError(f"{source} has no rows of data. It needs a row of column names, and rows below it.")
    start, end = _header_index(rows), _footnote_index(rows)
    header, body = rows[start], rows[start + 1 : end]
    if not body:
        raise InputError(f"{source} has no rows of data below the column names on row {header.number}.")
    if all(len(row.cells) == len(header.cells) + 1 for row in body) and any(row.cells[-1].strip() for row in body):
        header = Row(header.number, ["", *header.cells])
    named = sorted(header.filled())
    _refuse_ragged_rows(header, body, source)
    _refuse_summary_row(body, source)
    skipped = [row.number for row in rows[:start] + rows[end:]]
    return Table(
        source,
        names=[tidy(header.cells[position]) for position in named],
        columns=[[row.cells[position] for row in body] for position in named],
        row_names=[row.number for row in body],
        row_labels=[row.cells[0] for row in body] if named[0] else None,
        decimal=decimal,
        notes=(f"{source}: skipped as titles or footnotes: row {listing(skipped)}.",) if skipped else (),
    )


def column_names(grid: Iterable[Row]) -> list[str]:
    rows = _without_blanks(grid)
    return [tidy(cell) for cell in rows[_header_index(rows)].cells] if rows else []


def _without_blanks(grid: Iterable[Row]) -> list[Row]:
    return [row for row in grid if any(map(str.strip, row.cells))]


def _header_index(rows: list[Row]) -> int:
    """The first row with a cell above nearly every column of data. R leaves the first column unnamed."""
    sample = [row.filled() for row in rows[:SAMPLE_ROWS]]
    if len(rows) > 1 and len(sample[0]) > 1 and {len(row.cells) - 1 for row in rows[1:SAMPLE_ROWS]} == {len(sample[0])}:
        return 0
    counts = Counter(position for filled in sample for position in filled)
    columns = {position for position, count in counts.items() if position and 2 * count >= len(sample)}
    return next((index for index, filled in enumerate(sample) if len(filled & columns) >= 0.8 * len(columns)), 0)


def _footnote_index(rows: list[Row]) -> int:
    """Where the closing rows begin that each hold one phrase and nothing else."""
    end = len(rows)
    while end > 1 and len(rows[end - 1].filled()) == 1 and " " in "".join(rows[end - 1].cells).strip():
        end -= 1
    return end


def _refuse_ragged_rows(header: Row, body: list[Row], source: str) -> None:
    """A cell too many or too few shifts every value after it into the wrong column."""
    width = max(header.filled()) + 1
    for row in body:
        if len(row.cells) < width or any(map(str.strip, row.cells[len(header.cells) :])):
            raise InputError(
                f"row {row.number} of {source} has {len(row.cells)} cells, but the column names on row "
                f"{header.number} are {width}. Give each row one cell per name, "
                "and put quotes around any cell that holds the separator."
            )


def _refuse_summary_row(body: list[Row], source: str) -> None:
    for row in body[-5:]:
        label = row.cells[min(row.filled())]
        if _SUMMARY.fullmatch(label.strip()) and sum(label in other.cells for other in body) == 1:
            raise InputError(
                f"row {row.number} of {source} is headed {label!r}, so it seems to sum up the others. Delete it."
            )
