"""Imitating a real table: the simulator `resample`, and the checked columns that a copula is estimated from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfw.plugin import Context, File, InputError, Request, Simulation, at_key, select_names, spelling
from mixfw.plugin.columns import Columns, SourceTable, count_rows, first_word, gaps, is_text
from mixfw.plugin.options import FileOrPath
from mixfw.plugin.simulator import groups_of
from mixfw_simulators.base import RowCount
from mixfw_simulators.outcomes import WithOutcomes

FEWEST_VALUES = 3


class Resample(WithOutcomes):
    """Whole rows of a real table, with the ties, gaps and detection limits that no copula keeps."""

    use = "resample"
    replaces_outcomes = True

    like: FileOrPath
    """The real table."""
    rows: RowCount | None = None
    """How many to draw, with replacement. Default: the table as it is."""

    def inputs(self) -> dict[str, File]:
        return {"like": self.like}

    def draw_columns(self, request: Request, ctx: Context) -> Simulation:
        """Rows of the real table, drawn with replacement, or all of them as they are."""
        file = request.files["like"]
        with at_key("like"):
            real = {name: file.values(name) for name in file.names}
        rows = slice(None) if self.rows is None else ctx.rng("rows").integers(count_rows(real), size=self.rows)
        return Simulation({name: values[rows] for name, values in real.items()}, real=real)


class RealGroup(NamedTuple):
    """The rows of one group of a real table."""

    columns: Columns
    place: str
    """For messages: `in cohort.csv where Sex is F`."""


def real_columns(
    file: SourceTable, selectors: int | Sequence[str] | None, by: str | None
) -> tuple[list[str], str | None, Columns]:
    """The names of the columns to imitate and of the groups' column, as the file spells them, and their values."""
    by = by and spelling(by, file.names)
    with at_key("by"):
        labels = {by: file.values(by)} if by else {}
    with at_key("columns"):
        if isinstance(selectors, int):
            raise InputError(f"with `like`, name the columns of {file.source}: a count cannot choose among them.")
        names = select_names(selectors, file.names, file.source) if selectors else file.names
        columns = {name: file.values(name) for name in names if selectors or name != by}
        if not selectors:
            columns = {name: values for name, values in columns.items() if not is_text(values)}
        if not columns or by in columns:
            fault = f"{by} is also under `by`" if columns else f"{file.source} has no column of numbers"
            raise InputError(f"{fault}. List the columns to imitate.")
        for name, values in columns.items():
            if is_text(values) or np.isinf(values).any():
                found = f"the text {first_word(values)!r}" if is_text(values) else "an infinite value"
                raise InputError(f"{name} holds {found} in {file.source}. Correct it, or leave the column out.")
    return list(columns), by, columns | labels


def real_groups(real: Columns, names: list[str], by: str | None, source: str, ctx: Context) -> dict[str, RealGroup]:
    """The columns `names` in each group of the file `source`. Refuses a group that gives no estimates."""
    if by and (dropped := gaps(real[by])).any():
        if dropped.all():
            raise InputError(f"{by} is missing on every row of {source}. Choose another column.", "by")
        ctx.warn(f"{dropped.sum():,} rows of {source} have no {by}, and are left out of the estimates.")
    groups = {}
    for label, rows in groups_of(real, by).items():
        place = f"in {source} where {by} is {label}" if by else f"in {source}"
        groups[label] = RealGroup({name: real[name][rows] for name in names}, place)
        for name, values in groups[label].columns.items():
            present = values[~gaps(values)]
            if len(present) < FEWEST_VALUES or np.ptp(present) == 0:
                fault = "is constant" if len(present) >= FEWEST_VALUES else f"has fewer than {FEWEST_VALUES} values"
                raise InputError(f"{name} {fault} {place}. Leave the column out, or merge groups.", "columns")
    return groups
