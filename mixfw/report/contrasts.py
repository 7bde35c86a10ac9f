"""One estimate across several analyses, which both a table and a forest plot show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from mixfw.base.wording import listing
from mixfw.plugin.tables import MIXTURE, EstimateRow, EstimateTable, value_at
from mixfw.report.estimates import Reading, ReadTable
from mixfw.report.printed import p_text
from mixfw.report.variants import Arm, SideBySide


class Quantity(NamedTuple):
    """What a row estimates, which is the same in several analyses however each words its row."""

    table: str
    variable: str
    at: tuple[tuple[str, object], ...]
    reference: str
    """The level that it is compared with, if any. A subgroup that lacks the first level has another."""


class Contrast(NamedTuple):
    """One row of one method's table, as each analysis has it."""

    model: str
    table: EstimateTable
    label: str
    readings: list[tuple[Arm, Reading]]
    tests: dict[str, float]
    """For each variant with `by`, the p-value of the test that its subgroups share the estimate."""

    def unit_of(self, reading: Reading) -> str:
        """A reading's own label in brackets, if it is not the first's, as where a variant has other quantiles."""
        label = reading.row.label
        return "" if label == self.readings[0][1].row.label else f" [{label}]"

    @property
    def heterogeneity_p(self) -> float:
        """NaN unless the analyses hold the subgroups of just one variant."""
        return next(iter(self.tests.values())) if len(self.tests) == 1 else np.nan


def contrasts(analyses: SideBySide, arms: Sequence[Arm], fewest: int = 2) -> Iterator[Contrast]:
    """The rows that the methods want compared, and that at least `fewest` of these analyses have."""
    for name in analyses.model_names:
        found: dict[Quantity, list[tuple[Arm, Reading]]] = {}
        stated: dict[str, EstimateTable] = {}
        for arm in (arm for arm in arms if arm.outcome.model(name)):
            for key, table in analyses.tables(arm, name).items():
                stated.setdefault(key, table.stated)
                for quantity, reading in _quantities(table):
                    found.setdefault(quantity, []).append((arm, reading))
        for quantity, each in found.items():
            if len(each) >= fewest:
                row = each[0][1].row
                variants = dict.fromkeys(arm.variant for arm, _ in each if arm.is_subgroup)
                tests = {own: _tested(analyses.heterogeneity.get((own, name)), row) for own in variants}
                opening = name if quantity.table == MIXTURE else row.heading
                label = row.label + (f" against {quantity.reference}" if quantity.reference else "")
                yield Contrast(name, stated[quantity.table], f"{opening}: {label}" if opening else label, each, tests)


def _quantities(table: ReadTable) -> Iterator[tuple[Quantity, Reading]]:
    readings = table.readings.values() if table.stated.compared else ()
    references = {own.row.heading: own.row.label for own in readings if own.is_reference and own.row.heading}
    for own in readings:
        if own.limits and not own.is_reference:
            reference = references.get(own.row.heading, "")
            yield Quantity(table.stated.name, own.row.variable, tuple(own.row.at.items()), reference), own


def heterogeneity_lines(analyses: SideBySide) -> Iterator[tuple[str, str]]:
    """For the terminal: each variant with `by` and each method, with the p-values, smallest first."""
    found: dict[str, list[tuple[float, str]]] = {}
    for own in contrasts(analyses, analyses.subgroups):
        for variant, p in own.tests.items():
            if not np.isnan(p):
                found.setdefault(f"{variant}, {own.model}", []).append((p, own.label.removeprefix(f"{own.model}: ")))
    for heading, tests in found.items():
        yield heading, listing(f"{label} {p_text(p)}" for p, label in sorted(tests))


def _tested(tests: xr.Dataset | None, row: EstimateRow) -> float:
    if tests is None:
        return np.nan
    names = (str(name) for name, array in tests.variables.items() if array.attrs.get("tests") == row.variable)
    return value_at(tests, next(names, ""), row.at)
