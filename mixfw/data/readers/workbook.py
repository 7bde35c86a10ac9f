"""Excel workbooks."""

import io
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from mixfw.base.errors import InputError
from mixfw.data.readers.choice import chosen
from mixfw.data.readers.delimited import VOTING_ROWS, decimal_mark
from mixfw.data.readers.layout import Grid, column_names, table_from_grid
from mixfw.data.table import Table


def read_workbook(content: bytes, source: str, sheet: str | None, holding: str | None) -> Table:
    """The sheet stated, the only one, or the only one with a column named `holding`."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [found.name for found in book.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
        sheets = {name: _rows(book, name) if sheet in (None, name) else [] for name in names}
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook ({error}). Save it again as xlsx.") from None
    columns = {name: column_names(Grid.of(rows[:VOTING_ROWS])) for name, rows in sheets.items()}
    name = chosen(columns, sheet, holding, source, "sheet")
    if sheet is None and sum(map(bool, columns.values())) > 1:
        source, sheet = f"{source} (sheet {name})", name
    # Numbers that were pasted in as text may have decimal commas.
    decimal = decimal_mark(Grid.of(sheets[name][:VOTING_ROWS]).cells.combine_chunks(), "", source)
    return replace(table_from_grid(Grid.of(sheets[name]), source, decimal), sheet=sheet)


def _rows(book: CalamineWorkbook, sheet: str) -> list[list[Any]]:
    return book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
