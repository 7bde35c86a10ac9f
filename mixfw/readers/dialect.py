"""What the first rows of delimited text show of its separator, its header and its decimal mark."""

import io
import re
from collections import Counter
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from mixfw.errors import InputError
from mixfw.readers.grid import SAMPLE_ROWS

# Ties go to the first: a comma may be a decimal mark, and the others may not.
SEPARATORS = "\t;|,"
VOTING_ROWS = VOTING_COLUMNS = 1000

_QUOTED = re.compile(rb'"[^"]*"')
_FRACTION = r"^[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?$"
_GROUPED_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def first_lines(content: bytes) -> list[bytes]:
    """Blank ones are left out, and each quoted cell is cut down to one quote mark."""
    lines = (line.rstrip(b"\n") for line in io.BytesIO(content) if line.strip())
    return [_QUOTED.sub(b'"', line) for line in islice(lines, SAMPLE_ROWS)]


def find_separator(lines: list[bytes]) -> str:
    """The one that gives most rows one width. Spaces part the columns only where nothing else does."""
    separator = max(SEPARATORS, key=lambda separator: usual_width(lines, separator)[1])
    is_only_in_names = len(lines) > 1 and not any(separator.encode() in line for line in lines[1:])
    if not lines or (separator.encode() in lines[0] and not is_only_in_names):
        return separator
    spaced = [re.sub(b" +", b" ", line.strip()) for line in lines]
    is_all_spaced = usual_width(spaced, " ")[1] == len(lines) > 1
    is_mostly_spaced = sum(b" " in line.strip() for line in lines) > max(1, len(lines) / 2)
    return " " if is_all_spaced or (is_mostly_spaced and usual_width(lines, separator)[1] <= 1) else separator


def usual_width(lines: list[bytes], separator: str) -> tuple[int, int]:
    """The commonest number of cells above one, and how many lines have it."""
    widths = Counter(line.count(separator.encode()) + 1 for line in lines)
    del widths[1]
    return widths.most_common(1)[0] if widths else (1, 0)


def lacks_corner(lines: list[bytes], separator: str, labelled: bool) -> bool:
    """R's write.table puts nothing above the row names. Unless these are expected, its quotes must show them."""
    mark = separator.encode()
    return (
        len(lines) > 1
        and all(line.count(mark) == lines[0].count(mark) + 1 for line in lines[1:])
        and not all(line.rstrip(b" ").endswith(mark) for line in lines[1:])
        and (labelled or (not lines[0].strip(b'"' + mark) and all(line.startswith(b'"') for line in lines)))
    )


def decimal_mark(cells: pa.Array, separator: str, source: str) -> str:
    """The mark of most numbers. A cell such as 1,234 could be either, so it has no vote."""
    cells = pc.utf8_trim_whitespace(cells)
    if separator != ";" and not pc.match_substring(cells, ",").true_count:
        return "."
    fractions = cells.filter(pc.match_substring_regex(cells, _FRACTION))
    voters = fractions.filter(pc.invert(pc.match_substring_regex(fractions, _GROUPED_THOUSANDS)))
    if len(fractions) and not len(voters) and separator == ";":
        raise InputError(
            f"nothing in {source} shows whether {fractions[0]} has a decimal mark or a thousands separator. "
            "Remove any thousands separators, or save it with commas between the columns and decimal points."
        )
    return "," if 2 * pc.match_substring(voters, ",").true_count > len(voters) else "."
