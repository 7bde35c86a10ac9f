"""CSV and its kin, with any common separator and either decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from mixfw.errors import InputError
from mixfw.readers.grid import SAMPLE_ROWS, Row, table_from_grid
from mixfw.readers.table import Table

# Ties go to the first: a comma may be a decimal mark, and the others may not.
SEPARATORS = "\t;|,"

_FRACTION = re.compile(r"[-+]?[0-9]*([.,])[0-9]+([eE][-+]?[0-9]+)?")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def read_delimited(text: str, source: str) -> Table:
    separator = max(SEPARATORS, key=lambda separator: _rows_of_one_width(text, separator))
    if _rows_of_one_width(text, separator) <= 1 < _rows_of_one_width(spaced := _single_spaced(text), " "):
        text, separator = spaced, " "
    rows = list(_rows(text, separator, source))
    return table_from_grid(rows, source, _decimal_mark(rows[: 10 * SAMPLE_ROWS], separator, source))


def _single_spaced(text: str) -> str:
    return "\n".join(" ".join(line.split()) for line in text.splitlines())


def _rows(text: str, separator: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An unclosed quote swallows the rows after it into one cell.
            if reader.line_num > line and any(cell.count(separator) >= len(cells) for cell in cells if "\n" in cell):
                raise csv.Error("a quoted cell runs on over other rows")
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"row {line} of {source} cannot be read ({error}). Look for an unclosed quote.") from None


def _rows_of_one_width(text: str, separator: str) -> int:
    lines = islice(io.StringIO(text[:10_000_000], newline=""), SAMPLE_ROWS)
    widths = Counter(re.sub(r'"[^"]*"', "", line).count(separator) for line in lines)
    return max((count for separators, count in widths.items() if separators), default=0)


def _decimal_mark(rows: list[Row], separator: str, source: str) -> str:
    """The mark of most numbers. A cell such as 1,234 could be either, so it has no vote."""
    fractions = [match for row in rows for cell in row.cells if (match := _FRACTION.fullmatch(cell.strip()))]
    votes = Counter(match[1] for match in fractions if not _GROUPED_THOUSANDS.fullmatch(match[0]))
    if fractions and not votes and separator == ";":
        raise InputError(
            f"nothing in {source} shows whether {fractions[0][0]} has a decimal mark or a thousands separator. "
            "Remove any thousands separators, or save it with commas between the columns and decimal points."
        )
    return "," if votes[","] > votes["."] else "."
