"""Missing codes, derived columns and the filters of the participant flow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names, tidy
from mixfw.base.wording import counted, listing
from mixfw.data.assembly.codes import refuse_run_together, sheet_without
from mixfw.data.assembly.operands import doubts, evaluated
from mixfw.data.assembly.sheet import Sheet, cells_of, level_labels
from mixfw.data.provenance import FlowStep
from mixfw.numerics.arrays import Bools
from mixfw.plugin.columns import Values, is_text, level_order
from mixfw.plugin.expressions import Expression
from mixfw.spec.models import DataSpec

ORIGINAL_ROWS = "0"
MOST_IMPUTATIONS = 200


@dataclass(frozen=True)
class Shaped:
    """A table, or one of its imputations. The rows that `where` leaves out stay, since a survey design counts them."""

    sheet: Sheet
    eligible: Bools
    flow: list[FlowStep]


def shape(sheet: Sheet, data: DataSpec, in_file: Sequence[str] = ()) -> list[Shaped]:
    """The table, or each of its imputations. `in_file` names the features of another file."""
    for selector, codes in data.missing.items():
        with at_key("missing", selector):
            refuse_run_together(codes, select_names([selector], [*sheet.names, *in_file], sheet.source), sheet)
    sheet = sheet_without(sheet, data.missing, data.id)
    with at_key("imputations"):
        parts = _imputations(sheet, data.imputations) if data.imputations else [sheet]
    return [_filtered(*_derived(part, data.derive), data.where) for part in parts]


def derived_anew(sheet: Sheet, derive: Mapping[str, str], fitted: Sheet, needed: Sequence[str]) -> Sheet:
    """New rows with those of the derived columns that are needed, and that they lack but have the makings of."""
    wanted, lacking = set(needed) - sheet.columns.keys(), {}
    for name, text in reversed(list(derive.items())):
        if tidy(name) in wanted and fitted.derived_from[tidy(name)] <= sheet.columns.keys():
            expression = Expression.parse(text, fitted.names)
            if expression.reads_other_rows:
                raise InputError(
                    f"{name} is derived from all the fitted rows, by {text}, so new rows cannot derive it alike. "
                    f"Add it to {sheet.source}, or use a transform such as `standardize`, which is carried over."
                )
            lacking[name] = text
            wanted.update(set(expression.columns) - sheet.columns.keys())
    return _filtered(*_derived(sheet, dict(reversed(lacking.items()))), {}).sheet


def _imputations(sheet: Sheet, column: str) -> list[Sheet]:
    cells = sheet.cells(column)
    remedy = f"Give every row its imputation's number, and the original rows {ORIGINAL_ROWS}."
    sheet.refuse_gaps(cells, np.arange(len(sheet)), remedy)
    labels = level_labels(cells)
    imputations = sorted(set(labels) - {sheet.level(cells.name, ORIGINAL_ROWS)}, key=level_order)
    if not 2 <= len(imputations) <= MOST_IMPUTATIONS:
        raise InputError(
            f"{cells.name} marks {counted(len(imputations), 'imputation')}, and pooling takes 2 to {MOST_IMPUTATIONS}. "
            "Name the column that numbers the completed tables."
        )
    parts = {label: sheet.take(np.flatnonzero(labels == label)) for label in imputations}
    if len({len(part) for part in parts.values()}) > 1:
        sizes = listing(f"{label} has {len(part):,}" for label, part in parts.items())
        raise InputError(f"the imputations differ in their rows: {sizes}. Each must be the whole table.")
    return list(parts.values())


def _derived(sheet: Sheet, derive: Mapping[str, str]) -> tuple[Sheet, dict[str, tuple[str, Expression]]]:
    """Also returns each new column's key and expression. A value that is not finite is a gap until it is needed."""
    made = {}
    for stated, text in derive.items():
        with at_key("derive", stated):
            name = tidy(stated)
            if name in sheet.columns:
                raise InputError(f"the table has a column {name} already. Give the new one another name.")
            made[name] = stated, Expression.parse(text, sheet.names)
            values = evaluated(made[name][1], sheet, np.zeros(len(sheet), dtype=bool))
            sheet = _with_derived(sheet, name, made[name][1], values)
    return sheet, made


def _with_derived(sheet: Sheet, name: str, expression: Expression, values: Values) -> Sheet:
    sources = frozenset(source for own in expression.columns for source in sheet.derived_from.get(own, {own}))
    labels = [sheet.value_labels[own] for own in expression.columns if own in sheet.value_labels]
    passed_on = [own for own in labels if is_text(values) and set(np.unique(values)) <= {"", *own.values()}]
    return replace(
        sheet.with_columns({name: partial(cells_of, name, values)}),
        declared_factors=sheet.declared_factors | ({name} if is_text(values) else set()),
        derived_from={**sheet.derived_from, name: sources},
        value_labels={**sheet.value_labels, **({name: passed_on[0]} if passed_on else {})},
        notes=(*sheet.notes, *doubts(expression, sheet)),
    )


def _filtered(sheet: Sheet, derived: Mapping[str, tuple[str, Expression]], where: Mapping[str, str]) -> Shaped:
    def require_finite(names: Sequence[str]) -> None:
        needed = set(names)
        for name, (_, expression) in reversed(list(derived.items())):
            needed.update(expression.columns if name in needed else ())
        for name, (stated, expression) in derived.items():
            if name in needed:
                with at_key("derive", stated):
                    evaluated(expression, sheet, eligible)

    eligible, flow = np.ones(len(sheet), dtype=bool), []
    for name, text in where.items():
        with at_key("where", name):
            condition = Expression.parse(text, sheet.names)
        require_finite(condition.columns)
        with at_key("where", name):
            holds = evaluated(condition, sheet, eligible)
            if is_text(holds) or not np.isin(holds[eligible & ~np.isnan(holds)], (0, 1)).all():
                raise InputError(f"{text:.80} is no condition. Write a comparison, such as age >= 20.")
            unknown, eligible = int(np.isnan(holds[eligible]).sum()), eligible & (holds == 1)
            if not eligible.any():
                hint = " ".join(doubts(condition, sheet)) or "Check its values and their spelling."
                raise InputError(f"no row is left after {text:.80}. {hint}")
        sheet = replace(sheet, notes=(*sheet.notes, *doubts(condition, sheet)))
        flow.append(FlowStep(name, text, int(eligible.sum()), unknown))
    require_finite(list(derived))
    return Shaped(sheet, eligible, flow)
