"""Which columns play which part."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import matching_names, select_names, spelling
from mixfw.base.wording import listing
from mixfw.data.provenance import labels_of_outcomes
from mixfw.data.table import Table
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.spec.models import DataSpec, Outcome, outcome_columns


@dataclass(frozen=True)
class Roles:
    """The part that each column plays in the analysis of one outcome."""

    names: Mapping[str, list[str]]
    """The columns under each key of `data`."""
    factors: Mapping[str, Sequence[str]]
    """The columns declared categorical, each with its reference level, all its levels in order, or none."""
    events: Mapping[str, Sequence[str]]
    """`data.events`, by the names as the table spells them."""
    outcomes: tuple[str, ...]
    """The columns of all the spec's outcomes, this one's included."""

    def role_of(self, name: str) -> str | None:
        """The first key of `data` that names the column, if any does."""
        return self._first_roles.get(name)

    def at_role_of(self, name: str) -> AbstractContextManager[None]:
        """Place the refusals raised inside under the key that names the column, if one does."""
        return at_key(role) if (role := self.role_of(name)) else at_key()

    @cached_property
    def _first_roles(self) -> dict[str, str]:
        return {name: role for role in reversed(list(self.names)) for name in self.names[role]}


def with_outcomes_by_name(data: DataSpec, table: Table) -> DataSpec:
    """The spec with each range or glob under `outcome` replaced by its columns. One of them alone makes a list too."""
    named: list[Outcome] = []
    for index, one in enumerate(data.outcomes):
        with at_key(*([index] if isinstance(data.outcome, list) else [])):
            if isinstance(one, str) and one not in table and spelling(one, table.names) not in table:
                named += matching_names(one, table.names, table.source)
            else:
                named.append(one)
    return data if named == data.outcomes else data.model_copy(update={"outcome": named})


def outcome_labels(data: DataSpec, table: Table) -> list[str]:
    """What the results call each outcome."""
    labels = labels_of_outcomes([[table.name_of(name) for name in outcome_columns(one)] for one in data.outcomes])
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"{twice[0]} is listed twice. Keep one.")
    return labels


def assign_roles(data: DataSpec, outcome: Outcome, table: Table, in_file: Iterable[str]) -> Roles:
    """`in_file` names the features, where they come from a file of their own."""
    with at_key("outcome"):
        names = {"outcome": list(map(table.name_of, outcome_columns(outcome)))}
    with at_key("features"):
        stated = data.features
        names["features"] = select_names(stated, table.names, table.source) if isinstance(stated, list) else [*in_file]
    with at_key("covariates"):
        names["covariates"] = select_names(data.covariates, table.names, table.source)
    for role in DESIGN_KEYS:
        with at_key(*(["outcome"] if role == "entry" else []), role):
            column = getattr(outcome if role == "entry" else data, role, None)
            names[role] = [table.name_of(column)] if column else []
    _refuse_two_parts(names)
    outcomes = dict.fromkeys(table.name_of(name) for listed in data.outcomes for name in outcome_columns(listed))
    with at_key("categorical"):
        factors = _factors(data, table)
    with at_key("events"):
        events = {table.name_of(name): values for name, values in data.events.items()}
    if data.id and (key := spelling(data.id, table.names)) in names["covariates"] and key not in names["cluster"]:
        raise InputError(f"{key} is the `id`, which names each row and explains nothing. Remove it.", "covariates")
    return Roles(names, factors, events, tuple(outcomes))


def _factors(data: DataSpec, table: Table) -> dict[str, Sequence[str]]:
    if not isinstance(data.categorical, dict):
        return dict.fromkeys(select_names(data.categorical, table.names, table.source), ())
    stated = {name: [own] if isinstance(own, str) else own or [] for name, own in data.categorical.items()}
    return {table.name_of(name): [table.cells(name).level(level) for level in own] for name, own in stated.items()}


def _refuse_two_parts(names: Mapping[str, list[str]]) -> None:
    for first, second in combinations(("outcome", "features", "covariates"), 2):
        if both := sorted({*names[first]} & {*names[second]}):
            raise InputError(
                f"{listing(both)} is under both `{first}` and `{second}`. A column can play only one part.",
                second,
            )
