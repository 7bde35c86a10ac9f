"""Genotypes in the HapMap format, as TASSEL and GAPIT write it: a row for each marker, and a column for each line."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.data.readers.genotypes import HAPMAP, UNNAMED, Marker, has_suffix
from mixfw.numerics.arrays import Ints
from mixfw.plugin.blocks import MISSING_CALL

HEADER = re.compile(r'"?rs[#.]?"?(?P<separator>[\t,; ]) *"?alleles?\b', re.IGNORECASE)
LEADING_COLUMNS = 11
CELLS_AT_A_TIME = 2**20
LETTERS = "ACGT+-ID"
"""The four bases, and two ways to write an insertion and a deletion."""
HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "0": "+-"}
"""IUPAC's codes, and TASSEL's for an indel."""
GAPS = ("", "N", "NN", "NA", "00", "?", "??", ".", "..")
DELETIONS = ("-", "--")
"""These too are gaps, unless the marker has the allele `-`."""


def is_hapmap(path: Path) -> bool:
    """Whether the file is named as a HapMap file, or opens as one."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            return has_suffix(path, HAPMAP) or bool(HEADER.match(file.read(100).decode("utf-8-sig", "replace")))
    except (OSError, ValueError, EOFError, zlib.error):  # the reader that is tried next names the cause
        return has_suffix(path, HAPMAP)


class HapMap:
    """The text of a HapMap file, in UTF-8. Its header is read at once, and its calls on request."""

    def __init__(self, text: bytes, source: str) -> None:
        self._text, self._source = text, source
        if not (header := HEADER.match(text[:100].decode(errors="replace"))):
            raise InputError(f"{source} lacks a HapMap header, which opens with rs# and alleles. Add it.")
        self._separator = r"\s+" if header["separator"] == " " else header["separator"]
        names = next(self._chunks(1))[0]
        # A separator at the end of each row makes a column without a name.
        self._named = (names != "") | (np.arange(len(names)) < LEADING_COLUMNS)
        self.ids = names[self._named][LEADING_COLUMNS:].astype(np.str_)
        if not self.ids.size:
            raise InputError(f"{source} has no line after its {LEADING_COLUMNS} leading columns. Write all of them.")

    def markers(self, rows: Ints) -> Iterator[Marker]:
        """The count of the second of each marker's alleles in these lines, and then of any further allele."""
        for number, chunk in enumerate(self._chunks(2 + CELLS_AT_A_TIME // len(self.ids))):
            for cells in chunk[1:] if number == 0 else chunk:
                yield from self._counted(cells[self._named], rows)

    def _chunks(self, size: int) -> Iterator[NDArray[np.object_]]:
        text, separator = io.BytesIO(self._text), self._separator
        try:
            with pd.read_csv(text, sep=separator, header=None, dtype=object, na_filter=False, chunksize=size) as chunks:
                yield from (chunk.to_numpy() for chunk in chunks)
        except pd.errors.ParserError as error:
            raise InputError(f"{self._source} cannot be read ({str(error).strip()}). Correct that line.") from None

    def _counted(self, cells: NDArray[np.object_], rows: Ints) -> Iterator[Marker]:
        name, listed, chromosome, position = (cell.strip() for cell in cells[:4])
        if not any(cells):
            return
        if not cells[-1]:
            raise InputError(f"the row of {name} in {self._source} ends early. Write N for a missing call.")
        codes, written = pd.factorize(cells[LEADING_COLUMNS:])
        alleles = [allele for allele in listed.upper().split("/") if len(allele) == 1 and allele in LETTERS]
        pairs = [_pair(call, alleles) for call in written]
        alleles = alleles or sorted(set("".join(pairs)).intersection(LETTERS)) or [UNNAMED]
        for call, pair in zip(written, pairs, strict=True):
            if pair and (len(pair) != 2 or not set(pair) <= set(alleles)):
                raise InputError(
                    f"{name} in {self._source} has the call {call!r}, but the alleles {listed}. Write two of those "
                    "letters or their IUPAC code, and N for a missing call. Give numeric calls as a matrix file."
                )
        for allele in alleles[1:] or [UNNAMED]:
            counts = np.array([pair.count(allele) if pair else MISSING_CALL for pair in pairs], dtype=np.int8)
            yield Marker(
                name or UNNAMED, chromosome, self._whole(position, name), allele, alleles[0], counts[codes[rows]]
            )

    def _whole(self, position: str, name: str) -> int:
        try:
            return 0 if position in GAPS else int(float(position))
        except (ValueError, OverflowError):
            raise InputError(f"{name} in {self._source} has the position {position!r}. Give a number.") from None


def _pair(call: str, alleles: list[str]) -> str:
    """A call as its two letters, or as none if it is missing."""
    call = re.sub(r"[/|:\s]", "", call.upper())
    if call in GAPS or "N" in call or (call in DELETIONS and "-" not in alleles):
        return ""
    return HETEROZYGOTES.get(call, call * 2) if len(call) == 1 else call
