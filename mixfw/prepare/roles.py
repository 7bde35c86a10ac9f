"""Which columns play which part."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from mixfw.errors import InputError, listing, under
from mixfw.names import select_names
from mixfw.readers.table import Cells, Table
from mixfw.spec import DataSpec


@dataclass(frozen=True)
class Roles:
    names: Mapping[str, list[str]]
    """The columns under each key of `data`."""
    cells: dict[str, Cells]
    factors: Mapping[str, str | None]
    """The columns declared categorical, each with its reference level if one is named."""

    def role_of(self, name: str) -> str | None:
        return next((role for role, names in self.names.items() if name in names), None)


def assign_roles(data: DataSpec, table: Table) -> Roles:
    outcome = [data.outcome] if isinstance(data.outcome, str) else [data.outcome.time, data.outcome.event]
    names: dict[str, list[str]] = {}
    cells: dict[str, Cells] = {}
    for role in ("outcome", "features", "covariates", "weights", "offset", "cluster"):
        stated = outcome if role == "outcome" else getattr(data, role)
        with under(role):
            if role in ("features", "covariates"):
                stated = select_names(stated, table.names, table.source)
            found = [table.cells(name) for name in ([stated] if isinstance(stated, str) else stated or [])]
        names[role] = [column.name for column in found]
        cells |= {column.name: column for column in found}
    _refuse_two_parts(names)
    with under("categorical"):
        return Roles(names, cells, dict.fromkeys(table.declared_factors) | _factors(data, table))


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
