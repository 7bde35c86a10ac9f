"""The used columns of some rows, before or after their transforms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.data.assembly.sheet import Sheet
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.blocks import Block, Column
from mixfw.plugin.options import FeatureFile

Selector = Sequence[str] | FeatureFile


@dataclass(frozen=True)
class Sample:
    sheet: Sheet
    rows: Ints
    """Where they stand in `sheet`."""
    columns: Mapping[str, Column]
    """Those of the table, and any of the features' file that were transformed."""
    matrices: Mapping[FeatureFile, Block] = field(default_factory=dict)
    feature_file: FeatureFile | None = None
    """The one of `matrices` whose columns may be called by name."""
    limits: Mapping[str, Floats] = field(default_factory=dict)
    """For the columns that may hold non-detects, the limit that each cell states."""
    cluster: Column | None = None
    """As codes, since its column may also be a numeric covariate."""

    def place(self, row: int, column: str) -> str:
        place = self.sheet.place(self.rows[row], column)
        if self.feature_file and column in self._in_file:
            return f"the line of {self.feature_file.path.name} that is joined to {place}"
        return place

    def column(self, name: str) -> Column:
        if name in self.columns or self.feature_file is None:
            return self.columns[name]
        return self.matrices[self.feature_file][self._in_file[name]]

    def block(self, selector: Selector) -> Block:
        if not isinstance(selector, FeatureFile):
            if self.feature_file and all(name not in self.columns for name in selector):
                return self.matrices[self.feature_file].pick(np.array([self._in_file[name] for name in selector]))
            return Block.of(map(self.column, selector))
        matrix = self.matrices[selector]
        is_transformed = selector == self.feature_file and not self.columns.keys().isdisjoint(matrix.names)
        return Block.of(map(self.column, matrix.names)) if is_transformed else matrix

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            rows=self.rows[rows],
            columns={name: column.take(rows) for name, column in self.columns.items()},
            matrices={file: block.take(rows) for file, block in self.matrices.items()},
            limits={name: limits[rows] for name, limits in self.limits.items()},
            cluster=self.cluster and self.cluster.take(rows),
        )

    def without_absent_levels(self) -> Self:
        columns = {name: column.without_absent_levels() for name, column in self.columns.items()}
        return replace(self, columns=columns, cluster=self.cluster and self.cluster.without_absent_levels())

    def filled_from(self, rows: Ints | None = None) -> Self:
        """With each missing genotype call at its marker's mean over these rows."""
        return replace(self, matrices={file: block.filled_from(rows) for file, block in self.matrices.items()})

    @cached_property
    def _in_file(self) -> dict[str, int]:
        names = self.matrices[self.feature_file].names if self.feature_file else ()
        return {name: index for index, name in enumerate(names)}
