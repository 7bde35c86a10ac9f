"""Which columns play which part."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations

from mixfw.errors import InputError, listing, suggestion, under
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
                stated = select_columns(stated, table)
            found = [table.cells(name) for name in ([stated] if isinstance(stated, str) else stated or [])]
        names[role] = [column.name for column in found]
        cells |= {column.name: column for column in found}
    _refuse_two_parts(names)
    with under("categorical"):
        return Roles(names, cells, dict.fromkeys(table.declared_factors) | _factors(data, table))


def select_columns(selectors: Sequence[str], table: Table) -> list[str]:
    """Resolve names, ranges and globs, in that order of precedence."""
    chosen: list[str] = []
    for index, selector in enumerate(selectors):
        with under(index):
            chosen += _matches(table.spelling(selector), table)
    return list(dict.fromkeys(chosen))


def _matches(selector: str, table: Table) -> list[str]:
    names, source = list(table.names), table.source
    if selector in names:
        return [selector]
    ends = [
        (table.spelling(selector[: colon.start()]), table.spelling(selector[colon.end() :]))
        for colon in re.finditer(":", selector)
    ]
    for first, last in ends:
        if first in names and last in names:
            if names.index(first) > names.index(last):
                raise InputError(f"{last} stands before {first} in {source}. Write {last}:{first}.")
            return names[names.index(first) : names.index(last) + 1]
    if matching := [name for name in names if fnmatchcase(name, selector)]:
        return matching
    if "*" in selector or "?" in selector:
        raise InputError(f"no column of {source} matches {selector!r}. Its columns are {listing(names, 20)}.")
    if "," in selector and selector.split(",")[0].strip() in names:
        raise InputError(f"{source} has no column {selector!r}. Write a list in brackets: [{selector}].")
    unknown = next((first if last in names else last for first, last in ends if {first, last} & {*names}), selector)
    raise InputError(f"{source} has no column {unknown!r}. {suggestion(unknown, names)}")


def _factors(data: DataSpec, table: Table) -> dict[str, str | None]:
    if isinstance(data.categorical, dict):
        return {table.cells(name).name: reference for name, reference in data.categorical.items()}
    return dict.fromkeys(select_columns(data.categorical, table))


def _refuse_two_parts(names: Mapping[str, list[str]]) -> None:
    for first, second in combinations(("outcome", "features", "covariates"), 2):
        if both := sorted({*names[first]} & {*names[second]}):
            raise InputError(
                f"{listing(both)} is under both `{first}` and `{second}`. A column can play only one part.",
                second,
            )
