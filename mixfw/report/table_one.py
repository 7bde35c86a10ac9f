"""Table 1 as it is printed, from the numbers that a run stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mixfw.engine.description import UNDER_LIMIT, Characteristic


@dataclass(frozen=True)
class TableOne:
    """The rows analysed, in the columns' own units."""

    characteristics: list[Characteristic]
    sizes: Mapping[str, float]
    """Each group's rows or subjects."""
    counts_subjects: bool
    values: pd.DataFrame
    """Unrounded: a row for each group, column and level, and again with weights if there are any."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From its entry in the root's attribute `samples`."""
        records = [{key: np.nan if own is None else own for key, own in one.items()} for one in stored["records"]]
        characteristics = [Characteristic(**each) for each in stored["characteristics"]]
        return cls(characteristics, stored["sizes"], stored["counts_subjects"], pd.DataFrame(records))

    @property
    def weightings(self) -> list[bool]:
        """False for the unweighted columns, and True for any weighted ones."""
        return list(self.values["weighted"].unique().tolist())

    def printed(self, weightings: Sequence[bool]) -> pd.DataFrame:
        """Its index holds what each row is: `role`, `column` or `level`."""
        found = self.values.set_index(["column", "level", "group", "weighted"]).to_dict("index")
        heads = [(group, weighted) for weighted in weightings for group in self.sizes]
        rows: list[tuple[str, list[str]]] = []
        for role in dict.fromkeys(each.role for each in self.characteristics):
            rows.append(("role", [role]))
            for each in (each for each in self.characteristics if each.role == role):
                label = each.label + " (all rows)" * each.varies_within_subjects
                if each.levels is None:
                    cells = _measures([found[each.name, "", *head] for head in heads], each.by_median)
                    rows.append(("column", [f"{label}, {_MEASURES[each.by_median]}", *cells]))
                else:
                    rows.append(("column", [f"{label}, n (%)"]))
                for level in [*map(str, each.levels or ()), *[UNDER_LIMIT] * each.has_limit]:
                    counts = (_count(found[each.name, level, *head]) for head in heads)
                    rows.append(("level", [f"{level}, n (%)" if level == UNDER_LIMIT else level, *counts]))
        titles = [f"{group}{', weighted' * weighted} (n = {self.sizes[group]:,.0f})" for group, weighted in heads]
        padded = [cells + [""] * (1 + len(heads) - len(cells)) for _, cells in rows]
        return pd.DataFrame(padded, [kind for kind, _ in rows], ["Characteristic", *titles])


_MEASURES = {True: "median (Q1 to Q3)", False: "mean (SD)"}


def _measures(groups: Sequence[Mapping[Any, float]], by_median: bool) -> list[str]:
    """With the same decimals in every group: those that the first one's spread warrants."""
    first = groups[0]
    spread = first["q3"] - first["q1"] if by_median and first["q3"] != first["q1"] else first["sd"]
    style = f"z,.{max(0, 1 - int(np.floor(np.log10(spread / 4))))}f" if 1e-5 < spread < 1e9 else "z.3g"
    keys, wording = (("median", "q1", "q3"), "{} ({} to {})") if by_median else (("mean", "sd"), "{} ({})")
    texts = (wording.format(*(f"{group[key]:{style}}" for key in keys)) for group in groups)
    # A spreadsheet would take a leading hyphen for a formula.
    return [text.replace("-", "\N{MINUS SIGN}").replace("nan", "n/a") for text in texts]


def _count(found: Mapping[Any, float]) -> str:
    return f"{found['n']:,.0f} ({found['percent']:.1f})".replace("nan", "n/a")
