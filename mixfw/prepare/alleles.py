"""New rows of a features' file in the terms of the fitted one: its columns, its coding and its counted alleles."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mixfw.blocks import MISSING_CALL, Block, Markers
from mixfw.errors import InputError
from mixfw.numerics.arrays import Bools
from mixfw.wording import listing

UNSEEN_ALLELES = ("0", ".")
"""What PLINK writes for the allele that a monomorphic marker lacks."""


def aligned(new: Block, fitted: Block, source: str) -> Block:
    order = pd.Index(new.names).get_indexer(pd.Index(fitted.names))
    if (order < 0).any():
        lacking = np.array(fitted.names)[order < 0]
        raise InputError(f"{source} lacks {lacking.size:,} of the fitted features: {listing(lacking)}. Add them.")
    new = new.pick(order)
    values = new.values
    if new.markers and fitted.markers:
        values = np.where(_swapped(new.markers, fitted, source)[:, None] & (values != MISSING_CALL), 2 - values, values)
    if new.holds_calls and fitted.holds_calls:
        return replace(fitted, values=values)
    numbers = np.where(values == MISSING_CALL, np.nan, values) if new.holds_calls else values
    allowed = np.isin(numbers, (0, 1, 2)) | np.isnan(numbers) if fitted.holds_calls else np.isfinite(numbers)
    if not allowed.all():
        feature, row = np.argwhere(~allowed)[0]
        raise InputError(
            f"{fitted.names[feature]} is {numbers[feature, row]:g} in {source}, but the fitted features are calls. "
            "Write 0, 1 or 2."
            if fitted.holds_calls
            else f"{fitted.names[feature]} has a gap in {source}. Fill it in."
        )
    return replace(fitted, values=np.nan_to_num(numbers, nan=MISSING_CALL).astype(fitted.values.dtype))


def _swapped(new: Markers, fitted: Block, source: str) -> Bools:
    assert fitted.markers
    counted, other = fitted.markers.counted, fitted.markers.other

    def agree(left: np.ndarray, right: np.ndarray) -> Bools:
        return (
            (np.char.upper(left) == np.char.upper(right))
            | np.isin(left, UNSEEN_ALLELES)
            | np.isin(right, UNSEEN_ALLELES)
        )

    same = agree(new.counted, counted) & agree(new.other, other)
    swapped = agree(new.counted, other) & agree(new.other, counted) & ~same
    if (foreign := np.flatnonzero(~same & ~swapped)).size:
        first = foreign[0]
        raise InputError(
            f"{foreign.size:,} markers have other alleles in {source} than those fitted: {fitted.names[first]} has "
            f"{new.counted[first]}/{new.other[first]} for {counted[first]}/{other[first]}. Put both sets on one strand."
        )
    return swapped
