"""A result's discoveries, and the sentence that states them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import xarray as xr

from mixfw.base.wording import series
from mixfw.numerics.arrays import Ints

Claim = Literal["acts", "associated", "kept", "selected"]
"""What it means that a feature is selected."""

WORDS: dict[Claim, tuple[str, str]] = {
    "acts": ("Found to act{scope}, given the other features", "No feature was found to act{scope}"),
    "associated": ("Associated with the outcome, each on its own", "No feature was found to go with the outcome"),
    "kept": ("Kept in the model", "No feature was kept in the model"),
    "selected": ("Selected", "No feature was selected"),
}
MOST_NAMED, MOST_SETS_NAMED = 12, 6


def sets_in(result: xr.Dataset) -> list[Ints]:
    """The features' positions in each discovery of several. Results stored before 0.3 have no `signal`, and no sets."""
    if "signal" not in result.variables:
        return []
    signal = result.variables["signal"].values * ~result.variables["selected"].values
    return [np.flatnonzero(signal == number) for number in np.unique(signal[signal > 0])]


def discoveries_text(result: xr.Dataset, label: Callable[[str], str] = str, most: int = MOST_NAMED) -> str:
    """Such as `lead, and at least one of PCB 138 and PCB 153`. Empty if there are none."""
    names, selected = result.variables["feature"].values, np.flatnonzero(result.variables["selected"].values)
    if "signal" in result.variables:
        selected = selected[np.argsort(result.variables["signal"].values[selected])]
    sets = sets_in(result)
    parts = [series((label(str(name)) for name in names[selected]), most)] if len(selected) else []
    for members in sets[:MOST_SETS_NAMED]:
        parts.append(f"at least one of {series((label(str(name)) for name in names[members]), most)}")
    if len(sets) > MOST_SETS_NAMED:
        parts.append(f"{len(sets) - MOST_SETS_NAMED} more such sets")
    if len(parts) > 2:
        return f"{'; '.join(parts[:-1])}; and {parts[-1]}"
    return ", and ".join(parts)


def discoveries_sentence(result: xr.Dataset, label: Callable[[str], str] = str) -> str:
    """What the result's rule found, in words that claim no more than the rule does."""
    if result["score"].isnull().all():
        return "It scores no feature, and so selects none."
    claim, scope = result.variables["selected"].attrs.get("claim", "selected"), result["score"].attrs.get("scope", "")
    opening, nothing = (words.format(scope=scope and f" {scope}") for words in WORDS[claim])
    return f"{opening}: {found}." if (found := discoveries_text(result, label)) else f"{nothing}."
