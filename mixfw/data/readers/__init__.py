"""Files and data frames to a `Table`."""

import gzip
import hashlib
import zlib
from dataclasses import replace
from pathlib import Path

from mixfw.base.errors import InputError
from mixfw.base.files import plain_text, read_bytes
from mixfw.base.wording import listing
from mixfw.data.readers.delimited import read_delimited
from mixfw.data.readers.frame import read_parquet
from mixfw.data.readers.layout import refuse_row_of_sums
from mixfw.data.readers.nonmem import is_nonmem, read_nonmem
from mixfw.data.readers.readstat import FORMATS, read_readstat
from mixfw.data.readers.rfiles import read_r
from mixfw.data.readers.workbook import read_workbook
from mixfw.data.table import Table

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".raw")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
PARQUET = (".parquet", ".pq")
R_FILES = (".rds", ".rda", ".rdata")
SUFFIXES = (*DELIMITED, *WORKBOOKS, *PARQUET, *FORMATS, *R_FILES)


def read_table(path: Path, sheet: str | None = None, holding: str | None = None, labelled: bool = False) -> Table:
    """Without `sheet`, a file of several tables gives its one with a column named `holding`.

    `labelled` says that the first column labels the rows, so that a header may be one cell short.
    """
    content = read_bytes(path)
    sha256 = hashlib.sha256(content).hexdigest()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.suffix.lower() == ".gz":
        content = _unpacked(content, path.name, suffix)
    if suffix in WORKBOOKS:
        table = read_workbook(content, path.name, sheet, holding)
    elif suffix in R_FILES:
        table = read_r(content, path.name, sheet, holding)
    elif sheet is not None:
        raise InputError(f"{path.name} is not a workbook, so it has no sheets. Remove `sheet`.")
    elif suffix in ("", *DELIMITED) or is_nonmem(content):
        content = plain_text(content)
        table = (read_nonmem if is_nonmem(content) else read_delimited)(content, path.name, labelled)
    elif suffix in PARQUET:
        table = read_parquet(content, path.name)
    elif suffix in FORMATS:
        table = read_readstat(path, content)
    elif suffix == ".bed":
        raise InputError(f"{path.name} holds only genotypes. Give a table as `path`, and this as its `features`.")
    else:
        raise InputError(f"cannot read {path.name}. Save it as one of {listing(SUFFIXES, len(SUFFIXES))}.")
    if not labelled:  # with features in rows, the last may well be the sum of the others
        refuse_row_of_sums(table)
    return replace(table, sha256=sha256)


def _unpacked(content: bytes, name: str, suffix: str) -> bytes:
    if suffix in FORMATS:
        raise InputError(f"{name} is compressed, and a {suffix} file is read only as it is. Unpack it.")
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be unpacked ({error}). Compress it again.") from None
