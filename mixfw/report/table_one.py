"""Table 1 and the table of the features as they are printed, from the numbers that a run stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mixfw.data.provenance import Analysis
from mixfw.engine.description import ALL, PERCENTILES, UNDER_LIMIT, Characteristic
from mixfw.plugin.results import MINUS
from mixfw.report.printed import Line, PrintedTable, p_text
from mixfw.report.scores import cell_text, three_digits

SIMPLE_TESTS = (
    "P-values are from the chi-square test (an exact test where an expected count is under 5), Welch's analysis of "
    "variance for means, and the Kruskal-Wallis test for medians."
)
DESIGN_TESTS = "P-values are from score tests of equal shares, means or mean ranks that take account of the design."


@dataclass(frozen=True)
class TableOne:
    """The rows analysed, in the columns' own units."""

    characteristics: list[Characteristic]
    sizes: Mapping[str, float]
    """Each group's rows or subjects."""
    counts_subjects: bool
    values: pd.DataFrame
    """Unrounded: a row for each group, column and level, and again with weights if there are any."""
    person_time: Mapping[str, float]
    """For a survival outcome, each group's time at risk."""
    p_values: Mapping[str, float]
    """By column, where the spec asks for them."""
    tests_use_design: bool

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From its entry in the root's attribute `samples`."""
        records = [{key: np.nan if own is None else own for key, own in one.items()} for one in stored["records"]]
        characteristics = [Characteristic(**each) for each in stored["characteristics"]]
        optional = stored.get("person_time", {}), stored.get("p_values", {}), stored.get("tests_use_design", False)
        return cls(characteristics, stored["sizes"], stored["counts_subjects"], pd.DataFrame(records), *optional)

    @property
    def weightings(self) -> list[bool]:
        """False for the unweighted columns, and True for any weighted ones."""
        return list(self.values["weighted"].unique().tolist())

    def printed(self, weightings: Sequence[bool]) -> pd.DataFrame:
        """For a CSV file: with the unweighted columns, the weighted ones, or both."""
        heads = [(group, weighted) for weighted in weightings for group in self.sizes]
        titles = [
            f"{group}{', weighted' if weighted else ''} (n = {self.sizes[group]:,.0f})" for group, weighted in heads
        ]
        headings = ["Characteristic", *titles, *(["p"] if self.p_values else [])]
        table = PrintedTable("", headings, list(self._lines(heads)))
        return pd.DataFrame([cells for _, cells in table.full_lines], columns=list(table.headings))

    def for_paper(self, title: str, analysis: Analysis, by: str) -> PrintedTable:
        """Weighted, if there are weights. `by` is the label of the column that makes any groups."""
        heads = [(group, self.weightings[-1]) for group in self.sizes]
        levels = {group: group.removeprefix(f"{by} = ").removeprefix(f"{by} is ") for group in self.sizes}
        titles = [f"{levels[group]} (n = {size:,.0f})" for group, size in self.sizes.items()]
        spans = [
            "",
            *(by if level != group else "" for group, level in levels.items()),
            *([""] if self.p_values else []),
        ]
        notes = [*self._notes(analysis), "Q1 and Q3, first and third quartiles; SD, standard deviation."]
        if self.person_time:
            notes.append(f"Person-time is unweighted, in the unit of {analysis.shown(analysis.outcome)}.")
        if self.p_values:
            notes.append(DESIGN_TESTS if self.tests_use_design else SIMPLE_TESTS)
            notes.append("Each is the median over the imputations." if analysis.imputations else "")
        headings = ["Characteristic", *titles, *(["p"] if self.p_values else [])]
        return PrintedTable(title, headings, list(self._lines(heads)), notes, spans)

    def distributions(self, title: str, analysis: Analysis) -> PrintedTable | None:
        """The numeric features' detection rates and percentiles. None if there are no such features."""
        found, weighted = self._found(), self.weightings[-1]
        features = [own for own in self.characteristics if own.role == "Features" and own.by_median and not own.levels]
        rows = []
        for each in features:
            own, limits = found[each.name, "", ALL, weighted], analysis.limits.get(each.name, ())
            under = found[each.name, UNDER_LIMIT, ALL, weighted]["percent"] if each.has_limit else 0
            rows.append(
                {
                    "Feature": each.label,
                    "LOD": " to ".join(dict.fromkeys(map(cell_text, limits))),
                    "Detected, %": f"{100 * analysis.detection_rates[each.name]:.1f}" if each.has_limit else "",
                    "Mean": _significant(own["mean"]),
                    "Geometric mean": _significant(own.get("geometric_mean", np.nan)),
                    **{f"{at}th": "<LOD" if at <= under else _significant(own[key]) for key, at in PERCENTILES.items()},
                }
            )
        if not rows:
            return None
        headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
        lines = [Line("plain", [row[heading] for heading in headings]) for row in rows]
        spans = [""] * (len(headings) - len(PERCENTILES)) + ["Percentile"] * len(PERCENTILES)
        about_limits = "LOD, limit of detection. Detection rates are unweighted shares of the values measured."
        notes = [f"n = {self.sizes[ALL]:,.0f}.", *self._notes(analysis), about_limits * ("Detected, %" in headings)]
        return PrintedTable(title, headings, lines, notes, spans)

    def _found(self) -> Mapping[Any, Mapping[Any, float]]:
        return self.values.set_index(["column", "level", "group", "weighted"]).to_dict("index")

    def _lines(self, heads: Sequence[tuple[str, bool]]) -> Iterator[Line]:
        found = self._found()
        for role in dict.fromkeys(each.role for each in self.characteristics):
            yield Line("heading", [role])
            if role == "Outcome" and self.person_time:
                yield Line("plain", ["Person-time", *(_significant(self.person_time[group]) for group, _ in heads)])
            for each in (each for each in self.characteristics if each.role == role):
                label = each.label + (" (all rows)" if each.varies_within_subjects else "")
                p = [p_text(self.p_values[each.name])] if each.name in self.p_values else []
                if each.levels is None:
                    cells = _measures([found[each.name, "", *head] for head in heads], each.by_median)
                    yield Line("plain", [f"{label}, {_MEASURES[each.by_median]}", *cells, *p])
                else:
                    yield Line("plain", [f"{label}, n (%)", *[""] * len(heads), *p])
                for level in [*map(str, each.levels or ()), *([UNDER_LIMIT] if each.has_limit else [])]:
                    counts = (_count(found[each.name, level, *head]) for head in heads)
                    yield Line("indented", [f"{level}, n (%)" if level == UNDER_LIMIT else level, *counts])

    def _notes(self, analysis: Analysis) -> Iterator[str]:
        yield "Values are in each column's own units, before any transform."
        if self.counts_subjects:
            yield 'Each cluster has one outcome, and so counts once, except in columns marked "all rows".'
        if analysis.non_detects:
            yield "Values under the limit of detection have a fixed substitute here."
        if any(analysis.imputed.get(name) for name in analysis.non_detects):
            yield "Their share is of the values that were measured."
        if self.weightings[-1]:
            yield "Counts are unweighted, and all other numbers use the sampling weights."
        if analysis.imputations:
            yield f"Each number is the mean over the {analysis.imputations} imputations."
        if (shown := sum(each.role == "Features" for each in self.characteristics)) < len(analysis.features):
            yield f"Of {len(analysis.features):,} features, the {shown} strongest are shown."


_MEASURES = {True: "median (Q1 to Q3)", False: "mean (SD)"}


def _measures(groups: Sequence[Mapping[Any, float]], by_median: bool) -> list[str]:
    """With the decimals that the first group's spread warrants.

    In a skewed column those could round a small value away, so each number that they would leave with fewer than two
    digits gets three of its own. A mean beside its SD may be 0, as a centred column's is.
    """
    first = groups[0]
    spread = first["q3"] - first["q1"] if by_median and first["q3"] != first["q1"] else first["sd"]
    decimals = max(0, 1 - int(np.floor(np.log10(spread / 4)))) if 1e-5 < spread < 1e9 else None

    def text(number: float, may_vanish: bool) -> str:
        if decimals is None or (1e-9 * spread < abs(number) < 10.0 ** (1 - decimals) and not may_vanish):
            return f"{number:z.3g}"
        return f"{number:z,.{decimals}f}"

    keys, wording = (("median", "q1", "q3"), "{} ({} to {})") if by_median else (("mean", "sd"), "{} ({})")
    is_signed = first["p5"] < 0 and not by_median
    texts = (wording.format(*(text(group[key], is_signed and key == "mean") for key in keys)) for group in groups)
    return [own.replace("-", MINUS).replace("nan", "n/a") for own in texts]


def _significant(number: float) -> str:
    """Three digits, or all those before the point."""
    text = cell_text(float(number)) if np.isnan(number) or abs(number) >= 100 or not number else three_digits(number)
    return text.replace("-", MINUS)


def _count(found: Mapping[Any, float]) -> str:
    return f"{found['n']:,.0f} ({found['percent']:.1f})".replace("nan", "n/a")
