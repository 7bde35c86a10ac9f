"""The other files of a NONMEM run, which a draft joins to the one that was named."""

from pathlib import Path
from typing import NamedTuple

from mixfw.base.errors import InputError
from mixfw.commands.draft.parts import ETA
from mixfw.data.assembly.combining import joined
from mixfw.data.assembly.files import Files
from mixfw.data.readers.nonmem import files_of_run
from mixfw.data.table import Table
from mixfw.plugin.options import File
from mixfw.spec.models import JoinedFile


class JoinedRun(NamedTuple):
    """One table from several files."""

    table: Table
    paths: list[Path]
    """That of `data.path`, and then those of `data.join`."""
    others: list[Path]
    """The run's files that hold no subjects."""
    faults: list[str]
    """Why each of the remaining files was not joined."""


def join_run(table: Table, path: Path) -> JoinedRun:
    """`table`, as read from `path`, with the tables of its run. Any other file stays as it is."""
    if not (table.is_nonmem and "ID" in table):
        return JoinedRun(table, [path], [], [])
    files, beside = Files(Path()), files_of_run(path)
    tables, faults = {path: table}, []
    for file in (file for file in beside if file.suffix != ".ext"):
        try:
            tables[file] = files.table(File(path=file), "ID")
        except InputError as error:
            faults.append(f"Not joined: {error}")
    first, *rest = sorted(tables, key=lambda file: (-len(tables[file]), file.suffix == ".phi"))
    table, paths = tables[first], [first]
    for file in rest:
        if file.suffix == ".phi" and any(map(ETA.fullmatch, table.names)):
            continue
        try:
            table = joined(table, JoinedFile(path=file), "ID", files, has_records=True)
            paths.append(file)
        except InputError as error:
            faults.append(f"Not joined: {error}")
    return JoinedRun(table, paths, [file for file in beside if file.suffix == ".ext"], faults)
