"""The cells of a table of features by methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.report.digits import three_digits
from mixfw.report.labels import Labels

MOST_FEATURES = 200
SMALL_SCORES = 0.1
"""Two decimals would hide the order of scores that are all below this, as are the weights of many features."""
RULES_EVIDENCE = {"selection_p": ("p {:.2g}", "p ≤ {:.2g}"), "selection_share": ("in {:.0%}", "in {:.0%}")}
"""For a feature that is not selected, and for one that is: its test may have stopped once it was settled."""
RULES_MARKS = {"selection_p": "p", "selection_share": "%"}


@dataclass(frozen=True)
class Cell:
    score: str
    sign: int = 0
    selected: bool = False
    note: str = ""
    """What a rule that refits found."""


@dataclass(frozen=True)
class FeatureRow:
    feature: str
    label: str
    cells: list[Cell]
    votes: int
    truth: Cell | None = None
    """The true effect, `selected` where the feature acts."""


def feature_rows(
    comparison: xr.Dataset, results: Sequence[xr.Dataset], truth: xr.Dataset | None, labels: Labels
) -> list[FeatureRow]:
    """The features with the most votes first, then those known to act, then by mean rank; `MOST_FEATURES` at most."""
    names, votes = comparison["feature"].values, comparison["votes"].values
    mean_rank = np.nan_to_num(comparison["rank"].values, nan=len(names)).mean(axis=0)
    acts = truth["truth"].values if truth else np.zeros(len(names), dtype=bool)
    effects = truth["effect"].values if truth else None
    shown = np.lexsort((mean_rank, ~acts, -votes))[:MOST_FEATURES]
    return [
        FeatureRow(
            str(names[at]),
            labels(str(names[at])),
            own,
            int(votes[at]),
            None if effects is None else _true_cell(effects[at], acts[at]),
        )
        for at, *own in zip(shown, *(cells(result, shown) for result in results), strict=True)
    ]


def cells(result: xr.Dataset, positions: Ints) -> list[Cell]:
    """A position of -1 is a feature that the result lacks."""
    score, sign, selected = (result.variables[name].values for name in ("score", "sign", "selected"))
    style = ".2g" if 0 < np.nanmax(score, initial=0) < SMALL_SCORES else ".2f"
    evidence = {wording: result.variables[name].values for name, wording in RULES_EVIDENCE.items() if name in result}

    def cell(at: int) -> Cell:
        is_selected = bool(selected[at])
        found = {wordings[is_selected]: values[at] for wordings, values in evidence.items()}
        note = " ".join(wording.format(value) for wording, value in found.items() if not np.isnan(value))
        return Cell(f"{score[at]:{style}}", int(sign[at]), is_selected, note)

    return [Cell("") if at < 0 or np.isnan(score[at]) else cell(at) for at in positions]


def rule_notes(result: xr.Dataset) -> list[str]:
    """What the notes in its cells mean."""
    return [f"{mark}: {result[name].attrs['long_name']}." for name, mark in RULES_MARKS.items() if name in result]


def _true_cell(effect: Floats, acts: bool) -> Cell:
    """A text feature has no effect to show, and a multinomial outcome has several."""
    if not acts or effect.ndim or np.isnan(effect):
        return Cell("acts" if acts else "", 0, bool(acts))
    return Cell(three_digits(abs(float(effect))), int(np.sign(effect)), True)
