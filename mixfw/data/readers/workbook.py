"""Excel workbooks."""

import io
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from mixfw.base.errors import InputError
from mixfw.base.names import tidy
from mixfw.data.readers.choice import chosen
from mixfw.data.readers.delimited import VOTING_ROWS, decimal_mark
from mixfw.data.readers.layout import Grid, header_row, table_from_grid
from mixfw.data.readers.text import Marks
from mixfw.data.table import Table
from mixfw.plugin.options import File


def read_workbook(content: bytes, file: File, holding: str | None) -> Table:
    """The sheet stated, the only one, or the only one with a column named `holding`."""
    source, sheet = file.path.name, file.sheet
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [found.name for found in book.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
        sheets = {name: _rows(book, name) if sheet in (None, name) else [] for name in names}
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook ({error}). Save it again as xlsx.") from None
    columns = {name: _column_names(Grid.of(rows[:VOTING_ROWS]), file, holding) for name, rows in sheets.items()}
    name = chosen(columns, sheet, holding, source, "sheet")
    if sheet is None and sum(map(bool, columns.values())) > 1:
        source, sheet = f"{source} (sheet {name})", name
    # Numbers that were pasted in as text may have decimal commas.
    decimal = file.decimal or decimal_mark(Grid.of(sheets[name][:VOTING_ROWS]).cells.combine_chunks(), "") or "."
    table = table_from_grid(Grid.of(sheets[name]), source, file, holding, Marks(decimal, bool(file.decimal)))
    return replace(table, sheet=sheet)


def _column_names(grid: Grid, file: File, holding: str | None) -> list[str]:
    if not len(grid.rows):
        return []
    layout = file if file.header in grid.lines[grid.rows] else File(path=file.path)
    return list(map(tidy, grid.row(header_row(grid, layout, holding, ""))))


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """With a merged cell's value in all the cells that it covers, unless it is a title that stands alone."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if top < len(rows) and left < len(rows[top]) and sum(cell != "" for cell in rows[top]) > 1:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows
