"""Features from a file of their own, joined to a table on its ids."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.data.assembly.codes import Codes, block_without, real_columns
from mixfw.data.assembly.matching import match_ids
from mixfw.data.assembly.suspects import code_refusal, codes_by_column, is_false_zero
from mixfw.data.readers.genotypes import filtered, from_centred_calls, holds_only_genotypes
from mixfw.data.readers.matrix import read_matrix
from mixfw.data.table import ABSENT, Cells, Table
from mixfw.numerics.arrays import Bools, Ints
from mixfw.plugin.blocks import Block
from mixfw.plugin.options import FeatureFile

CUSTOMARY_GAPS = (-1, -9, -99, -999, 5, 9, 99, 999)
MOST_MISSING_SHARE = 0.15
"""A positive number that fills more of the cells is taken for a dose or a score."""
CALLS_AND_A_CODE = 4


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A file of features, joined to the rows of a table."""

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


def join_matrix(file: FeatureFile, table: Table, key: str, missing: Codes) -> FeatureMatrix:
    """Read the file's rows whose ids stand in the table's column `key`."""
    path, ids, key = file.path, table.cells(key).keys, table.name_of(key)
    if key.lstrip("#") == "FID" and "IID" in table:
        raise InputError(f"{key} names PLINK's families, and {path.name} is joined on individuals. State `id: IID`.")
    is_turned = file.transpose or holds_only_genotypes(path)
    hint = "" if is_turned else " If they stand in its header, state `transpose: true`."

    @cache
    def partners(others: tuple[str, ...]) -> tuple[Ints, tuple[str, ...]]:
        return match_ids(ids, table.source, Cells.of("id", np.array(others), str, gaps=[""]).keys, path.name, hint)

    def wanted(others: NDArray[np.str_]) -> Ints:
        rows = partners(tuple(others.tolist()))[0]
        return pd.unique(rows[rows != ABSENT])

    matrix = read_matrix(file, wanted, key, ids.tolist())
    rows, notes = partners(tuple(matrix.ids.tolist()))
    row_of = pd.Index(wanted(matrix.ids)).get_indexer(pd.Index(rows))
    block = block_without(matrix.block, missing)
    real = real_columns(missing, block.names)
    if len(real) < len(block):
        _refuse_coded_gaps(block, matrix.source)
        _refuse_suspects(block, real, matrix.source)
        if (calls := from_centred_calls(block)) is not block:
            block, notes = (
                calls,
                (*notes, f"{matrix.source} holds only -1, 0 and 1, and is read as calls of 0, 1 and 2."),
            )
    block, dropped = filtered(block, file)
    notes = (*matrix.notes, *notes, *dropped)
    return FeatureMatrix(matrix.source, block, row_of, notes, matrix.sha256)


def _refuse_suspects(block: Block, real: Collection[str], source: str) -> None:
    if block.holds_calls:
        return
    suspected = codes_by_column(block.values) | dict.fromkeys(
        is_false_zero(block.values).nonzero()[0].tolist(), (5.397605e-79,)
    )
    if found := [(block.names[at], codes) for at, codes in sorted(suspected.items()) if block.names[at] not in real]:
        raise code_refusal(found, f" in {source}", f"{found[0][0]}:{found[-1][0]}")


def _refuse_coded_gaps(block: Block, source: str) -> None:
    """Refuses calls with a code such as -9 for a gap, which would be fitted as amounts."""
    counts = _few_values(block)
    calls = counts.keys() & ({0, 1, 2} if 2 in counts else {-1, 0, 1})
    if len(calls) > 1 and len(others := counts.keys() - calls) == 1:
        code = others.pop()
        if code in CUSTOMARY_GAPS and (code < 0 or counts[code] <= MOST_MISSING_SHARE * counts.total()):
            raise InputError(
                f"{source} holds only {listing(f'{call:g}' for call in sorted(calls))} and {code:g}, "
                "as genotypes do whose missing calls have a code. "
                f'Declare it under `data`, as in missing: {{"{block.names[0]}:{block.names[-1]}": [{code:g}]}}. '
                f'If they are amounts, state missing: {{"{block.names[0]}:{block.names[-1]}": []}}.'
            )


def _few_values(block: Block) -> Counter[float]:
    """How often each stands. Empty for calls, and for more values than genotypes could have."""
    found: Counter[float] = Counter()
    for values in () if block.holds_calls else block.values:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        found.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        if len(found) > CALLS_AND_A_CODE:
            return Counter()
    return found
