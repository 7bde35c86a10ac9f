"""Finds one table's rows in another by their ids, and says which have no partner."""

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.wording import counted, listing
from mixfw.data.table import ABSENT, Texts
from mixfw.numerics.arrays import Ints

MOST_IDS_NAMED = 5


def match_ids(ids: Texts, owner: str, others: Texts, other: str, hint: str = "") -> tuple[Ints, tuple[str, ...]]:
    """For each of `ids`, its row among `others` or `ABSENT`; and the notes on those that do not match."""
    named = np.flatnonzero(others != "")
    if (again := others[named][pd.Index(others[named]).duplicated()]).size:
        raise InputError(f"{other} repeats the id {_some(again)}. Each may stand only once.")
    found = pd.Index(others[named]).get_indexer(pd.Index(ids))
    _refuse_padding(ids[found == ABSENT], owner, others[~pd.Index(others).isin(ids)], other)
    if (found == ABSENT).all():
        raise InputError(
            f"no id of {owner} ({_some(ids)}) is in {other} ({_some(others)}). "
            f"Rows are matched by their ids as typed, so write those alike.{hint}"
        )
    rows = np.where(found == ABSENT, ABSENT, named[found])
    unused = np.ones(len(others), dtype=bool)
    unused[rows[rows != ABSENT]] = False
    lone = ((pd.unique(ids[rows == ABSENT]), owner, other), (others[unused], other, owner))
    return rows, tuple(
        f"{counted(len(alone), 'id')} of {here} {'is' if len(alone) == 1 else 'are'} not in {there}: {_some(alone)}."
        for alone, here, there in lone
        if len(alone)
    )


def _refuse_padding(lone: Texts, owner: str, lone_others: Texts, other: str) -> None:
    """A spreadsheet drops leading zeros, which would lose just the rows with the shorter ids."""
    bare = {key.lstrip("0"): key for key in lone_others if key.isdigit()}
    for key in lone:
        if key.isdigit() and key.lstrip("0") in bare:
            raise InputError(
                f"{owner} has the id {key} where {other} has {bare[key.lstrip('0')]}. "
                "Ids are matched as typed, so give both the same leading zeros."
            )


def _some(ids: Texts) -> str:
    return listing((key or "(empty)" for key in ids), MOST_IDS_NAMED)
