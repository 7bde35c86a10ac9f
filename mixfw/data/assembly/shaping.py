"""Missing codes, derived columns and the filters of the participant flow."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names, spelling, tidy
from mixfw.base.wording import counted, listing
from mixfw.data.assembly.codes import refuse_run_together, table_without
from mixfw.data.assembly.operands import doubts, evaluated
from mixfw.data.provenance import FlowStep
from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Bools
from mixfw.plugin.columns import Values, is_text, level_order
from mixfw.plugin.expressions import Expression
from mixfw.spec.models import MOST_IMPUTATIONS, DataSpec

ORIGINAL_ROWS = "0"

Derived = Mapping[str, tuple[str, Expression]]
"""For each derived column, its key in the spec and its expression."""


def shape(
    table: Table, data: DataSpec, in_file: Sequence[str] = (), main: Collection[str] | None = None
) -> list[Table]:
    """The table, or each of its imputations. `in_file` names the features of another file.

    For a variant, `main` names the conditions that it has from the main analysis.
    """
    for selector, codes in data.missing.items():
        with at_key("missing", selector):
            refuse_run_together(codes, select_names([selector], [*table.names, *in_file], table.source), table)
    table = table_without(table, data.missing, data.id, [spelling(name, table.names) for name in data.categorical])
    with at_key("imputations"):
        parts = _imputations(table, data.imputations) if data.imputations else [table]
    where = {name: text for name, text in data.where.items() if main is None or name in main}
    shaped = [_filtered(*_derived_within(part, data.derive, where), data.where) for part in parts]
    for part in shaped:
        part.refuse_doubtful_rows()
    return shaped


def _derived_within(table: Table, derive: Mapping[str, str], where: Mapping[str, str]) -> tuple[Table, Derived]:
    """With std() and quartile() over the rows that `where` keeps, but over all in a column that it needs itself."""
    whole, made = _derived(table, derive)
    if not where or not any(expression.reads_other_rows for _, expression in made.values()):
        return whole, made
    filtered = _filtered(whole, made, where, check_all=False)
    return _derived(table, derive, dict.fromkeys(made.keys() - _needed(filtered.filtered_by, made), filtered.eligible))


def _needed(names: Iterable[str], derived: Derived) -> set[str]:
    """These columns, and all that they are derived from."""
    needed = set(names)
    for name, (_, expression) in reversed(list(derived.items())):
        needed.update(expression.columns if name in needed else ())
    return needed


def derived_anew(table: Table, derive: Mapping[str, str], fitted: Table, needed: Sequence[str]) -> Table:
    """New rows with those of the derived columns that are needed, and that they lack but have the makings of."""
    wanted, lacking = set(needed) - {*table.names}, {}
    for name, text in reversed(list(derive.items())):
        if tidy(name) in wanted and fitted.derived_from[tidy(name)] <= {*table.names}:
            expression = Expression.parse(text, fitted.names)
            if expression.reads_other_rows:
                raise InputError(
                    f"{name} is derived from all the fitted rows, by {text}, so new rows cannot derive it alike. "
                    f"Add it to {table.source}, or use a transform such as `standardize`, which is carried over."
                )
            lacking[name] = text
            wanted.update(set(expression.columns) - {*table.names})
    return _filtered(*_derived(table, dict(reversed(lacking.items()))), {})


def _imputations(table: Table, column: str) -> list[Table]:
    cells = table.cells(column)
    remedy = f"Give every row its imputation's number, and the original rows {ORIGINAL_ROWS}."
    cells.refuse_gaps(np.arange(len(table)), remedy)
    labels = cells.level_labels
    imputations = sorted(set(labels) - {cells.level(ORIGINAL_ROWS)}, key=level_order)
    if not 2 <= len(imputations) <= MOST_IMPUTATIONS:
        raise InputError(
            f"{cells.name} marks {counted(len(imputations), 'imputation')}, and pooling takes 2 to {MOST_IMPUTATIONS}. "
            "Name the column that numbers the completed tables."
        )
    parts = {label: table.take(np.flatnonzero(labels == label)) for label in imputations}
    if len({len(part) for part in parts.values()}) > 1:
        sizes = listing(f"{label} has {len(part):,}" for label, part in parts.items())
        raise InputError(f"the imputations differ in their rows: {sizes}. Each must be the whole table.")
    return list(parts.values())


def _derived(
    table: Table, derive: Mapping[str, str], samples: Mapping[str, Bools] | None = None
) -> tuple[Table, Derived]:
    """Also returns each new column's key and expression. A value that is not finite is a gap until it is needed."""
    made = {}
    for stated, text in derive.items():
        with at_key("derive", stated):
            name = tidy(stated)
            if name in table:
                raise InputError(f"the table has a column {name} already. Give the new one another name.")
            made[name] = stated, Expression.parse(text, table.names)
            values = evaluated(made[name][1], table, np.zeros(len(table), dtype=bool), (samples or {}).get(name))
            table = _with_derived(table, name, made[name][1], values)
    return table, made


def _with_derived(table: Table, name: str, expression: Expression, values: Values) -> Table:
    """A column that only passes on another's levels keeps their codes."""
    sources = frozenset(source for own in expression.columns for source in table.derived_from.get(own, {own}))
    labels = (table.cells(own).value_labels for own in expression.columns if is_text(values))
    passed_on = next((own for own in labels if own and set(values.tolist()) <= {"", *own.values()}), {})
    cells = partial(
        Cells.of,
        name,
        values,
        table.place,
        gaps=[""],
        is_factor=is_text(values),
        value_labels=passed_on,
        order=list(passed_on.values()),
        values_are_real=True,
    )
    extended = table.with_columns({name: cells}).with_notes(*doubts(expression, table))
    return replace(extended, derived_from={**table.derived_from, name: sources})


def _filtered(table: Table, derived: Derived, where: Mapping[str, str], check_all: bool = True) -> Table:
    def require_finite(names: Sequence[str]) -> None:
        needed = _needed(names, derived)
        for name, (stated, expression) in derived.items():
            if name in needed:
                with at_key("derive", stated):
                    evaluated(expression, table, eligible)

    eligible, flow, read = np.ones(len(table), dtype=bool), [], set[str]()
    for name, text in where.items():
        with at_key("where", name):
            condition = Expression.parse(text, table.names)
        require_finite(condition.columns)
        read.update(condition.columns)
        with at_key("where", name):
            holds = evaluated(condition, table, eligible)
            if is_text(holds) or not np.isin(holds[eligible & ~np.isnan(holds)], (0, 1)).all():
                raise InputError(f"{text:.80} is no condition. Write a comparison, such as age >= 20.")
            unknown, eligible = int(np.isnan(holds[eligible]).sum()), eligible & (holds == 1)
            if not eligible.any():
                hint = " ".join(doubts(condition, table)) or "Check its values and their spelling."
                raise InputError(f"no row is left after {text:.80}. {hint}")
        table = table.with_notes(*doubts(condition, table))
        flow.append(FlowStep(name, text, int(eligible.sum()), unknown))
    require_finite(list(derived) if check_all else [])
    return replace(table, excluded=~eligible, flow=tuple(flow), filtered_by=frozenset(read))
