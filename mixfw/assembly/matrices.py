"""Features from a matrix or PLINK file, joined to a table on its ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.assembly.codes import Codes, block_without
from mixfw.assembly.genotypes import check_coding
from mixfw.assembly.matching import match_ids
from mixfw.assembly.sheet import ABSENT, Sheet, cells_of, keys
from mixfw.blocks import Block
from mixfw.numerics.arrays import Bools, Ints
from mixfw.options import FeatureFile
from mixfw.readers.matrix import read_matrix


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    source: str
    block: Block
    row_of: Ints
    """For each row of the table, its row in `block` or `ABSENT`."""
    notes: tuple[str, ...]
    sha256: Mapping[str, str]
    _taken: dict[bytes, Block] = field(default_factory=dict)

    def gaps(self) -> dict[str, Bools]:
        """The table's rows that lack each feature, or the whole file. A missing genotype call is no gap."""
        absent = self.row_of == ABSENT
        found = {self.source: absent}
        if not self.block.holds_calls:
            empty = np.isnan(self.block.values)
            found |= {
                self.block.names[j]: empty[j, self.row_of] & ~absent for j in np.flatnonzero(empty.any(axis=1)).tolist()
            }
        return found

    def at(self, rows: Ints) -> Block:
        """These rows of the table. Outcomes and variants that keep the same rows share one copy."""
        own = self.row_of[rows]
        if np.array_equal(own, np.arange(self.block.values.shape[1])):
            return self.block
        if own.tobytes() not in self._taken:
            self._taken[own.tobytes()] = self.block.take(own)
        return self._taken[own.tobytes()]


def join_matrix(path: Path, file: FeatureFile, sheet: Sheet, key: str, missing: Codes) -> FeatureMatrix:
    ids = keys(sheet.cells(key))
    hint = "" if file.transpose or path.suffix == ".bed" else " If they stand in its header, state `transpose: true`."

    def partners(others: NDArray[np.str_]) -> tuple[Ints, tuple[str, ...]]:
        return match_ids(ids, sheet.source, keys(cells_of("id", others)), path.name, hint)

    def wanted(others: NDArray[np.str_]) -> Ints:
        rows = partners(others)[0]
        return pd.unique(rows[rows != ABSENT])

    matrix = read_matrix(path, file.sheet, file.transpose, wanted, sheet.name_of(key))
    rows, notes = partners(matrix.ids)
    row_of = pd.Index(wanted(matrix.ids)).get_indexer(pd.Index(rows))
    block = block_without(matrix.block, missing)
    notes = (*matrix.notes, *notes, *check_coding(block, matrix.source))
    return FeatureMatrix(matrix.source, block, row_of, notes, matrix.sha256)
