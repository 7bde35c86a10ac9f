"""The table: as a reader gives it, and as it is then stacked, joined, recoded, extended and filtered.

A column is worked out only when it is used, so a fault in another column does no harm.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.names import find_name, tidy
from mixfw.base.wording import listing
from mixfw.data.provenance import FlowStep
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.columns import Values, as_text, number_label, parse_number

MISSING = frozenset({"", "NA", "NaN", "nan", "."})
ABSENT = -1
"""In place of a row's number, where there is no such row."""
UNDER_A_LIMIT = re.compile(r"(<=?|≤)\s*(l?lo[dq]|m?dl|ld)|bl?lo[dq]|blq|bql|bdl", re.IGNORECASE)

Stored: TypeAlias = Values | pa.Array
"""A column as a reader leaves it: numbers, text in a NumPy or an Arrow array, or objects that are either."""
Texts = NDArray[np.object_]
Code = float | str
"""What a value label is attached to."""

_KEY = re.compile(r"0[0-9]+|[0-9]{16,}")
_NON_DETECT = re.compile(r"(?:<=?|≤)\s*(?P<limit>[\d.,].*)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Cells:
    """One column, with all that its file says of it."""

    name: str
    numbers: Floats
    """NaN where a cell is missing or a word."""
    missing: Bools
    text: Texts | None
    """As it was typed. None where the numbers say all."""
    place: Callable[[int], str]
    """Where a row stands, for messages: `row 7 of lab.csv`."""
    decimal: str = "."
    is_factor: bool = False
    """Whether its file, or the expression that made it, says that it holds levels."""
    value_labels: Mapping[Code, str] = field(default_factory=dict)
    """Where a file's codes were replaced by their labels, the level that each code became."""
    disputed_codes: Mapping[Code, list[str]] = field(default_factory=dict)
    """The codes that stacked files label differently, with their labels."""
    remark: str | None = None
    """What to tell a user whose analysis uses it."""
    refusal: str | None = None
    """Why no analysis may use it as it was read."""
    order: Sequence[str] = ()
    """Its levels, in the order that a typed file gives them."""
    labelled_numbers: Mapping[float, str] = field(default_factory=dict)
    """Where only some of its numbers carry a label, those with their labels."""
    values_are_real: bool = False
    """Whether it is settled that none of its values is a code for a gap."""

    @classmethod
    def of(
        cls, name: str, column: Stored, place: Callable[[int], str], gaps: Collection[str] = MISSING, **about: Any
    ) -> Self:
        """Interpret a reader's column, in which the texts `gaps` mean missing. `about` gives the other fields."""
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            return cls(name, column.astype(float, copy=False), np.isnan(column), None, place, **about)
        is_arrow = isinstance(column, pa.Array | pa.ChunkedArray)
        cells: Any = pd.arrays.ArrowExtensionArray(column) if is_arrow else np.asarray(column, object)
        codes, distinct = pd.factorize(cells)
        found, decimal = np.asarray(distinct, object).tolist(), about.get("decimal", ".")
        text = [tidy(cell) if isinstance(cell, str) else number_label(cell) for cell in found]
        numbers = [
            parse_number(tidied, decimal) if isinstance(cell, str) else cell
            for cell, tidied in zip(found, text, strict=True)
        ]
        missing = np.array([cell in gaps for cell in text], dtype=bool)
        if not np.isfinite(numbers).any():  # among words alone, Inf is a word
            numbers = [np.nan] * len(found) if np.isnan(np.array(numbers)[~missing]).any() else numbers
        return cls(name, np.array(numbers, float)[codes], missing[codes], np.array(text, object)[codes], place, **about)

    @property
    def is_word(self) -> Bools:
        """The cells that are neither numbers nor gaps."""
        return np.isnan(self.numbers) & ~self.missing

    @cached_property
    def is_plain(self) -> bool:
        """Whether every cell is a finite number, so that a table of thousands of such columns needs no other check."""
        finite = int(np.count_nonzero(np.isfinite(self.numbers)))
        return self.text is None and not self.is_factor and 0 < finite == len(self.numbers)

    @property
    def has_numbers(self) -> bool:
        """Whether any cell is a number."""
        return self.is_plain or not np.isnan(self.numbers).all()

    @property
    def as_typed(self) -> NDArray[Any]:
        """Its text, or its numbers if it has no text."""
        return self.numbers if self.text is None else self.text

    @property
    def mixed(self) -> Values:
        """Each cell as a number or as a word, with the empty word for a gap."""
        return np.where(np.isnan(self.numbers), np.where(self.missing, "", self.texts), self.numbers.astype(object))

    @property
    def texts(self) -> Texts:
        """Every cell as text."""
        return as_text(self.numbers).astype(object) if self.text is None else self.text

    @cached_property
    def level_labels(self) -> Texts:
        """Each cell's level. 2, 2.0 and 02 are all 2, but codes that stand side by side as 02 and 2 stay apart."""
        return self._relabelled(lambda text, number: not np.isnan(number) and text not in self.spelt_apart)

    @cached_property
    def spelt_apart(self) -> set[str]:
        """The texts that only their spelling tells from another, such as 1.1 and 1.10."""
        if self.text is None:
            return set()
        spellings = pd.Series(self.numbers, self.text if self.is_factor else self.keys).dropna()
        spellings = spellings[~spellings.index.duplicated()]
        return set(spellings.index[spellings.duplicated(keep=False)])

    @cached_property
    def _words(self) -> set[str]:
        """Among decimal commas, 1.10 is one."""
        return set() if self.text is None or self.decimal == "." else set(self.text[self.is_word])

    @property
    def keys(self) -> Texts:
        """Ids stay as they were typed, so 007 is not 7. But programs write whole numbers as 7.0 and 1e+05."""
        return self._relabelled(lambda text, number: number.is_integer() and bool(re.search(r"[.,]|e\+", text)))

    def shown(self, row: int) -> str:
        """One cell, for a message."""
        return number_label(float(self.numbers[row])) if self.text is None else self.text[row]

    def take(self, rows: Ints) -> Self:
        """These rows. One that is `ABSENT` is a gap."""
        text, place = None if self.text is None else self.text[rows], self.place
        taken = replace(self, numbers=self.numbers[rows], missing=self.missing[rows], text=text)
        return replace(taken, place=lambda row: place(rows[row])).without(rows == ABSENT)

    def without(self, rows: Bools) -> Self:
        """With gaps in these rows."""
        text = None if self.text is None else np.where(rows, "", self.text)
        return replace(self, numbers=np.where(rows, np.nan, self.numbers), missing=self.missing | rows, text=text)

    def refuse_gaps(self, rows: Ints, remedy: str = "Fill it in.") -> None:
        """Refuse the first of these rows that is missing."""
        if (lacking := rows[self.missing[rows]]).size:
            raise InputError(f"{self.name} is missing on {self.place(lacking[0])}. {remedy}")

    def level(self, typed: str) -> str:
        """The level that a user means, who may type its code where the file gave it a label."""
        if tidy(typed) in self.spelt_apart or tidy(typed) in self._words:
            return tidy(typed)
        code = _code(typed)
        if disputed := self.disputed_codes.get(code):
            raise InputError(
                f"the files label the code {code_text(code)} of {self.name} as {listing(disputed)}. "
                "Name the labels instead."
            )
        level = code_text(code)
        return level if level in self.value_labels.values() else self.value_labels.get(code, level)

    def levels(self, typed: str) -> list[str]:
        """The one `level`, or all the labels of a disputed code if no other code has one of them."""
        disputed, code = self.disputed_codes, _code(typed)
        others = {label for other, labels in disputed.items() if other != code for label in labels}
        if code in disputed and others.union(self.value_labels.values()).isdisjoint(disputed[code]):
            return disputed[code]
        return [self.level(typed)]

    def non_detects(self) -> tuple[Bools, Floats]:
        """The cells such as <0.05 and <LOD, and the limit that each states. It is NaN in all other cells."""
        limits, is_under = np.full(len(self.numbers), np.nan), np.zeros(len(self.numbers), dtype=bool)
        if self.text is not None:
            rows = np.flatnonzero(self.is_word)
            codes, distinct = pd.factorize(self.text[rows])
            stated = np.array(list(map(self._limit, distinct)), dtype=float)
            is_word = np.array([bool(UNDER_A_LIMIT.fullmatch(text)) for text in distinct], dtype=bool)
            limits[rows], is_under[rows] = stated[codes], (is_word | (stated > 0))[codes]
        return is_under, limits

    def _limit(self, text: str) -> float:
        """A text cell keeps the mark that it was typed with, whatever that of the file's numbers."""
        if not (found := _NON_DETECT.fullmatch(text)):
            return np.nan
        limit = found["limit"]
        return (
            parse_number(limit, self.decimal) if _THOUSANDS.fullmatch(limit) else parse_number(limit.replace(",", "."))
        )

    def _relabelled(self, as_number: Callable[[str, float], bool]) -> Texts:
        if self.text is None:
            return self.texts
        codes, distinct = pd.factorize(self.text)
        numbers = np.empty(len(distinct))
        numbers[codes] = self.numbers
        labels = [
            number_label(number) if as_number(text, number) else text
            for text, number in zip(distinct.tolist(), numbers.tolist(), strict=True)
        ]
        return np.where(self.missing, "", np.array(labels, dtype=object)[codes])


def code_text(code: Code) -> str:
    """A code as a level or a message shows it."""
    return code if isinstance(code, str) else number_label(code)


def _code(typed: str) -> Code:
    return tidy(typed) if np.isnan(number := parse_number(tidy(typed))) else number


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. A name may repeat, as long as no analysis uses it."""

    source: str
    names: Sequence[str]
    columns: Sequence[Callable[[], Cells]]
    positions: Ints
    """Where its rows stand, counted from 0, in the table as it was written."""
    place: Callable[[int], str]
    """Where a row stands, for messages: `row 7 of cohort.csv`."""
    notes: tuple[str, ...] = ()
    """Warnings from reading and assembling it."""
    sha256: str = ""
    sheet: str | None = None
    """Its name in a file that holds several tables."""
    row_labels: Cells | None = None
    """A first column that has no name, such as R's row names."""
    derived_from: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each derived column, the columns as read that it depends on."""
    excluded: Bools | None = None
    """The rows that `where` leaves out. They stay in the table, since a survey design counts them."""
    flow: tuple[FlowStep, ...] = ()
    """The steps of `where`."""
    filtered_by: frozenset[str] = frozenset()
    """The columns that `where` reads."""
    doubtful_rows: Mapping[int, str] = field(default_factory=dict)
    """By position, the rows that may be no participants, each with the refusal to make if it is used."""
    row_numbers: Sequence[Any] = ()
    """What its file calls each row. Only a table as it was read has them."""
    is_nonmem: bool = False

    @classmethod
    def of(
        cls,
        source: str,
        names: Sequence[str],
        stored: Sequence[Stored],
        row_names: Sequence[Any],
        row_labels: Stored | None = None,
        about: Callable[[str], Mapping[str, Any]] = lambda name: {},
    ) -> Self:
        """From a reader's columns. `row_names` are what the user calls the rows, and `about` gives `Cells` fields."""

        def place(row: int) -> str:
            return f"row {row_names[row]} of {source}"

        def column(position: int) -> Cells:
            return Cells.of(names[position], stored[position], place, **about(names[position]))

        columns = [partial(column, position) for position in range(len(names))]
        labels = None if row_labels is None else Cells.of("", row_labels, place, **about(""))
        return cls(source, names, columns, np.arange(len(row_names)), place, row_labels=labels, row_numbers=row_names)

    def __len__(self) -> int:
        return len(self.positions)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    @property
    def eligible(self) -> Bools:
        """The rows that `where` keeps."""
        return np.ones(len(self), dtype=bool) if self.excluded is None else ~self.excluded

    def name_of(self, stated: str) -> str:
        """A column's name as the table spells it. Refuses one that it lacks."""
        return stated if stated in self else find_name(stated, self.names, self.source)

    def cells(self, name: str) -> Cells:
        """The column of this name."""
        first, *others = self._places[name := self.name_of(name)]
        if others:
            raise InputError(f"{self.source} has more than one column named {name!r}. Rename all but one.")
        return self.columns[first]()

    def usable_cells(self, name: str) -> Cells:
        """As `cells`, for an analysis: a column that could be read in two ways is refused."""
        if (cells := self.cells(name)).refusal:
            raise InputError(cells.refusal)
        return cells

    def sources_of(self, names: Iterable[str]) -> list[str]:
        """These columns, with each derived one replaced by those of the file that it is made from."""
        return list(dict.fromkeys(own for name in names for own in sorted(self.derived_from.get(name, [name]))))

    def refuse_doubtful_rows(self) -> None:
        """Refuse the first of `doubtful_rows` that `where` keeps."""
        doubtful = np.array(sorted(self.doubtful_rows), dtype=int)
        for position in doubtful[np.isin(doubtful, self.positions[self.eligible])]:
            raise InputError(self.doubtful_rows[position], "path")

    def values(self, name: str) -> Values:
        """A column as plugins get it: numbers, unless a cell is a word or a key such as 007."""
        cells = self.usable_cells(name)
        if cells.text is None:
            return cells.numbers
        codes, distinct = pd.factorize(cells.text)
        is_key = np.array([bool(_KEY.fullmatch(cell)) for cell in distinct], dtype=bool)
        keeps_text = cells.is_word | (is_key[codes] & ~cells.missing) | (cells.is_factor and bool(cells.spelt_apart))
        return np.where(keeps_text, cells.text, cells.level_labels).astype(str) if keeps_text.any() else cells.numbers

    def with_columns(self, columns: Mapping[str, Callable[[], Cells]]) -> Self:
        """With these columns added, or in place of those of the same name."""
        added = [name for name in columns if name not in self]
        kept = map(columns.get, self.names, self.columns)
        return replace(self, names=[*self.names, *added], columns=[*kept, *(columns[name] for name in added)])

    def with_notes(self, *notes: str) -> Self:
        """With more warnings."""
        return replace(self, notes=(*self.notes, *notes))

    def take(self, rows: Ints) -> Self:
        """These rows, of a table that `where` has not filtered yet."""
        columns = [partial(rows_of, column, rows) for column in self.columns]
        return replace(self, columns=columns, positions=self.positions[rows], place=lambda row: self.place(rows[row]))

    @cached_property
    def _places(self) -> dict[object, list[int]]:
        places: dict[object, list[int]] = {}
        for position, name in enumerate(self.names):
            places.setdefault(name, []).append(position)
        return places


def rows_of(column: Callable[[], Cells], rows: Ints) -> Cells:
    """Work out a column, and take these rows of it."""
    return column().take(rows)
