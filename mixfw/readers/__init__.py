"""Files and data frames to a `Table`."""

import gzip
import hashlib
import zlib
from dataclasses import replace
from pathlib import Path

from mixfw.errors import InputError, listing
from mixfw.readers.delimited import read_delimited
from mixfw.readers.files import decode, read_bytes
from mixfw.readers.nonmem import is_nonmem, read_nonmem
from mixfw.readers.table import Table
from mixfw.readers.workbook import read_workbook

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")


def read_table(path: Path, sheet: str | None = None, holding: str | None = None, row_labels: bool = False) -> Table:
    """Without `sheet`, a workbook gives its one sheet with a column named `holding`."""
    content = read_bytes(path)
    sha256 = hashlib.sha256(content).hexdigest()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.suffix.lower() == ".gz":
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path.name} cannot be unpacked ({error}). Compress it again.") from None
    if suffix in WORKBOOKS:
        table = read_workbook(content, path.name, sheet, holding)
    elif suffix and suffix not in DELIMITED and not is_nonmem(content[:100_000].decode("latin-1")):
        raise InputError(f"cannot read {path.name}. Save it as one of {listing(DELIMITED + WORKBOOKS)}.")
    elif sheet is not None:
        raise InputError(f"{path.name} is not a workbook, so it has no sheets. Remove `sheet`.")
    else:
        text = decode(content, path.name)
        table = (read_nonmem if is_nonmem(text) else read_delimited)(text, path.name)
    if row_labels and table.row_labels is not None:
        table = replace(table, names=["", *table.names], columns=[table.row_labels, *table.columns])
    return replace(table, sha256=sha256)
