"""Columns of text to numbers, a batch at a time and with no Python object per cell."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mixfw.data.table import MISSING, Stored
from mixfw.numerics.arrays import Bools, Floats, Ints

CELLS_IN_A_BATCH = 2**16
# From here on, a whole number may be a key that a float would round.
LONG_NUMBER = 1e15
# A failed cast costs more per cell than a sound one, so a few cells go first.
TRIAL_CELLS = 100
LENGTH_BITS = np.uint64(0b11111)
GROUP_MARKS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"


class Marks(NamedTuple):
    """How a file writes its numbers."""

    decimal: str = "."
    is_stated: bool = False
    """Whether the spec states `decimal`, so that the other mark can only separate thousands."""


class TextColumns(Sequence[Stored]):
    """Each column as numbers if nothing is lost that way, and otherwise as its text.

    A column is converted when it is first used, with its neighbours if it is short. `fetch` gives the cells of the
    columns at some positions, one column after the other. `numbers` (column, row) are those that a workbook holds
    as numbers, in cells that have no text.
    """

    def __init__(
        self, fetch: Callable[[Ints], pa.Array], positions: Ints, height: int, marks: Marks, numbers: Floats | None
    ) -> None:
        self._numbers = numbers
        self._fetch, self._positions, self._height, self._marks = fetch, positions, height, marks
        self._step = max(1, CELLS_IN_A_BATCH // height)
        self._batches: dict[int, list[Stored]] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        batch, within = divmod(range(len(self))[index], self._step)
        if batch not in self._batches:
            text = self._fetch(self._positions[batch * self._step : (batch + 1) * self._step])
            self._batches[batch] = list(self._converted(pc.utf8_trim_whitespace(text)))
        column = self._batches[batch][within]
        if self._numbers is None:
            return column
        numbers = self._numbers[self._positions[index]]
        is_text = not isinstance(column, np.ndarray)
        return np.where(np.isnan(numbers), as_array(column) if is_text else column, numbers)

    def _converted(self, text: pa.Array) -> Iterator[Stored]:
        count = len(text) // self._height
        numbers = _plain_numbers(text, self._marks.decimal)
        if numbers is not None:
            numbers = numbers.reshape(count, self._height)
            for column, is_key in enumerate(_need_their_text(text, numbers)):
                yield text.slice(column * self._height, self._height) if is_key else numbers[column]
        elif count == 1:
            ungrouped = _plain_numbers(_without_thousands_separators(text, self._marks), self._marks.decimal)
            yield text if ungrouped is None or (np.abs(ungrouped) >= LONG_NUMBER).any() else ungrouped
        else:
            yield from self._converted(text[: count // 2 * self._height])
            yield from self._converted(text[count // 2 * self._height :])


def as_array(values: pa.Array | pa.ChunkedArray) -> Any:
    """An Arrow array as a NumPy one."""
    return values.to_numpy(zero_copy_only=False)


def _plain_numbers(text: pa.Array, decimal: str) -> Floats | None:
    """None unless every cell is a number or missing."""
    missing = pc.is_in(text, pa.array(MISSING, text.type))
    if missing.true_count:  # not with if_else, which in some Arrow releases garbles a slice when it puts in nulls
        text = text.filter(pc.invert(missing))
    if decimal != ".":
        if pc.match_substring(text, ".").true_count:
            return None
        text = pc.replace_substring(text, decimal, ".")
    try:
        text[:TRIAL_CELLS].cast(pa.float64())
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if pc.is_nan(numbers).true_count:
        return None
    with_gaps = np.full(len(missing), np.nan)
    with_gaps[~as_array(missing)] = as_array(numbers)
    return with_gaps


def _without_thousands_separators(text: pa.Array, marks: Marks) -> pa.Array:
    """Only where a cell such as 1,234.5, 1,234,567 or 1 234 proves them. Alone, 1,234 could be a fraction."""
    decimal, mark = marks.decimal, "," if marks.decimal == "." else "."
    grouped = rf"^[-+]?[1-9][0-9]{{0,2}}([{mark}{GROUP_MARKS}][0-9]{{3}})+([{decimal}][0-9]+)?$"
    is_grouped = pc.match_substring_regex(text, grouped)
    proof = f"[{decimal}{GROUP_MARKS}]|[{mark}].*[{mark}]"
    if not marks.is_stated and not pc.match_substring_regex(text.filter(is_grouped), proof).true_count:
        return text
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, f"[{mark}{GROUP_MARKS}]", ""), text)


def _need_their_text(text: pa.Array, numbers: Floats) -> Bools:
    """The columns with a key such as 007, or with two that are one number, such as 1.1 and 1.10."""
    lengths = as_array(pc.binary_length(text)).reshape(numbers.shape)
    digits_from_zero = as_array(pc.and_(pc.starts_with(text, "0"), pc.ascii_is_decimal(text))).reshape(numbers.shape)
    is_key = (digits_from_zero & (lengths > 1)) | (numbers >= LONG_NUMBER) | (numbers <= -LONG_NUMBER)
    return is_key.any(axis=1) | _spelt_in_two_lengths(numbers, lengths)


def _spelt_in_two_lengths(numbers: Floats, lengths: Ints) -> Bools:
    """With each length in its number's lowest bits, one sort puts the spellings of a number side by side."""
    marked = numbers.view(np.uint64) & ~LENGTH_BITS
    marked |= (lengths * ~np.isnan(numbers)).astype(np.uint8) & np.uint8(LENGTH_BITS)
    marked.sort(axis=1)
    differences = marked[:, 1:] ^ marked[:, :-1]
    return np.any((differences > 0) & (differences <= LENGTH_BITS), axis=1)
