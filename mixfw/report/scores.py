"""Numbers as the report shows them, and the cells of its table of features by methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from mixfw.engine.compare import strongest_features
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.discoveries import sets_in
from mixfw.plugin.labels import Labels

MOST_FEATURES = 200
SIGNS = {1: "+", -1: "-", 0: " "}
SMALL_SCORES = 0.1
"""Two decimals would hide the order of scores that are all below this, as are the weights of many features."""


def cell_text(value: Any) -> str:
    """Any value as a table shows it: a number to three digits, a flag as yes or no, and a gap as nothing."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:z.3g}"
    return "" if value is None else str(value)


def three_digits(number: float) -> str:
    """With its trailing zeros, such as `0.500`."""
    return f"{number:z#.3g}".removesuffix(".")


@dataclass(frozen=True)
class Cell:
    """One method's evidence for one feature."""

    score: str
    sign: int = 0
    selected: bool = False
    note: str = ""
    """What the rule found beside the score."""
    in_set: bool = False
    """Whether the feature belongs to a discovery of several. The note then names the set."""


@dataclass(frozen=True)
class FeatureRow:
    """One feature's cells, and the number of them that are selected."""

    feature: str
    label: str
    cells: list[Cell]
    votes: int
    truth: Cell | None = None
    """The true effect, `selected` where the feature acts."""
    position: str = ""
    """Where the feature lies, such as `3:1570814` for a marker."""


def feature_rows(
    comparison: xr.Dataset, results: Sequence[xr.Dataset], truth: xr.Dataset | None, labels: Labels
) -> list[FeatureRow]:
    """A row for each of the strongest features, with a cell for each of the results."""
    names, votes = comparison["feature"].values, comparison["votes"].values
    acts, effects = (truth["truth"].values, truth["effect"].values) if truth else (np.empty(0), None)
    shown = strongest_features(comparison, truth)[:MOST_FEATURES]
    locating = next(filter(None, map(_locating, results)), [])
    return [
        FeatureRow(
            str(names[at]),
            labels(str(names[at])),
            own,
            int(votes[at]),
            None if effects is None else _true_cell(effects[at], acts[at]),
            ":".join(str(own.values[at]) for own in locating),
        )
        for at, *own in zip(shown, *(cells(result, shown) for result in results), strict=True)
    ]


def cells(result: xr.Dataset, positions: Ints) -> list[Cell]:
    """A position of -1 is a feature that the result lacks."""
    score, sign, selected = (result.variables[name].values for name in ("score", "sign", "selected"))
    style = ".2g" if 0 < np.nanmax(score, initial=0) < SMALL_SCORES else ".2f"
    evidence = _noted(result)
    set_of = {at: number for number, members in enumerate(sets_in(result), start=1) for at in members}

    def note(found: xr.Variable, at: int) -> str:
        opening = found.attrs.get("note_if_selected", found.attrs["note"]) if selected[at] else found.attrs["note"]
        return f"{opening} {found.values[at]:{found.attrs.get('note_format', '.2g')}}"

    def cell(at: int) -> Cell:
        if at in set_of:
            return Cell(f"{score[at]:{style}}", int(sign[at]), note=f"set {set_of[at]}", in_set=True)
        notes = " ".join(note(found, at) for found in evidence if not np.isnan(found.values[at]))
        return Cell(f"{score[at]:{style}}", int(sign[at]), bool(selected[at]), notes)

    return [Cell("") if at < 0 or np.isnan(score[at]) else cell(at) for at in positions]


def rule_notes(result: xr.Dataset) -> list[str]:
    """What the notes in its cells mean."""
    return [f"{own.attrs.get('label', own.attrs['note'])}: {own.attrs['long_name']}." for own in _noted(result)]


def _noted(result: xr.Dataset) -> list[xr.Variable]:
    """What the rule found for each feature, and asks to have shown under the scores."""
    return [own for own in result.variables.values() if own.attrs.get("role") == "selection" and "note" in own.attrs]


def _locating(result: xr.Dataset) -> list[xr.Variable]:
    """The variables that together say where each feature lies."""
    return [own for own in result.variables.values() if "locates" in own.attrs and own.dims == ("feature",)]


def _true_cell(effect: Floats, acts: bool) -> Cell:
    """A text feature has no effect to show, and a multinomial outcome has several."""
    if not acts or effect.ndim or np.isnan(effect):
        return Cell("acts" if acts else "", 0, bool(acts))
    return Cell(three_digits(abs(float(effect))), int(np.sign(effect)), True)
