"""CSV and its kin, with any common separator and either decimal mark."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixfw.base.errors import InputError
from mixfw.data.readers.layout import SAMPLE_ROWS, Grid, table_from_grid
from mixfw.data.table import Table

# Arrow parses a block at a time. A small one stays in the processor's cache, but no row may be longer than one.
LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES = 2**20, 2**30
BLOCK_BYTES_PER_COLUMN = 2**11

# Ties go to the first: a comma may be a decimal mark, and the others may not.
SEPARATORS = "\t;|,"
VOTING_ROWS = VOTING_COLUMNS = 1000

_QUOTED = re.compile(rb'"[^"]*"')
_FRACTION = r"^[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?$"
_GROUPED_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def read_delimited(content: bytes, source: str, labelled: bool = False) -> Table:
    """`content` is as `plain_text` gives it. `labelled` says that the first column holds row names."""
    separator = find_separator(first_lines(content))
    if separator == " ":
        content = _single_spaced(content)
    elif b'"' in content and b" " in content:  # Arrow sees a quote only at the very start of a cell
        for start in (separator.encode(), b"\n"):
            content = re.sub(re.escape(start) + rb' +"(?!"[^\s,;|])', start + b'"', content)
    lines = first_lines(content)
    width, _ = usual_width(lines, separator)
    if lacks_corner(lines, separator, labelled):
        content = re.sub(rb"(?m)^(?=.*\S)", f'""{separator}'.encode(), content, count=1)
    regular, odd = _parse(content or b"\n", separator, width, source)
    grid = _grid(regular, odd)
    if b'"' in content and content.count(b"\n", 0, -1) >= grid.height:
        grid = _numbered_by_line(grid, separator, source)
    voting = [column[:VOTING_ROWS].combine_chunks() for column in regular.columns[:VOTING_COLUMNS]]
    return table_from_grid(grid, source, decimal_mark(pa.concat_arrays(voting), separator, source))


def _single_spaced(content: bytes) -> bytes:
    parts = re.split(rb'("[^"\n]*")', content)
    for unquoted in range(0, len(parts), 2):
        parts[unquoted] = parts[unquoted].replace(b"\t", b" ")
        while b"  " in parts[unquoted]:
            parts[unquoted] = parts[unquoted].replace(b"  ", b" ")
    return b"".join(parts).replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _parse(content: bytes, separator: str, width: int, source: str) -> tuple[pa.Table, dict[int, list[str]]]:
    """The rows of the usual width, and the others by their number."""
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = row.text
        return "skip"

    names = list(map(str, range(width)))
    block = min(LEAST_BLOCK_BYTES + width * BLOCK_BYTES_PER_COLUMN, MOST_BLOCK_BYTES)
    try:
        regular = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # With threads, Arrow does not know a row's number.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        return regular, {number: next(csv.reader([text], delimiter=separator)) for number, text in odd.items()}
    except (pa.ArrowInvalid, csv.Error) as error:
        unpaired = (number for number, line in enumerate(io.BytesIO(content), start=1) if line.count(b'"') % 2)
        raise _unclosed_quote(next(unpaired, 1), source, str(error)) from None


def _grid(regular: pa.Table, odd: dict[int, list[str]]) -> Grid:
    width = max(map(len, odd.values()), default=0)
    rest = pa.array([row[at] if at < len(row) else "" for at in range(width) for row in odd.values()], pa.string())
    chunks: list[pa.Array] = []
    for column in range(max(width, regular.num_columns)):
        chunks += regular[column].chunks if column < regular.num_columns else [pa.repeat("", len(regular))]
        if odd:
            chunks.append(rest.slice(column * len(odd), len(odd)) if column < width else pa.repeat("", len(odd)))
    odd_numbers = np.array(list(odd), dtype=int)
    return Grid(
        pa.chunked_array(chunks, pa.string()),
        lines=np.r_[np.delete(np.arange(len(regular) + len(odd)) + 1, odd_numbers - 1), odd_numbers],
        widths=np.r_[np.full(len(regular), regular.num_columns), np.array([len(row) for row in odd.values()], int)],
    )


def _numbered_by_line(grid: Grid, separator: str, source: str) -> Grid:
    """Some quoted cells hold line breaks, as does one whose unclosed quote has swallowed the rows after it."""
    breaks = grid.shaped(pc.count_substring(grid.cells, "\n"))
    order = np.argsort(grid.lines)
    extra_lines = breaks.sum(axis=0)[order]
    numbers = grid.lines + (extra_lines.cumsum() - extra_lines)[grid.lines - 1]
    separators = grid.shaped(pc.count_substring(grid.cells, separator))
    # Ditto marks, one below the other, swallow exactly one row, from the end of a cell to the start of one.
    edge = f"[{separator}\n]"
    is_between_dittos = grid.shaped(pc.match_substring_regex(grid.cells, f"(?s)^{edge}.*{edge}$"))
    if (runs_on := ((breaks > 0) & (separators + is_between_dittos >= grid.widths)).any(axis=0)).any():
        raise _unclosed_quote(numbers[runs_on].min(), source, "a quoted cell runs on over other rows")
    return replace(grid, lines=numbers)


def _unclosed_quote(row: int, source: str, cause: str) -> InputError:
    return InputError(f"row {row} of {source} cannot be read ({cause}). Look for an unclosed quote.")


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
