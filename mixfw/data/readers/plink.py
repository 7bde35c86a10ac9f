"""PLINK 1 genotypes: a .bed with its .bim and .fam."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.files import decode, opened, read_bytes
from mixfw.data.readers.genotypes import digest, labelled
from mixfw.numerics.arrays import Ints
from mixfw.plugin.blocks import CELLS_AT_A_TIME, MISSING_CALL, Block, Markers

MAGIC = bytes([0x6C, 0x1B, 0x01])
CALLS_PER_BYTE = 4
FIELDS = 6


class Plink:
    """Reads the .bim and the .fam at once, and the calls on request."""

    def __init__(self, bed: Path) -> None:
        self._bed = bed
        bim, fam = bed.with_suffix(".bim"), bed.with_suffix(".fam")
        self.sha256 = {bed.name: digest(bed)}
        if absent := [path.name for path in (bim, fam) if not path.is_file()]:
            raise InputError(f"{bed.name} needs {' and '.join(absent)} beside it. Copy all three files to one folder.")
        self.sha256 |= {path.name: digest(path) for path in (bim, fam)}
        with _fields(fam) as (_, ids, *_):
            self.ids = ids
        with _fields(bim) as (chromosome, names, _, position, counted, other):
            self.markers = Markers(chromosome, position.astype(float).astype(np.int64), counted, other)
        self.names, self.notes = labelled(names.tolist(), self.markers, bim.name)
        _check_layout(bed, len(self.ids), len(self.names))

    def calls(self, rows: Ints) -> Block:
        """The genotypes of these individuals."""
        from bed_reader import open_bed

        file = open_bed(self._bed, iid_count=len(self.ids), sid_count=len(self.names), count_A1=True, num_threads=1)
        # Column-major (row, marker) is (marker, row) as it lies in memory, so the transpose copies nothing.
        calls = file.read(np.s_[rows, :], dtype="int8", order="F").T
        step = max(1, CELLS_AT_A_TIME // max(1, len(rows)))
        for first in range(0, len(calls), step):
            part = calls[first : first + step]
            np.maximum(part, MISSING_CALL, out=part)  # bed-reader's missing call is -127
        return Block(self.names, calls, markers=self.markers)


@contextmanager
def _fields(path: Path) -> Iterator[list[NDArray[np.str_]]]:
    """The columns of a .bim or .fam. bed-reader's own parser wants tabs in the one, and takes # for a comment."""
    lines = [line.split() for line in decode(read_bytes(path)).splitlines() if line.strip()]
    try:
        if {len(line) for line in lines} != {FIELDS}:
            raise ValueError(f"it needs {FIELDS} fields on each line")
        yield [np.array(column) for column in zip(*lines, strict=True)]
    except ValueError as error:
        raise InputError(f"{path.name} cannot be read ({error}). Write it again with PLINK.") from None


def _check_layout(bed: Path, people: int, markers: int) -> None:
    with opened(bed) as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"{bed.name} is not a PLINK 1 file ordered by marker. Write it with `plink --make-bed`.")
    size, needed = bed.stat().st_size, len(MAGIC) + markers * -(-people // CALLS_PER_BYTE)
    if size != needed:
        raise InputError(
            f"{bed.name} has {size} bytes, but its .fam lists {people} individuals and its .bim {markers} markers, "
            f"which take {needed}. Write the three files again with PLINK."
        )
