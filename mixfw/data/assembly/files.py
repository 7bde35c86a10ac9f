"""The files of a spec, each read once."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from mixfw.base.errors import InputError
from mixfw.data.assembly.codes import Codes
from mixfw.data.assembly.matrices import FeatureMatrix, join_matrix
from mixfw.data.readers import read_table
from mixfw.data.readers.matrix import read_matrix
from mixfw.data.table import Table
from mixfw.plugin.options import FeatureFile, File

EXCEL_LOCK_PREFIX = "~$"


@dataclass(frozen=True)
class Files:
    """Reads the files that a spec names from its `folder`, and records their digests."""

    folder: Path
    sha256: dict[str, str] = field(default_factory=dict)
    """Of all that was read, by name. Files of one name from different folders are numbered."""
    paths: set[Path] = field(default_factory=set)
    """Of the tables and matrices that were read."""
    matched: dict[str, list[str]] = field(default_factory=dict)
    """The files that each glob matched."""
    _tables: dict[tuple[File, str | None, bool], Table] = field(default_factory=dict)
    _matrices: dict[tuple[FeatureFile, tuple[str, ...], str], FeatureMatrix] = field(default_factory=dict)

    def table(self, file: File, holding: str | None = None, labelled: bool = False) -> Table:
        """Without `sheet`, a workbook gives its one sheet with a column named `holding`."""
        key = file, holding, labelled
        if key not in self._tables:
            table = self._tables[key] = read_table(file.at(self.folder / file.path), holding, labelled)
            self.paths.add(self.folder / file.path)
            self.record({table.source: table.sha256})
        return self._tables[key]

    def is_pattern(self, path: Path) -> bool:
        """Whether the path is a glob, and no file's own name."""
        return any(mark in str(path) for mark in "*?[") and not (self.folder / path).exists()

    def matching(self, file: File, holding: str) -> dict[str, Table]:
        """The tables that a glob matches, each by as much of its path as tells them apart."""
        matches = glob.glob(_in_any_case(file.path), root_dir=self.folder, recursive=True)  # noqa: PTH207
        found = sorted(map(Path, matches), key=Path.as_posix)
        paths = [path for path in found if not path.name.startswith(EXCEL_LOCK_PREFIX)]
        if not paths:
            raise InputError(f"no file matches {self.folder / file.path}. Paths in a spec start from its folder.")
        common = os.path.commonpath([path.parent for path in paths])
        named = {path.relative_to(common).as_posix(): path for path in paths}
        self.matched[file.path.name] = list(named)
        return {name: self.table(file.at(path), holding) for name, path in named.items()}

    def matrix(self, file: FeatureFile, table: Table, id_column: str, missing: Codes) -> FeatureMatrix:
        """The file's rows for the table's ids."""
        key = file, tuple(table.cells(id_column).keys), repr(missing)
        if key not in self._matrices:
            self._matrices[key] = join_matrix(
                file.model_copy(update={"path": self.folder / file.path}), table, id_column, missing
            )
            self.paths.add(self.folder / file.path)
            self.record(self._matrices[key].sha256)
        return self._matrices[key]

    def ids(self, file: FeatureFile, name: str) -> Table:
        """A table whose one column, of this name, holds the ids of a file of features."""
        located = file.model_copy(update={"path": self.folder / file.path})
        ids = read_matrix(located, lambda every: np.arange(1), name).ids
        return Table.of(file.path.name, [name], [ids.astype(object)], range(1, len(ids) + 1))

    def record(self, digests: Mapping[str, str]) -> None:
        """Add to `sha256`."""
        for source, digest in digests.items():
            names = (source if copy == 1 else f"{source} ({copy})" for copy in count(1))
            self.sha256[next(name for name in names if self.sha256.get(name, digest) == digest)] = digest


def _in_any_case(pattern: Path) -> str:
    """The glob, made to ignore letter case from its first wildcard on. Only some systems do so by themselves."""

    def either(found: re.Match[str]) -> str:
        letters = found["letters"] or found[0]
        return f"[{found['but'] or ''}{letters}{letters.swapcase()}]"

    first = next(at for at, part in enumerate(pattern.parts) if re.search(r"[*?[]", part))
    rest = (re.sub(r"\[(?P<but>!)?(?P<letters>[^]]+)\]|[^\W\d_]", either, part) for part in pattern.parts[first:])
    return str(Path(*pattern.parts[:first], *rest))
