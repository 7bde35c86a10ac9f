"""Which columns play which part."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from mixfw.errors import InputError, listing, under
from mixfw.names import select_names, spelling
from mixfw.readers.table import Cells, Table
from mixfw.spec import DataSpec, Outcome, outcome_columns


@dataclass(frozen=True)
class Roles:
    names: Mapping[str, list[str]]
    """The columns under each key of `data`."""
    cells: dict[str, Cells]
    factors: Mapping[str, str | None]
    """The columns declared categorical, each with its reference level if one is named."""
    outcomes: frozenset[str]
    """The columns of all the spec's outcomes, this one's included."""

    def role_of(self, name: str) -> str | None:
        return self._first_roles.get(name)

    @cached_property
    def _first_roles(self) -> dict[str, str]:
        return {name: role for role in reversed(list(self.names)) for name in self.names[role]}


def outcome_labels(data: DataSpec, table: Table) -> list[str]:
    """Each outcome's column. Survival outcomes that share their time are told apart as `time:event`."""
    named = [[table.cells(name).name for name in outcome_columns(outcome)] for outcome in data.outcomes]
    firsts = [names[0] for names in named]
    labels = [names[0] if firsts.count(names[0]) == 1 else ":".join(names) for names in named]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"{twice[0]} is listed twice. Keep one.")
    return labels


def assign_roles(data: DataSpec, outcome: Outcome, table: Table) -> Roles:
    names: dict[str, list[str]] = {}
    cells: dict[str, Cells] = {}
    for role in ("outcome", "features", "covariates", "weights", "offset", "cluster"):
        stated = outcome_columns(outcome) if role == "outcome" else getattr(data, role)
        with under(role):
            if role in ("features", "covariates"):
                stated = select_names(stated, table.names, table.source)
            found = [table.cells(name) for name in ([stated] if isinstance(stated, str) else stated or [])]
        names[role] = [column.name for column in found]
        cells |= {column.name: column for column in found}
    _refuse_two_parts(names)
    outcomes = frozenset(spelling(name, table.names) for listed in data.outcomes for name in outcome_columns(listed))
    with under("categorical"):
        return Roles(names, cells, dict.fromkeys(table.declared_factors) | _factors(data, table), outcomes)


def _factors(data: DataSpec, table: Table) -> dict[str, str | None]:
    if isinstance(data.categorical, dict):
        return {table.cells(name).name: reference for name, reference in data.categorical.items()}
    return dict.fromkeys(select_names(data.categorical, table.names, table.source))


def _refuse_two_parts(names: Mapping[str, list[str]]) -> None:
    for first, second in combinations(("outcome", "features", "covariates"), 2):
        if both := sorted({*names[first]} & {*names[second]}):
            raise InputError(
                f"{listing(both)} is under both `{first}` and `{second}`. A column can play only one part.",
                second,
            )
