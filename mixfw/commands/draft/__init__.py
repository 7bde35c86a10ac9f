"""A first spec for a data file, with each guess stated in a comment."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from mixfw.base.errors import InputError
from mixfw.base.wording import listing, quoted
from mixfw.commands.draft.parts import Parts, guess_parts, is_named_as_id
from mixfw.commands.draft.runs import join_run
from mixfw.commands.draft.sections import comment, data_lines, listed
from mixfw.data.readers import read_table
from mixfw.data.readers.genotypes import from_centred_calls, holds_only_genotypes
from mixfw.data.readers.h5ad import H5AD
from mixfw.data.readers.matrix import Matrix, UnsureIdsError, read_matrix
from mixfw.data.readers.omics import sample_columns
from mixfw.data.table import Table
from mixfw.plan import make_plan
from mixfw.plugin import Method
from mixfw.plugin.columns import as_text, is_text
from mixfw.plugin.options import FeatureFile, File
from mixfw.spec.registry import installed
from mixfw.spec.source import Source, parse_yaml

ROWS_SEEN = 20
GENE_COLUMN = r"(ensembl.?)?(gene|transcript|probe|protein|metabolite)s?.?(id|name|symbol)?"


def draft_spec(
    data: Path, spec_folder: Path, sheet: str | None = None, outcomes: Sequence[str] = (), features: Path | None = None
) -> str:
    """The text of a spec that is to stand in `spec_folder`. `features` is a file of features."""
    if holds_only_genotypes(data):
        raise InputError(f"{data.name} holds no outcome. Name the table of outcomes, with --features {data.name}.")
    table = read_table(File(path=data, sheet=sheet), holding=outcomes[0] if outcomes else None)
    if sample_columns(table) or (not outcomes and not features and _lists_genes(table)):
        raise InputError(f"{data.name} holds no outcome. Name the table of samples, with --features {data.name}.")
    if features is None and (data.suffix.lower() == H5AD or "series_matrix" in data.name):
        features = data  # these hold both the samples and their features
    table, (data, *joins), others, faults = join_run(table, data)
    matrix = key = matrix_entry = None
    if features:
        matrix, key, transpose = _joined(table, features)
        matrix_entry = f"{{path: {_path(features, spec_folder)}{', transpose: true' if transpose else ''}}}"
    parts = guess_parts(table, outcomes, matrix, key)
    size = f"{len(table):,} rows, {len(table.names):,} columns"
    lines = [
        *comment(f"A draft for {table.source}: {size}.", indent=0),
        "# Correct each guess, then run `mixfw check` on it. In a list, a:b is all columns from a to b.",
        "seed: 1",
        "data:",
        f"  path: {_path(data, spec_folder)}",
        *([f"  sheet: {quoted(table.sheet)}"] if table.sheet else []),
        *(comment("The other tables of the same run.") if joins else []),
        *(listed("  join: ", (_path(file, spec_folder) for file in joins)) if joins else []),
        *(line for fault in faults for line in comment(fault)),
        *data_lines(parts, table.names, matrix_entry),
    ]
    beside = [_relative(file, spec_folder) for file in others]
    return _with_methods(lines, list(_starting_methods(parts, table, beside)), spec_folder)


def _lists_genes(table: Table) -> bool:
    """Whether it is a matrix of numbers with a row for each gene, and so a column for each sample."""
    first, *samples = table.names
    if not re.fullmatch(GENE_COLUMN, first, re.IGNORECASE) or len(set(table.names)) < len(table.names):
        return False
    return not any(is_text(table.values(name)) for name in samples)


def _starting_methods(parts: Parts, table: Table, beside: Sequence[str]) -> Iterator[str]:
    for method in installed().classes(Method):
        if (options := method.drafted_for.get(parts.kind)) is not None:
            options = {**options, **method.drafted_options(table, [column.name for column in parts.outcomes], beside)}
            entry = yaml.safe_dump(
                {"use": method.use, **options}, default_flow_style=True, sort_keys=False, width=np.inf
            )
            yield entry.strip() if options else method.use


def _path(file: Path, folder: Path) -> str:
    return quoted(_relative(file, folder))


def _relative(file: Path, folder: Path) -> str:
    file, folder = file.parent.resolve() / file.name, folder.resolve()
    return (Path(os.path.relpath(file, folder)) if file.drive == folder.drive else file).as_posix()


def _joined(table: Table, features: Path) -> tuple[Matrix, str, bool]:
    """The matrix's first rows, the column that shares the most ids with it, and whether its features are rows."""

    keys = {
        name: set(as_text(table.values(name)).tolist()) for name, count in Counter(table.names).items() if count == 1
    }
    words = {key for own in keys.values() for key in own if not key.isdigit()}

    def read(transpose: bool, ids: str | None = None) -> Matrix:
        file = FeatureFile(path=features, transpose=transpose, id=ids)
        return read_matrix(file, lambda every: np.arange(len(every))[:ROWS_SEEN], known=words)

    try:
        matrix = read(False)
    except UnsureIdsError as error:  # the draft's own check asks again, where `id` can be stated
        matrix = read(False, error.likeliest)
    labels = {False: set(matrix.ids.tolist()), True: set() if matrix.block.markers else set(matrix.block.names)}
    # PLINK's families may bear the numbers of its individuals. Of columns that match equally, a key's name decides.
    names = sorted((name for name in keys if name.lstrip("#") != "FID"), key=lambda name: not is_named_as_id(name))
    pairs = [(name, transpose) for transpose in labels for name in names or keys]
    name, transpose = max(pairs, key=lambda pair: len(keys[pair[0]] & labels[pair[1]]))
    if not keys[name] & labels[transpose]:
        raise InputError(
            f"no column of {table.source} holds the ids of {matrix.source}, which are {listing(matrix.ids, 3)}. "
            "Give both files the same ids."
        )
    matrix = read(True) if transpose else matrix
    return replace(matrix, block=from_centred_calls(matrix.block)), name, transpose


def _with_methods(lines: list[str], entries: list[str], folder: Path) -> str:
    """Checks the draft. A method that refuses the data becomes a comment, and any other refusal heads the draft."""
    refusals: list[str] = []
    while True:
        methods = ["methods:", *(f"  - {entry}" for entry in entries)] if entries else ["methods: []"]
        text = "\n".join([*lines, "# `mixfw plugins` lists all methods and their options.", *methods, *refusals, ""])
        source = Source(parse_yaml(text, "the draft"), folder / "draft.yaml")
        try:
            make_plan(source, installed())
        except InputError as error:
            cause = str(error).removeprefix(f"{source.path}:{source.document.line_of(error.key)}: ")
            match error.key:
                case ("methods", int(index), *_):
                    refusals += [f"  # - {entries.pop(index)}", *comment(cause.partition(": ")[2], indent=4)]
                    continue
            return "\n".join([*comment(f"Not ready to run: {cause}", indent=0), text])
        return text
