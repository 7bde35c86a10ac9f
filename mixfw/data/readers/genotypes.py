"""What the formats of genotypes share: the markers' names, the codings of calls, and the filters."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.files import opened
from mixfw.base.wording import listing
from mixfw.plugin.blocks import MISSING_CALL, Block, Markers
from mixfw.plugin.options import FeatureFile

UNNAMED = "."
PLINK, VCF, HAPMAP = (".bed",), (".vcf", ".bcf"), (".hmp", ".hmp.txt", ".hmp.csv", ".hapmap")
ROUNDING = 1e-9


class Marker(NamedTuple):
    """One marker, with each row's count of the allele `counted`."""

    name: str
    chromosome: str
    position: int
    counted: str
    other: str
    calls: NDArray[np.int8]


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    """Whether the file's name ends so, before any mark of compression."""
    return path.name.lower().removesuffix(".gz").removesuffix(".bgz").endswith(suffixes)


def holds_only_genotypes(path: Path) -> bool:
    """Whether the file is named as one of PLINK, VCF or HapMap."""
    return has_suffix(path, (*PLINK, *VCF, *HAPMAP))


def digest(path: Path) -> str:
    """The file's SHA-256, found without holding it in memory."""
    with opened(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def gathered(markers: Iterable[Marker], source: str) -> tuple[Block, tuple[str, ...]]:
    """The markers as one block, with any note on their names."""
    calls, described = bytearray(), []
    for marker in markers:
        calls += marker.calls.tobytes()
        described.append(marker[:-1])
    if not described:
        raise InputError(f"{source} lists no marker below its header. Write it again.")
    given, *columns = zip(*described, strict=True)
    mapped = Markers(*map(np.array, columns))
    names, notes = labelled(list(given), mapped, source)
    values = np.frombuffer(calls, dtype=np.int8).reshape(len(names), len(calls) // len(names))
    return Block(names, values, markers=mapped), notes


def from_centred_calls(block: Block) -> Block:
    """As calls of 0, 1 and 2 if the values are -1, 0, 1 and gaps, as rrBLUP codes them. Else the block itself."""
    values = block.values
    if block.holds_calls or not all(np.isin(row[~np.isnan(row)], (-1, 0, 1)).all() for row in values):
        return block
    if not ((values == -1).any() and (values == 1).any()):
        return block
    return replace(block, values=np.nan_to_num(values + 1, nan=MISSING_CALL).astype(np.int8))


def filtered(block: Block, file: FeatureFile) -> tuple[Block, tuple[str, ...]]:
    """The markers that meet the file's `min_call_rate` and then its `min_maf`, with a note that counts the others."""
    min_maf, min_call_rate = file.min_maf or 0, file.min_call_rate or 0
    if not (min_maf or min_call_rate):
        return block, ()
    source, called, total = file.path.name, np.empty(len(block)), np.empty(len(block))
    for chunk in block.chunks():
        values = block.values[chunk]
        is_called = values != MISSING_CALL if block.holds_calls else ~np.isnan(values)
        if (is_called & ((values < 0) | (values > 2))).any():
            raise InputError(f"`min_maf` and `min_call_rate` are for genotypes, which {source} lacks. Remove them.")
        called[chunk], total[chunk] = is_called.sum(axis=1), values.sum(axis=1, where=is_called)
    frequency = total / np.maximum(2 * called, 1)
    is_gappy = called / block.values.shape[1] < min_call_rate - ROUNDING
    is_rare = ~is_gappy & (np.minimum(frequency, 1 - frequency) < min_maf - ROUNDING)
    kept = np.flatnonzero(~is_gappy & ~is_rare)
    reasons = [f"{is_gappy.sum():,} with a call rate under {min_call_rate:g}"] if min_call_rate else []
    reasons += [f"{is_rare.sum():,} with a minor allele frequency under {min_maf:g}"] if min_maf else []
    note = f"{source}: {len(kept):,} of {len(block):,} markers pass the filters, which drop {' and '.join(reasons)}."
    if not kept.size:
        raise InputError(f"{note} Lower `min_maf` or `min_call_rate`.")
    return (block, ()) if len(kept) == len(block) else (block.pick(kept), (note,))


def labelled(given: list[str], markers: Markers, source: str) -> tuple[list[str], tuple[str, ...]]:
    """A name of its own for each marker, and a note if any had none."""
    names = _unique_names(given.copy(), markers)
    renamed = [new for new, old in zip(names, given, strict=True) if new != old]
    note = f"{source}: markers with no name of their own are labelled by position: {listing(renamed, 3)}."
    return names, (note,) if renamed else ()


def _unique_names(names: list[str], markers: Markers) -> list[str]:
    """`rs7@1:1500` for a name that repeats and `1:1500` for none; then with the alleles; then with the line."""
    for marker in _repeated(names, UNNAMED):
        name = "" if names[marker] == UNNAMED else f"{names[marker]}@"
        names[marker] = f"{name}{markers.chromosome[marker]}:{markers.position[marker]}"
    for marker in _repeated(names):
        names[marker] += ":" + ":".join(sorted((markers.counted[marker], markers.other[marker])))
    for marker in _repeated(names):
        names[marker] += f"#{marker + 1}"
    return names


def _repeated(names: list[str], *also: str) -> list[int]:
    counts = Counter(names)
    return [index for index, name in enumerate(names) if counts[name] > 1 or name in also]
