"""Features in a file of their own: genotypes, or a table of numbers whose first column holds the ids."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.files import plain_text, read_bytes
from mixfw.base.names import spelling
from mixfw.base.wording import listing, quoted
from mixfw.data.readers import read_table, refuse_keys, unpacked
from mixfw.data.readers.genotypes import PLINK, VCF, digest, gathered, has_suffix
from mixfw.data.readers.h5ad import H5AD, H5ad
from mixfw.data.readers.hapmap import HapMap, is_hapmap
from mixfw.data.readers.omics import sample_columns, sample_names
from mixfw.data.readers.plink import Plink
from mixfw.data.readers.vcf import Vcf
from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.blocks import MISSING_CALL, Block
from mixfw.plugin.options import FeatureFile

ID_NAMES = ("id", "iid")
PLINK_RAW_OPENING = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
ROW_NAMES = "row names"
FILTERS = ("min_maf", "min_call_rate")
LOWEST_SURE_ID = 10_000
"""Whole numbers that all exceed this are no row numbers."""
MOST_TRIED = 30
_GIVEN_BY_A_PROGRAM = re.compile(
    r"Unnamed: \d+|X|V1|\.\.\.1|Obs|__index_level_0__|level_0|Column ?1|rn|_[nN]_?|#|No\."
    r"|(?i:index|row[._ ]?(names?|id|nr|no|num|number)?)"
)
"""What programs call a column of row names or row numbers."""
_EARLIER_ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?")
"""pandas adds one such column each time that it reads and saves a table."""
FEWEST_TELLING_ROWS = 10
"""Fewer whole numbers may all differ by chance."""

RowPicker = Callable[[NDArray[np.str_]], Ints]


class UnsureIdsError(InputError):
    """A file's rows may be labelled by mere row numbers."""

    likeliest = ROW_NAMES
    """What `id` would most likely be."""


@dataclass(frozen=True)
class Matrix:
    """A file of features as it was read."""

    source: str
    ids: NDArray[np.str_]
    """All of the file's, as typed: 007 is not 7."""
    block: Block
    """8-bit calls, without `means`, if every value in the file is 0, 1, 2 or missing. Otherwise floats."""
    sha256: dict[str, str]
    notes: tuple[str, ...]
    is_omics: bool = False
    """Whether its format is one for omics alone. Such a format also settles which way round the file is."""


def read_matrix(
    file: FeatureFile | Path, rows: RowPicker | None = None, key: str = "", known: Collection[str] = ()
) -> Matrix:
    """`rows` is given the file's ids, and returns the positions of those to load, in the order wanted.

    `key` is what the ids' column is called in the table that the matrix is for, and `known` are its ids.
    """
    file = file if isinstance(file, FeatureFile) else FeatureFile(path=file)
    path, transpose = file.path, file.transpose
    if has_suffix(path, VCF) or is_hapmap(path):
        return _read_markers(file, rows)
    if has_suffix(path, PLINK):
        refuse_keys(file, *FeatureFile.model_fields.keys() - {"path", *FILTERS})
        plink = Plink(path)
        _refuse_repeats(plink.ids.tolist(), "individual id", path.with_suffix(".fam").name)
        return Matrix(path.name, plink.ids, plink.calls(_picked(plink.ids, rows)), plink.sha256, plink.notes)
    if path.suffix.lower() == H5AD:
        return _read_h5ad(file, rows)
    table = read_table(file, labelled=True)
    samples = None if table.row_labels else sample_columns(table)
    transpose = transpose or samples is not None
    first, others = _labelling_column(table, file, key, known) if samples is None else (table.columns[0](), samples)
    if not others:
        raise InputError(f"{table.source} has one column. It needs a column of ids, and numbers to the right of it.")
    across, down = [table.names[position] for position in others], _labels(first, table, transpose)
    if samples:
        across = sample_names(across, known)
    elif transpose and (named := spelling(key, down)) in down:  # the header then holds the old row numbers
        at = down.index(named)
        across = [table.columns[position]().shown(at) for position in others]
        table, down = table.take(np.delete(np.arange(len(down)), at)), down[:at] + down[at + 1 :]
    names, labels = (down, across) if transpose else (across, down)
    _refuse_repeats(labels, "id", table.source)
    _refuse_repeats(names, "feature name", table.source)
    ids = np.array(labels, dtype=np.str_)
    values = as_calls_if_possible(_numbers(table, others))
    values = (values.T if transpose else values).take(_picked(ids, rows), axis=1)
    return Matrix(table.source, ids, Block(names, values), {path.name: table.sha256}, table.notes, bool(samples))


def _read_markers(file: FeatureFile, rows: RowPicker | None) -> Matrix:
    """From a VCF or HapMap file, either of which lists one marker after another."""
    path, is_vcf = file.path, has_suffix(file.path, VCF)
    refuse_keys(file, *FeatureFile.model_fields.keys() - {"path", *FILTERS, *([] if is_vcf else ["encoding"])})
    sha256 = {path.name: digest(path)}
    if is_vcf:
        stored: Vcf | HapMap = Vcf(path)
    else:
        content = unpacked(read_bytes(path), path.name, "") if path.suffix.lower() == ".gz" else read_bytes(path)
        stored = HapMap(plain_text(content, file.encoding), path.name)
    _refuse_repeats(stored.ids.tolist(), "id", path.name)
    block, notes = gathered(stored.markers(_picked(stored.ids, rows)), path.name)
    return Matrix(path.name, stored.ids, block, sha256, notes)


def _read_h5ad(file: FeatureFile, rows: RowPicker | None) -> Matrix:
    """`sheet` names a layer."""
    refuse_keys(file, *FeatureFile.model_fields.keys() - {"path", "sheet"})
    stored, source = H5ad(file.path), file.path.name
    ids, names = np.array(stored.names("obs"), dtype=np.str_), stored.names("var")
    _refuse_repeats(ids.tolist(), "id", source)
    _refuse_repeats(names, "feature name", source)
    block = Block(names, stored.values(file.sheet, _picked(ids, rows)))
    return Matrix(source, ids, block, {source: stored.sha256}, (), is_omics=True)


def _picked(ids: NDArray[np.str_], rows: RowPicker | None) -> Ints:
    return np.arange(len(ids)) if rows is None else rows(ids)


def _labelling_column(table: Table, file: FeatureFile, key: str, known: Collection[str]) -> tuple[Cells, list[int]]:
    """The rows' labels, and the positions of the columns of numbers.

    R and pandas write row numbers ahead of a column of ids, unless they are told not to. A table that was sorted or
    filtered keeps its old ones.
    """
    names = list(table.names)
    if names[: len(PLINK_RAW_OPENING)] == PLINK_RAW_OPENING:
        return table.cells(file.id or "IID"), list(range(len(PLINK_RAW_OPENING), len(names)))
    row_names, columns = table.row_labels, list(range(len(names)))
    if row_names is None and _GIVEN_BY_A_PROGRAM.fullmatch(names[0]) and names[0] not in (key, file.id) and names[1:]:
        row_names = table.columns[columns.pop(0)]()
    columns = [
        at for at in columns if not _EARLIER_ROW_NAMES.fullmatch(names[at]) or names[at] in (key, file.id)
    ] or columns
    if row_names is not None and file.id == ROW_NAMES:
        return row_names, columns
    named = table.name_of(file.id) if file.id else None if file.transpose else spelling(key, names)
    if named in names:
        columns = (
            columns[1:] if _could_be_ids(first := table.columns[columns[0]]()) and _numbers_the_rows(first) else columns
        )
        return table.cells(named), [at for at in columns if names[at] != named]
    first = table.columns[columns[0]]()
    if row_names is None:
        if not file.transpose and _numbers_the_rows(first) and columns[1:] and _could_be_ids(table.columns[1]()):
            raise _either_could_label(table, first.name, names[1])
        if not file.transpose and first.name.casefold() not in ID_NAMES and _could_be_row_numbers(first):
            for at in (
                at for at in columns[1:][:MOST_TRIED] + columns[1:][-1:] if _holds_ids(table.columns[at](), known)
            ):
                raise _either_could_label(table, first.name, names[at])
        return first, columns[1:]
    if row_names.text is None and (first.is_word.any() or first.name.casefold() in ID_NAMES):
        return first, columns[1:]
    if not file.transpose and _could_be_row_numbers(row_names):
        candidates = (names[at] for at in columns[:MOST_TRIED] if _could_be_ids(table.columns[at]()))
        raise _either_could_label(table, ROW_NAMES, next(candidates, None))
    return row_names, columns


def _either_could_label(table: Table, first: str, other: str | None) -> InputError:
    opening = "row names" if first == ROW_NAMES else f"column {first}"
    otherwise = f"`id: {quoted(other)}` if that column holds them" if other else "save it again with a column of ids"
    error = UnsureIdsError(
        f"the {opening} of {table.source} may be mere row numbers, and a join on those would mix up the rows. "
        f"Beside its `path`, state `id: {first if first == ROW_NAMES else quoted(first)}` if they are the "
        f"ids, or {otherwise}."
    )
    error.likeliest = other or first
    return error


def _could_be_ids(cells: Cells) -> bool:
    return FEWEST_TELLING_ROWS <= len(cells.numbers) == len(np.unique(cells.numbers)) and bool(
        (cells.numbers == cells.numbers.round()).all()
    )


def _holds_ids(cells: Cells, known: Collection[str]) -> bool:
    """Whether it could be joined on as well."""
    return _could_be_ids(cells) and 2 * len({*cells.keys}.intersection(known)) > min(len(cells.numbers), len(known))


def _could_be_row_numbers(cells: Cells) -> bool:
    are_plain = all(re.fullmatch("0|[1-9][0-9]*", text) for text in cells.keys)
    return are_plain and cells.numbers.min() < LOWEST_SURE_ID


def _numbers_the_rows(cells: Cells) -> bool:
    counts = (np.arange(len(cells.numbers)) + first for first in (0, 1))
    return cells.name.casefold() not in ID_NAMES and any(np.array_equal(np.sort(cells.numbers), own) for own in counts)


def _labels(cells: Cells, table: Table, are_features: bool) -> list[str]:
    """`nan` is a gene of the fruit fly."""
    missing = cells.text == "" if are_features and cells.text is not None else cells.missing
    if missing.any():
        what = "feature name" if are_features else "id"
        raise InputError(f"the {what} is missing on {table.place(int(missing.argmax()))}. Fill it in.")
    return [cells.shown(row) for row in range(len(table))]


def _refuse_repeats(labels: Sequence[str], what: str, source: str) -> None:
    if repeated := [repr(label) for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{source} repeats the {what} {listing(repeated, 5)}. Each may stand only once.")


def _numbers(table: Table, positions: Sequence[int]) -> Floats:
    """(column, row)"""
    numbers = np.empty((len(positions), len(table)))
    for own, position in zip(numbers, positions, strict=True):
        cells = table.columns[position]()
        _refuse_other_than_numbers(cells, table)
        own[:] = cells.numbers
    return numbers


def _refuse_other_than_numbers(cells: Cells, table: Table) -> None:
    if cells.refusal:
        raise InputError(cells.refusal)
    sound = np.isfinite(cells.numbers) | cells.missing
    if not sound.all():
        row = int(sound.argmin())
        raise InputError(
            f"the column {cells.name} holds {cells.shown(row)!r} on {table.place(row)}. After its first column, "
            "a matrix file holds only numbers: correct the value, leave the cell empty, or remove the column."
        )


def as_calls_if_possible(numbers: Floats) -> NDArray[Any]:
    """As 8-bit genotype calls if every number is 0, 1, 2 or missing, and else unchanged."""
    missing = np.isnan(numbers)
    if not (missing | (numbers == 0) | (numbers == 1) | (numbers == 2)).all():
        return numbers
    numbers[missing] = MISSING_CALL
    return numbers.astype(np.int8)
