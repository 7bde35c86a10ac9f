"""A table as a journal prints it. The page, the Word file and the workbook all render this one description."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

SMALLEST_P = 0.001


class Line(NamedTuple):
    """One row: a `heading` in bold, a `plain` row, or one that is `indented` under the last of those."""

    kind: Literal["heading", "plain", "indented"]
    cells: Sequence[str]


@dataclass(frozen=True, eq=False)
class PrintedTable:
    """All its cells are finished text. A line may have fewer cells than there are headings."""

    title: str
    headings: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str] = ()
    spans: Sequence[str] = ()
    """For each column, any heading above its own. Neighbours with the same one share it."""

    @property
    def merged_spans(self) -> list[tuple[str, int, int]]:
        """Each upper heading with its first column and its number of columns. Empty if there is no upper row."""
        runs = [list(run) for _, run in groupby(enumerate(self.spans), lambda column: column[1])]
        return [(run[0][1], run[0][0], len(run)) for run in runs] if any(self.spans) else []

    @property
    def full_lines(self) -> list[Line]:
        """With a cell for every column."""
        return [Line(kind, [*cells, *[""] * (len(self.headings) - len(cells))]) for kind, cells in self.lines]

    @property
    def note(self) -> str:
        """The footnote, with each sentence once."""
        return " ".join(dict.fromkeys(filter(None, self.notes)))

    @property
    def widths(self) -> list[int]:
        """The characters that each column needs, if its heading may wrap."""
        rows = [cells for kind, cells in self.full_lines if kind != "heading" or any(cells[1:])]
        words = [max(heading.split() or [""], key=len) for heading in self.headings]
        return [max(map(len, column)) for column in zip(words, *rows, strict=True)]


def p_text(p: float) -> str:
    """Three decimals up to 0.1, and two above. Empty for NaN."""
    if math.isnan(p):
        return ""
    return f"<{SMALLEST_P}" if p < SMALLEST_P else f"{p:.3f}" if p < 0.0995 else f"{p:.2f}"
