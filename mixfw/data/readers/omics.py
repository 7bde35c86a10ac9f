"""The text layouts of omics data: GEO's series matrix, and the table of counts that featureCounts writes."""

import csv
import re
from collections.abc import Collection, Sequence

import pandas as pd

from mixfw.base.errors import InputError
from mixfw.data.readers.delimited import read_delimited
from mixfw.data.table import Table
from mixfw.plugin.options import File

SERIES_OPENING = re.compile(rb'\s*"?!(Series_|Sample_|series_matrix_table_begin)')
SERIES_FEATURES = "ID_REF"
COUNTS_OPENING = re.compile(rb"(#.*\n)*Geneid\tChr\t")
COUNTS_ANNOTATION = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_ALIGNER_ENDING = re.compile(r"([._]?Aligned(\.sortedByCoord)?\.out|([._](markdup|dedup|sorted|sort))+)$")


def read_series_matrix(content: bytes, file: File) -> Table:
    """The table between the marks of a GEO series matrix, with a row for each probe."""
    lines = content.split(b"\n")
    marks = [at for at, line in enumerate(lines) if line.lstrip(b'"').startswith(b"!series_matrix_table_")]
    if len(marks) != 2:
        raise InputError(
            f"{file.path.name} should have one table, closed by !series_matrix_table_end. Download it again."
        )
    if (end := marks[1]) - (begin := marks[0]) < 3:
        raise InputError(
            f"the table of {file.path.name} is empty, as it is for most sequencing studies. "
            "Give the counts among the series' supplementary files as `features`."
        )
    table = b"\n" * (begin + 1) + b"\n".join(lines[begin + 1 : end]) + b"\n"  # the lines keep their numbers
    stated = tab_separated(file).model_copy(update={"decimal": file.decimal or "."})
    return read_delimited(re.sub(rb"\t(null|NULL)(?=[\t\n])", b"\t", table), stated, labelled=True)


def read_series_samples(content: bytes, file: File) -> Table:
    """The samples of a GEO series matrix: `sample` (the accession), `title`, `source`, and each characteristic."""
    lines = (line.decode() for line in content.split(b"\n") if line.lstrip(b'"').startswith(b"!Sample_"))
    fields = [(name.removeprefix("!Sample_"), cells) for name, *cells in csv.reader(lines, delimiter="\t")]
    renamed = {"geo_accession": "sample", "title": "title", "source_name_ch1": "source"}
    columns = {new: dict(enumerate(cells)) for old, new in renamed.items() for name, cells in fields if name == old}
    if "sample" not in columns:
        raise InputError(f"{file.path.name} has no line !Sample_geo_accession. Download it again.")
    for name, cells in fields:
        if name.startswith("characteristics_ch"):
            channel = name.removeprefix("characteristics").removeprefix("_ch1")
            # Samples need not list the same characteristics, so each cell goes by its own tag.
            for sample, cell in enumerate(cells):
                tag, _, value = cell.partition(":") if ":" in cell else ("characteristics", "", cell)
                if value.strip():
                    own = columns.setdefault(_free_name(tag.strip() + channel, renamed.values()), {})
                    own[sample] = "; ".join(filter(None, [own.get(sample), value.strip()]))
    text = pd.DataFrame(columns).to_csv(sep="\t", index=False)
    return read_delimited(text.encode(), tab_separated(file))


def _free_name(tag: str, taken: Collection[str]) -> str:
    return f"{tag}_characteristic" if tag.casefold() in taken else tag


def tab_separated(file: File) -> File:
    """For a format that has tabs between its cells, and may have more semicolons or commas within them."""
    return file.model_copy(update={"separator": file.separator or "\t"})


def sample_columns(table: Table) -> list[int] | None:
    """Where the samples stand, in a table of either layout. featureCounts puts annotation and attributes first."""
    if table.names[0] == SERIES_FEATURES:
        return list(range(1, len(table.names)))
    if list(table.names[: len(COUNTS_ANNOTATION)]) != COUNTS_ANNOTATION:
        return None
    columns = list(range(len(COUNTS_ANNOTATION), len(table.names)))
    while columns and (cells := table.columns[columns[0]]()).is_word.sum() > len(cells.numbers) / 2:
        columns.pop(0)
    return columns


def sample_names(paths: Sequence[str], known: Collection[str]) -> list[str]:
    """featureCounts heads each column with a BAM file's path. Gives the shortening that matches most `known` ids."""
    files = [re.split(r"[/\\]", path)[-1] for path in paths]
    stems = [re.sub(r"\.(bam|sam)$", "", file) for file in files]
    spellings = [list(paths), files, stems, [_ALIGNER_ENDING.sub("", stem) for stem in stems]]
    return max(spellings, key=lambda names: len(set(known).intersection(names)) * (len(set(names)) == len(names)))
