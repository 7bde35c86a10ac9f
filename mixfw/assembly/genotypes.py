"""Matrices that seem to hold genotypes, but are not coded as calls."""

from collections import Counter

import numpy as np

from mixfw.blocks import Block
from mixfw.errors import InputError
from mixfw.wording import listing

CUSTOMARY_GAPS = (-1, -9, -99, -999, 5, 9, 99, 999)
MOST_MISSING_SHARE = 0.15
"""A positive number that fills more of the cells is taken for a dose or a score."""
CALLS_AND_A_CODE = 4


def check_coding(block: Block, source: str) -> list[str]:
    """Refuses calls with a code such as -9 for a gap, which would be fitted as amounts. Returns any warning."""
    counts = _few_values(block)
    calls = counts.keys() & ({0, 1, 2} if 2 in counts else {-1, 0, 1})
    if len(calls) > 1 and len(others := counts.keys() - calls) == 1:
        code = others.pop()
        if code in CUSTOMARY_GAPS and (code < 0 or counts[code] <= MOST_MISSING_SHARE * counts.total()):
            raise InputError(
                f"{source} holds only {listing(f'{call:g}' for call in sorted(calls))} and {code:g}, "
                "as genotypes do whose missing calls have a code. "
                f'Declare it under `data`, as in missing: {{"{block.names[0]}:{block.names[-1]}": [{code:g}]}}. '
                "If they are amounts, make them columns of the table."
            )
    if counts.keys() == {-1, 0, 1} and counts.total() < block.values.size:
        return [
            f"{source} holds only -1, 0 and 1, so each gap drops its row. "
            "If these are genotypes, code them 0, 1 and 2: a missing call then gets its marker's mean."
        ]
    return []


def _few_values(block: Block) -> Counter[float]:
    """How often each stands. Empty for calls, and for more values than genotypes could have."""
    found: Counter[float] = Counter()
    for values in () if block.holds_calls else block.values:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        found.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        if len(found) > CALLS_AND_A_CODE:
            return Counter()
    return found
