"""Excel workbooks."""

import io

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from mixfw.columns import number_label
from mixfw.errors import InputError
from mixfw.readers.choice import chosen
from mixfw.readers.grid import Grid, column_names, table_from_grid
from mixfw.readers.table import Table


def read_workbook(content: bytes, source: str, sheet: str | None, holding: str | None) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [found.name for found in book.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
        grids = {name: _grid(book, name) if sheet in (None, name) else Grid.of([]) for name in names}
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook ({error}). Save it again as xlsx.") from None
    columns = {name: column_names(grid) for name, grid in grids.items()}
    name = chosen(columns, sheet, holding, source, "sheet")
    return table_from_grid(grids[name], f"{source} (sheet {name})" if sum(map(bool, columns.values())) > 1 else source)


def _grid(book: CalamineWorkbook, sheet: str) -> Grid:
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    return Grid.of([[number_label(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in rows])
