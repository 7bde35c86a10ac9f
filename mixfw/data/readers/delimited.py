"""CSV and its kin, with any common separator and either decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixfw.base.errors import InputError
from mixfw.data.readers.layout import SAMPLE_ROWS, Grid, table_from_grid
from mixfw.data.readers.text import Marks
from mixfw.data.table import Cells, Table
from mixfw.plugin.options import File

# Arrow parses a block at a time. A small one stays in the processor's cache, but no row may be longer than one.
LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES = 2**20, 2**30
BLOCK_BYTES_PER_COLUMN = 2**11

# Ties go to the first: a comma may be a decimal mark, and the others may not.
SEPARATORS = "\t;|,"
VOTING_ROWS = VOTING_COLUMNS = 1000

_QUOTED = re.compile(rb'"[^"]*"')
_FRACTION = r"^[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?$"
_NO_LIST = r",0[0-9]|^-[0-9]+,|,[0-9]{4}"
_GROUPED_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def read_delimited(content: bytes, file: File, holding: str | None = None, labelled: bool = False) -> Table:
    """`content` is as `plain_text` gives it. `holding` and `labelled` are as for `read_table`."""
    source, content = file.path.name, _within_stated_rows(content, file)
    separator = file.separator or find_separator(first_lines(content))
    if separator == " ":
        content = _single_spaced(content)
    elif b'"' in content and b" " in content:  # Arrow sees a quote only at the very start of a cell
        for start in (separator.encode(), b"\n"):
            content = re.sub(re.escape(start) + rb' +"(?!"[^\s,;|])', start + b'"', content)
    lines = first_lines(content)
    width, _ = usual_width(lines, separator)
    content = _with_comments_quoted(content, separator, width)
    if lacks_corner(lines, separator, labelled):
        content = re.sub(rb'(?m)^(?!"?#)(?=.*\S)', f'""{separator}'.encode(), content, count=1)
    regular, odd = _parse(content or b"\n", separator, width, source)
    grid = _grid(regular, odd)
    if b'"' in content and content.count(b"\n", 0, -1) >= grid.height:
        grid = _numbered_by_line(grid, separator, source)
    voting = pa.concat_arrays([column[:VOTING_ROWS].combine_chunks() for column in regular.columns[:VOTING_COLUMNS]])
    decimal = file.decimal or decimal_mark(voting, separator)
    table = table_from_grid(grid, source, file, holding, Marks(decimal or ".", bool(file.decimal)))
    if decimal:
        return table
    return replace(table, columns=[partial(_unless_grouped, column, separator) for column in table.columns])


def _within_stated_rows(content: bytes, file: File) -> bytes:
    """With blank lines in place of those that `header` and `rows` leave out, so that none of them can mislead."""
    if not (file.header or file.rows):
        return content
    header, (first, last) = file.header or 0, file.rows or (0, len(content) + 1)
    lines = enumerate(content.split(b"\n")[:last], start=1)
    return b"\n".join(line * (number == header or not header or number >= max(header, first)) for number, line in lines)


def _with_comments_quoted(content: bytes, separator: str, width: int) -> bytes:
    """A line that begins with # and lacks the table's width becomes one cell, whatever marks it holds."""

    def one_cell(line: re.Match[bytes]) -> bytes:
        is_a_row = _QUOTED.sub(b"", line[0]).count(separator.encode()) + 1 == width or line[0].endswith(b'"')
        return line[0] if is_a_row else b"#comment"

    return re.sub(rb"(?m)^#.*", one_cell, content) if b"#" in content else content


def _unless_grouped(column: Callable[[], Cells], separator: str) -> Cells:
    """Where no number of a file shows its decimal mark, 3.412 may be a count of thousands."""
    cells = column()
    numbers = np.abs(cells.numbers[np.isfinite(cells.numbers)])
    is_whole = numbers % 1 == 0
    if is_whole.all() or not (separator == ";" or np.any(is_whole & (numbers > numbers[~is_whole].max()))):
        return cells
    return replace(
        cells,
        refusal=f"nothing shows whether {numbers[~is_whole][0]:.3f} in the column {cells.name} has a decimal mark or a "
        'thousands separator. Beside `path`, state `decimal: "."` for the first, or `decimal: ","` for the second.',
    )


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
    """Blank ones are left out, and so are comments. Each quoted cell is cut down to one quote mark."""
    lines = (line.rstrip(b"\n") for line in io.BytesIO(content) if line.strip())
    opening = [_QUOTED.sub(b'"', line) for line in islice(lines, SAMPLE_ROWS)]
    plain = [line for line in opening if not line.startswith(b"#")]
    return plain if len(plain) > 1 else opening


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


def decimal_mark(cells: pa.Array, separator: str) -> str | None:
    """The mark of most distinct numbers. None if all are such as 1.234, which could be thousands."""
    cells = pc.utf8_trim_whitespace(cells)
    if separator == "," and not pc.match_substring(cells, ",").true_count:
        return "."
    fractions = cells.filter(pc.match_substring_regex(cells, _FRACTION))
    voters = pc.unique(fractions.filter(pc.invert(pc.match_substring_regex(fractions, _GROUPED_THOUSANDS))))
    if not len(voters):
        return None if len(fractions) and separator != "," else "."
    # Between commas, "1,2" is a list of answers, unless a cell such as "1,05" shows otherwise.
    is_possible = separator != "," or pc.match_substring_regex(voters, _NO_LIST).true_count
    return "," if is_possible and 2 * pc.match_substring(voters, ",").true_count > len(voters) else "."
