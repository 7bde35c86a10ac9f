"""One copy of the columns that several outcomes have in common, which saves about half the memory of a long list."""

from collections.abc import Mapping, Sequence

import numpy as np

from mixfw.plugin import Block, Column


class SharedColumns:
    """Remembers the columns of earlier outcomes, so that a later outcome with equal columns can use the same arrays."""

    def __init__(self) -> None:
        self._columns: dict[tuple[str, int], Column] = {}
        self._by_id: dict[int, Column] = {}
        self._blocks: dict[tuple[int, ...], Block] = {}

    def kept(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """The columns, with each that equals an earlier one replaced by that."""
        return {name: self._kept(column) for name, column in columns.items()}

    def block_of(self, columns: Sequence[Column]) -> Block:
        """The columns as one block. If they all came from `kept`, every outcome gets the same block."""
        if any(self._by_id.get(id(column)) is not column for column in columns):
            return Block.of(columns)
        if (key := tuple(map(id, columns))) not in self._blocks:
            self._blocks[key] = Block.of(columns)
        return self._blocks[key]

    def _kept(self, column: Column) -> Column:
        if column.non_detects:
            return column
        earlier = self._columns.setdefault((column.name, hash(column.values.tobytes())), column)
        self._by_id[id(earlier)] = earlier
        is_equal = earlier.levels == column.levels and np.array_equal(earlier.values, column.values, equal_nan=True)
        return earlier if is_equal else column
