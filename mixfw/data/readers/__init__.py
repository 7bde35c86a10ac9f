"""Files and data frames to a `Table`."""

import gzip
import hashlib
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.files import plain_text, read_bytes
from mixfw.base.wording import listing
from mixfw.data.readers import omics
from mixfw.data.readers.delimited import read_delimited
from mixfw.data.readers.frame import read_parquet
from mixfw.data.readers.genotypes import holds_only_genotypes
from mixfw.data.readers.h5ad import H5AD, H5ad
from mixfw.data.readers.nonmem import is_nonmem, read_nonmem
from mixfw.data.readers.readstat import FORMATS, read_readstat
from mixfw.data.readers.rfiles import read_r
from mixfw.data.readers.summaries import with_doubts_about_summaries
from mixfw.data.readers.workbook import read_workbook
from mixfw.data.table import Table
from mixfw.plugin.options import File

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".raw")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
PARQUET = (".parquet", ".pq")
R_FILES = (".rds", ".rda", ".rdata")
SUFFIXES = (*DELIMITED, *WORKBOOKS, *PARQUET, *FORMATS, *R_FILES, H5AD)


def read_table(file: File | Path, holding: str | None = None, labelled: bool = False) -> Table:
    """Read a file by its extension. `holding` names a column, which tells its sheet and its header from others.

    `labelled` says that the first column labels the rows, so that a header may be one cell short.
    """
    file = file if isinstance(file, File) else File(path=file)
    if file.path.suffix.lower() == H5AD:
        refuse_keys(file, *File.model_fields.keys() - {"path"})
        return H5ad(file.path).samples()
    if holds_only_genotypes(file.path):
        raise InputError(f"{file.path.name} holds only genotypes. Give a table as `path`, and this as its `features`.")
    path, content = file.path, read_bytes(file.path)
    sha256 = hashlib.sha256(content).hexdigest()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.suffix.lower() == ".gz":
        content = unpacked(content, path.name, suffix)
    if suffix in WORKBOOKS:
        refuse_keys(file, "separator", "encoding")
        table = read_workbook(content, file, holding)
    elif suffix in ("", *DELIMITED) or is_nonmem(content):
        refuse_keys(file, "sheet")
        table = _text_table(plain_text(content, file.encoding), file, holding, labelled)
    else:
        table = _typed_table(content, file, suffix, holding)
    if not labelled and file.rows is None:  # with features in rows, the last may well be the sum of the others
        table = with_doubts_about_summaries(table)
    return replace(table, sha256=sha256)


def _text_table(content: bytes, file: File, holding: str | None, labelled: bool) -> Table:
    if omics.SERIES_OPENING.match(content):
        refuse_keys(file, "header", "rows")
        return (omics.read_series_matrix if labelled else omics.read_series_samples)(content, file)
    if omics.COUNTS_OPENING.match(content):
        file = omics.tab_separated(file)
    return (read_nonmem if is_nonmem(content) else read_delimited)(content, file, holding, labelled)


def _typed_table(content: bytes, file: File, suffix: str, holding: str | None) -> Table:
    name = file.path.name
    if suffix not in SUFFIXES:
        raise InputError(f"cannot read {name}. Save it as one of {listing(SUFFIXES, len(SUFFIXES))}.")
    refuse_keys(file, "header", "separator", "decimal", "encoding", *([] if suffix in R_FILES else ["sheet"]))
    if suffix in R_FILES:
        table = read_r(content, name, file.sheet, holding)
    else:
        table = read_parquet(content, name) if suffix in PARQUET else read_readstat(file.path, content)
    if file.rows is None:
        return table
    if file.rows[0] > len(table):
        raise InputError(f"{name} has only {len(table):,} rows. Correct `rows`.")
    rows = np.arange(file.rows[0] - 1, min(file.rows[1], len(table)))
    labels = table.row_labels and table.row_labels.take(rows)
    return replace(table.take(rows), positions=np.arange(len(rows)), row_labels=labels)


def refuse_keys(file: File, *keys: str) -> None:
    """Refuse these keys, which mean nothing in the file's format, if they are stated."""
    for key in keys:
        if getattr(file, key):
            raise InputError(f"in a file such as {file.path.name}, `{key}` has no meaning. Remove `{key}`.")


def unpacked(content: bytes, name: str, suffix: str) -> bytes:
    """The content of a gzipped file, whose name has this suffix before `.gz`."""
    if suffix in (*FORMATS, H5AD):
        raise InputError(f"{name} is compressed, and a {suffix} file is read only as it is. Unpack it.")
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be unpacked ({error}). Compress it again.") from None
