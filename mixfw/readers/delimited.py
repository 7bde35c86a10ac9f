"""CSV and its kin, with any common separator and either decimal mark."""

import csv
import io
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixfw.errors import InputError
from mixfw.readers.dialect import (
    VOTING_COLUMNS,
    VOTING_ROWS,
    decimal_mark,
    find_separator,
    first_lines,
    lacks_corner,
    usual_width,
)
from mixfw.readers.grid import Grid, table_from_grid
from mixfw.readers.table import Table

# Arrow parses a block at a time. A small one stays in the processor's cache, but no row may be longer than one.
LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES = 2**20, 2**30
BLOCK_BYTES_PER_COLUMN = 2**11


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
        numbers=np.r_[np.delete(np.arange(len(regular) + len(odd)) + 1, odd_numbers - 1), odd_numbers],
        widths=np.r_[np.full(len(regular), regular.num_columns), np.array([len(row) for row in odd.values()], int)],
    )


def _numbered_by_line(grid: Grid, separator: str, source: str) -> Grid:
    """Some quoted cells hold line breaks, as does one whose unclosed quote has swallowed the rows after it."""
    breaks = grid.shaped(pc.count_substring(grid.cells, "\n"))
    order = np.argsort(grid.numbers)
    extra_lines = breaks.sum(axis=0)[order]
    numbers = grid.numbers + (extra_lines.cumsum() - extra_lines)[grid.numbers - 1]
    separators = grid.shaped(pc.count_substring(grid.cells, separator))
    # Ditto marks, one below the other, swallow exactly one row, from the end of a cell to the start of one.
    edge = f"[{separator}\n]"
    is_between_dittos = grid.shaped(pc.match_substring_regex(grid.cells, f"(?s)^{edge}.*{edge}$"))
    if (runs_on := ((breaks > 0) & (separators + is_between_dittos >= grid.widths)).any(axis=0)).any():
        raise _unclosed_quote(numbers[runs_on].min(), source, "a quoted cell runs on over other rows")
    return replace(grid, numbers=numbers)


def _unclosed_quote(row: int, source: str, cause: str) -> InputError:
    return InputError(f"row {row} of {source} cannot be read ({cause}). Look for an unclosed quote.")
