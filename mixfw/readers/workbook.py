"""Excel workbooks."""

import io

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from mixfw.columns import number_label
from mixfw.errors import InputError, listing, suggestion
from mixfw.names import tidy
from mixfw.readers.grid import Row, column_names, table_from_grid
from mixfw.readers.table import Table


def read_workbook(content: bytes, source: str, sheet: str | None, holding: str | None) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [found.name for found in book.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None and sheet not in names:
            raise InputError(f"{source} has no sheet {sheet!r}. {suggestion(sheet, names)}")
        grids = {name: _grid(book, name) for name in names if sheet in (None, name)}
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook ({error}). Save it again as xlsx.") from None
    filled = [name for name in grids if column_names(grids[name])]
    if len(filled) < 2:
        return table_from_grid(grids[filled[0]] if filled else [], source)
    candidates = [
        name for name in filled if holding and tidy(holding).casefold() in map(str.casefold, column_names(grids[name]))
    ]
    if len(candidates) != 1:
        raise InputError(f"{source} has the sheets {listing(candidates or filled)}. Choose one with `sheet`.")
    return table_from_grid(grids[candidates[0]], f"{source} (sheet {candidates[0]})")


def _grid(book: CalamineWorkbook, sheet: str) -> list[Row]:
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    return [
        Row(number, [number_label(cell) if isinstance(cell, float) else str(cell) for cell in cells])
        for number, cells in enumerate(rows, start=1)
    ]
