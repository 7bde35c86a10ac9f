"""The files of a spec, each read once."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from mixfw.base.errors import InputError
from mixfw.data.assembly.codes import Codes
from mixfw.data.assembly.matrices import FeatureMatrix, join_matrix
from mixfw.data.readers import read_table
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
    _tables: dict[tuple[File, str | None, bool], Table] = field(default_factory=dict)
    _matrices: dict[tuple[FeatureFile, tuple[str, ...], str], FeatureMatrix] = field(default_factory=dict)

    def table(self, file: File, holding: str | None = None, labelled: bool = False) -> Table:
        """Without `sheet`, a workbook gives its one sheet with a column named `holding`."""
        key = file, holding, labelled
        if key not in self._tables:
            table = self._tables[key] = read_table(self.folder / file.path, file.sheet, holding, labelled)
            self.paths.add(self.folder / file.path)
            self.record({table.source: table.sha256})
        return self._tables[key]

    def is_pattern(self, path: Path) -> bool:
        """Whether the path is a glob, and no file's own name."""
        return any(mark in str(path) for mark in "*?[") and not (self.folder / path).exists()

    def matching(self, file: File, holding: str) -> dict[str, Table]:
        """The tables that a glob matches, each by as much of its path as tells them apart."""
        found = [Path(path) for path in sorted(glob.glob(str(file.path), root_dir=self.folder, recursive=True))]  # noqa: PTH207
        paths = [path for path in found if not path.name.startswith(EXCEL_LOCK_PREFIX)]
        if not paths:
            raise InputError(f"no file matches {self.folder / file.path}. Paths in a spec start from its folder.")
        common = os.path.commonpath([path.parent for path in paths])
        return {
            path.relative_to(common).as_posix(): self.table(File(path=path, sheet=file.sheet), holding)
            for path in paths
        }

    def matrix(self, file: FeatureFile, table: Table, id_column: str, missing: Codes) -> FeatureMatrix:
        """The file's rows for the table's ids."""
        key = file, tuple(table.cells(id_column).keys), repr(missing)
        if key not in self._matrices:
            self._matrices[key] = join_matrix(self.folder / file.path, file, table, id_column, missing)
            self.paths.add(self.folder / file.path)
            self.record(self._matrices[key].sha256)
        return self._matrices[key]

    def record(self, digests: Mapping[str, str]) -> None:
        """Add to `sha256`."""
        for source, digest in digests.items():
            names = (source if copy == 1 else f"{source} ({copy})" for copy in count(1))
            self.sha256[next(name for name in names if self.sha256.get(name, digest) == digest)] = digest
