"""Missing codes, derived columns and the filters of the participant flow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from mixfw.assembly.sheet import Sheet, cells_of, level_labels
from mixfw.columns import Values, is_text, level_order, parse_number
from mixfw.errors import InputError, listing, under
from mixfw.expressions import Expression
from mixfw.names import select_names, tidy
from mixfw.numerics.arrays import Bools
from mixfw.readers.table import Cells
from mixfw.spec import DataSpec
from mixfw.store import FlowStep

ORIGINAL_ROWS = "0"
MOST_IMPUTATIONS = 200


@dataclass(frozen=True)
class Shaped:
    """A table, or one of its imputations. The rows that `where` leaves out stay, since a survey design counts them."""

    sheet: Sheet
    eligible: Bools
    flow: list[FlowStep]


def shape(sheet: Sheet, data: DataSpec) -> dict[str, Shaped]:
    """By imputation. A table that is not imputed has the label ""."""
    with under("missing"):
        sheet = _without_codes(sheet, data.missing)
    with under("imputations"):
        parts = _imputations(sheet, data.imputations) if data.imputations else {"": sheet}
    return {label: _filtered(*_derived(part, data.derive), data.where) for label, part in parts.items()}


def _without_codes(sheet: Sheet, missing: Mapping[str, Sequence[str]]) -> Sheet:
    for selector, stated in missing.items():
        with under(selector):
            names = select_names([selector], sheet.names, sheet.source)
        codes = {name: [sheet.level(name, code) for code in stated] for name in names}
        sheet = sheet.with_columns({name: partial(_recoded, sheet.columns[name], codes[name]) for name in names})
    return sheet


def _recoded(column: Callable[[], Cells], codes: Sequence[str]) -> Cells:
    cells = column()
    coded = np.isin(cells.numbers, list(map(parse_number, codes)))
    if cells.text is not None:
        coded |= pd.Index(cells.text, dtype=object).isin(codes)
    text = None if cells.text is None else np.where(coded, "", cells.text)
    return Cells(cells.name, np.where(coded, np.nan, cells.numbers), cells.missing | coded, text)


def _imputations(sheet: Sheet, column: str) -> dict[str, Sheet]:
    cells = sheet.cells(column)
    if cells.missing.any():
        raise InputError(
            f"{cells.name} is missing on {sheet.place(int(cells.missing.argmax()))}. "
            f"Give every row its imputation's number, and the original rows {ORIGINAL_ROWS}."
        )
    labels = level_labels(cells)
    imputations = sorted(set(labels) - {ORIGINAL_ROWS}, key=level_order)
    if not 2 <= len(imputations) <= MOST_IMPUTATIONS:
        raise InputError(
            f"{cells.name} marks {len(imputations):,} imputations, and pooling takes 2 to {MOST_IMPUTATIONS}. "
            "Name the column that numbers the completed tables."
        )
    parts = {label: sheet.take(np.flatnonzero(labels == label)) for label in imputations}
    if len({len(part) for part in parts.values()}) > 1:
        sizes = listing(f"{label} has {len(part):,}" for label, part in parts.items())
        raise InputError(f"the imputations differ in their rows: {sizes}. Each must be the whole table.")
    return parts


def _derived(sheet: Sheet, derive: Mapping[str, str]) -> tuple[Sheet, dict[str, tuple[str, Expression]]]:
    """Also returns each new column's key and expression. A value that is not finite is a gap until it is needed."""
    made = {}
    for stated, text in derive.items():
        with under("derive", stated):
            name = tidy(stated)
            if name in sheet.columns:
                raise InputError(f"the table has a column {name} already. Give the new one another name.")
            made[name] = stated, Expression.parse(text, sheet.names)
            values = _evaluated(made[name][1], sheet, np.zeros(len(sheet), dtype=bool))
            sheet = sheet.with_columns({name: partial(cells_of, name, values)})
            sources = frozenset(
                source for own in made[name][1].columns for source in sheet.derived_from.get(own, {own})
            )
            factors = sheet.declared_factors | ({name} if is_text(values) else set())
            sheet = replace(sheet, declared_factors=factors, derived_from={**sheet.derived_from, name: sources})
    return sheet, made


def _filtered(sheet: Sheet, derived: Mapping[str, tuple[str, Expression]], where: Mapping[str, str]) -> Shaped:
    def require_finite(names: Sequence[str]) -> None:
        needed = set(names)
        for name, (_, expression) in reversed(list(derived.items())):
            needed.update(expression.columns if name in needed else ())
        for name, (stated, expression) in derived.items():
            if name in needed:
                with under("derive", stated):
                    _evaluated(expression, sheet, eligible)

    eligible, flow = np.ones(len(sheet), dtype=bool), []
    for name, text in where.items():
        with under("where", name):
            condition = Expression.parse(text, sheet.names)
        require_finite(condition.columns)
        with under("where", name):
            holds = _evaluated(condition, sheet, eligible)
            if is_text(holds) or not np.isin(holds[eligible & ~np.isnan(holds)], (0, 1)).all():
                raise InputError(f"{text:.80} is no condition. Write a comparison, such as age >= 20.")
            unknown, eligible = int(np.isnan(holds[eligible]).sum()), eligible & (holds == 1)
            if not eligible.any():
                raise InputError(f"no row is left after {text:.80}. Check its values and their spelling.")
        flow.append(FlowStep(name, text, int(eligible.sum()), unknown))
    require_finite(list(derived))
    return Shaped(sheet, eligible, flow)


def _evaluated(expression: Expression, sheet: Sheet, needed: Bools) -> Values:
    as_codes = {name: sheet.value_labels.get(name, {}) for name in expression.columns_as_numbers}
    columns = {name: _values(sheet.cells(name), as_codes.get(name, {})) for name in expression.columns}
    return expression.values(columns, needed, sheet.place)


def _values(cells: Cells, labels: Mapping[str, str]) -> Values:
    """With `labels`, the codes that a file had in their place."""
    if not (np.isnan(cells.numbers) & ~cells.missing).any():
        return cells.numbers
    levels = level_labels(cells)
    codes = pd.Series(levels).map({level: parse_number(code) for code, level in labels.items()}).to_numpy(dtype=float)
    return codes if np.array_equal(np.isnan(codes), cells.missing) else levels.astype(str)
