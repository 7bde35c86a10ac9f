"""A table and a spec to the Problem that every method is given."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names
from mixfw.base.wording import listing
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.assembly.suspects import refuse_suspects
from mixfw.data.prepare.constant_covariates import within_matched_sets
from mixfw.data.prepare.events import MOST_CODES, evident_event, refuse_few_values, stated_event
from mixfw.data.prepare.matrix_transforms import with_matrix_transforms
from mixfw.data.prepare.prepared import FEWEST_ROWS, Prepared
from mixfw.data.prepare.roles import Roles, assign_roles
from mixfw.data.prepare.sampling import survey_design, without_zero_weights
from mixfw.data.prepare.transforms import gaps_in, limit_columns, resolve_transforms
from mixfw.data.prepare.values import (
    doubtful_levels,
    key_column,
    row_labels,
    typed_column,
    with_non_detects,
)
from mixfw.data.provenance import COMPLETE, FlowStep
from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import Strata
from mixfw.plugin import Transform
from mixfw.plugin.blocks import Column
from mixfw.plugin.family import family_for
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.transform import FillsNonDetects, MatrixTransform
from mixfw.spec.models import DataSpec, Outcome
from mixfw.spec.registry import Registry

KEY_ROLES = ("cluster", "strata", "matched")


@dataclass(frozen=True)
class Extras:
    """What an analysis draws on beside its table. Gaps in any of it drop rows for all methods alike."""

    columns: Sequence[str] = ()
    """Those that the methods' options name."""
    matrices: Mapping[FeatureFile, FeatureMatrix] = field(default_factory=dict)
    spare: Collection[str] = ()
    """Columns that a transform may name although this analysis does not use them."""
    features_respond: bool = False
    """Whether all the methods have this capability."""
    imputable: Sequence[str] = ()
    """Those of `columns` whose gaps `impute` is to fill."""


def prepare(data: DataSpec, outcome: Outcome, table: Table, extras: Extras, registry: Registry) -> Prepared:
    """The eligible rows that have every column used, with those columns typed and transformed."""
    file = data.features if isinstance(data.features, FeatureFile) else None
    in_file = dict.fromkeys(extras.matrices[file].block.names if file else ())
    roles = assign_roles(data, outcome, table, in_file)
    table = without_zero_weights(table, roles.names["weights"])
    used = dict.fromkeys([*(name for names in roles.names.values() for name in names), *extras.columns])
    with at_key("auxiliary"):
        auxiliary = [name for name in select_names(data.auxiliary, table.names, table.source) if name not in used]
    used |= dict.fromkeys(auxiliary if data.impute else ())
    transforms = resolve_transforms(
        data.transform, roles, used, {*roles.outcomes, *extras.spare, *auxiliary}, table, registry
    )
    partners = [name for step in transforms if step.columns for name in step.inputs().values()]
    in_table = [*(name for role in DESIGN_KEYS for name in roles.names[role]), *partners, *extras.columns]
    if twice := sorted({name for name in in_table if name in table}.intersection(in_file)):
        raise InputError(
            f"{listing(twice)} is both in {table.source} and in the features' file. Rename one.", "features"
        )
    may_have_gaps = limit_columns(transforms) - used.keys()
    used |= dict.fromkeys(partners)
    cells = _cells((name for name in used if name not in in_file), roles, table)

    censored = [name for step in transforms if isinstance(step, FillsNonDetects) for name in step.columns or ()]
    may_lack = set(roles.names["features"] if extras.features_respond else ()).difference(in_table, censored)
    gaps = {name: gaps_in(own, transforms, table) for name, own in cells.items() if name not in may_have_gaps}
    further = [*partners, *auxiliary, *extras.imputable]
    to_impute = _imputable(roles, further, transforms) - may_lack if data.impute else set()
    fatal = {name: rows for name, rows in gaps.items() if name not in to_impute}
    kept, missing = _complete_rows(fatal, extras.matrices.values(), table, may_lack)
    imputed = {name: rows[kept] for name, rows in gaps.items() if name in to_impute and rows[kept].any()}
    _refuse_suspects(cells, roles, table, kept)
    raw, limits = _typed(cells, kept, imputed, roles, transforms, table)
    event = roles.names["outcome"][-1]
    raw[event] = _outcome_or_event(raw[event], cells[event], roles, data)
    if extras.features_respond and data.family is None and len(raw[event].levels or ()) > 2:
        data = data.model_copy(update={"family": "multinomial"})
    with at_key("numeric"):
        changed = {*partners, *(name for step in transforms for name in step.columns or ())}
        coded = coded_covariates(raw, roles, changed.union(select_names(data.numeric, [*table.names], table.source)))
        raw |= coded
    strata, cluster = _design(roles, kept, table)
    with at_key("id"):
        key = _row_key(data.id and table.name_of(data.id), cluster)
        labels = row_labels(table.cells(key), kept) if key else kept
    with at_key("as_measured"):
        as_measured = select_names(data.as_measured, [*dict.fromkeys([*table.names, *in_file])], table.source)
    modelled = (name for role in ("features", "covariates", "outcome") for name in roles.names[role] if name in cells)
    prepared = Prepared(
        data=data,
        roles=roles,
        table=table,
        rows=kept,
        row_labels=labels,
        id=key,
        raw=raw,
        coded=list(coded),
        limits=limits,
        matrices=extras.matrices,
        blocks={stated: matrix.at(table.positions[kept]) for stated, matrix in extras.matrices.items()},
        cluster=cluster,
        strata=strata,
        transforms=transforms,
        unobserved=np.flatnonzero(table.eligible & gaps[roles.names["outcome"][0]]),
        flow=[*table.flow, FlowStep(COMPLETE, "no missing value in a column used", len(kept))],
        missing=missing,
        gaps=imputed,
        warnings=[
            *table.notes,
            *(["`auxiliary` is not used, since nothing is imputed."] if auxiliary and not data.impute else []),
            *(own.remark for own in cells.values() if own.remark),
            *(note for matrix in extras.matrices.values() for note in matrix.notes),
            *doubtful_levels(raw[name] for name in modelled),
        ],
    )
    return within_matched_sets(with_matrix_transforms(prepared).with_prefilled_found(set(as_measured)).learnt_on())


def _imputable(roles: Roles, further: Sequence[str], transforms: Sequence[Transform]) -> set[str]:
    """Not the outcome or the design, nor features that a transform needs whole."""
    needs_whole = any(isinstance(transform, MatrixTransform) for transform in transforms)
    names = {*roles.names["covariates"], *(() if needs_whole else roles.names["features"]), *further}
    return names.difference(*(roles.names[role] for role in ("outcome", *DESIGN_KEYS)))


def _refuse_suspects(cells: Mapping[str, Cells], roles: Roles, table: Table, kept: Ints) -> None:
    """In the columns used, and in those that `derive` and `where` read to make them."""
    used = [name for name in cells if roles.role_of(name) not in KEY_ROLES]
    features = [name for name in used if roles.role_of(name) == "features"]
    others = [*(name for name in used if roles.role_of(name) != "features"), *sorted(table.filtered_by)]

    def cells_behind(names: Iterable[str]) -> list[Cells]:
        return [cells.get(name) or table.cells(name) for name in table.sources_of(names)]

    with at_key("missing"):
        refuse_suspects(cells_behind([*features, *others]), kept)
        # Many features of whole numbers can explain a 99 among them, but not one in a column of another kind.
        refuse_suspects(cells_behind(others), kept)


def _outcome_or_event(column: Column, cells: Cells, roles: Roles, data: DataSpec) -> Column:
    """The outcome's last column, with the event as the later of its two values wherever the family has one."""
    has_time, n_values = len(roles.names["outcome"]) > 1, len(np.unique(column.values))
    family = family_for(data.family, has_time, n_values)
    if column.name in roles.events:
        return column if family.has_event or family.has_levels else replace(column, levels=None)
    with at_key("outcome"):
        if family.has_event and not (roles.factors.get(column.name) and n_values == 2) and (has_time or n_values == 2):
            return evident_event(column, cells)
        if data.family is None and data.simulate is None:
            refuse_few_values(column)
    return column


def coded_covariates(raw: Mapping[str, Column], roles: Roles, slopes: Collection[str]) -> dict[str, Column]:
    """As factors, the covariates with a few whole values. A factor is right whether those are amounts or names."""
    coded: dict[str, Column] = {}
    for name in roles.names["covariates"]:
        has_other_part = any(name in roles.names[role] for role in DESIGN_KEYS)
        is_number = name in raw and raw[name].levels is None
        if is_number and name not in slopes and not has_other_part and not (raw[name].values % 1).any():
            factor = raw[name].as_factor()
            coded |= {name: factor} if 2 < len(factor.levels or ()) <= MOST_CODES else {}
    return coded


def _row_key(name: str | None, cluster: Column | None) -> str | None:
    """An `id` that is also the `cluster` may repeat. It then joins files, and labels no row."""
    repeats = cluster and cluster.name == name and len(np.unique(cluster.values)) < len(cluster.values)
    return None if repeats else name


def _design(roles: Roles, kept: Ints, table: Table) -> tuple[Strata | None, Column | None]:
    strata, cluster = (next(iter(roles.names[role]), None) for role in ("strata", "cluster"))
    with at_key("strata" if strata else "cluster"):
        if strata:
            return survey_design(table, strata, cluster, kept)
        return None, key_column(table.cells(cluster), kept) if cluster else None


def _cells(names: Iterable[str], roles: Roles, table: Table) -> dict[str, Cells]:
    cells: dict[str, Cells] = {}
    for _, of_one_role in groupby(names, roles.role_of):
        alike = list(of_one_role)
        with roles.at_role_of(alike[0]):
            cells |= {name: table.usable_cells(name) for name in alike}
    return cells


def _complete_rows(
    gaps: dict[str, Bools], matrices: Iterable[FeatureMatrix], table: Table, may_lack: Collection[str]
) -> tuple[Ints, dict[str, int]]:
    """A row may lack any of the columns `may_lack`, but not all of them."""
    eligible, complete = table.eligible, table.eligible
    gaps = {name: rows for name, rows in gaps.items() if np.count_nonzero(rows)}
    for matrix in matrices:
        gaps |= {name: rows[table.positions] | gaps.get(name, False) for name, rows in matrix.gaps().items()}
    if excused := [gaps.pop(name) for name in may_lack if name in gaps]:
        gaps["all the features"] = np.sum(excused, axis=0) == len(may_lack)
    for rows in gaps.values():
        complete &= ~rows
    counts = {name: int(np.sum(rows & eligible)) for name, rows in gaps.items()}
    missing = {name: count for name, count in sorted(counts.items(), key=lambda gap: -gap[1]) if count}
    if complete.sum() < FEWEST_ROWS:
        raise InputError(
            f"only {complete.sum()} of the {eligible.sum()} rows of {table.source} have every column that the "
            f"analysis uses. Missing values: {listing(f'{name} {count}' for name, count in missing.items()) or 'none'}."
            " Leave out the columns with the most gaps."
        )
    return np.flatnonzero(complete), missing


def _typed(
    cells: Mapping[str, Cells],
    kept: Ints,
    imputed: Mapping[str, Bools],
    roles: Roles,
    transforms: list[Transform],
    table: Table,
) -> tuple[dict[str, Column], dict[str, Floats]]:
    """Also returns the limits that non-detects state."""
    censored = {name for step in transforms if isinstance(step, FillsNonDetects) for name in step.columns or ()}
    excluded, columns, limits = ~table.eligible, {}, {}
    special = {*censored, *roles.factors, *roles.events, *(name for role in KEY_ROLES for name in roles.names[role])}
    without_copy = slice(None) if len(kept) == len(table) else kept
    for name, whole in cells.items():
        if whole.is_plain and name not in special:
            columns[name] = Column(name, whole.numbers[without_copy])
            continue
        # A fault in a row that `where` leaves out does no harm.
        role, found = roles.role_of(name), whole.without(excluded) if excluded.any() else whole
        with roles.at_role_of(name):
            rows = _standing_in(found, kept, imputed[name]) if name in imputed else kept
            if role in KEY_ROLES:
                columns[name] = key_column(found, kept)
            elif name == roles.names["outcome"][-1] and name in roles.events:
                columns[name] = stated_event(whole, kept, roles.events[name])
            elif name in censored and name not in roles.factors and not found.is_factor:
                columns[name], limits[name] = with_non_detects(found, rows)
            else:
                columns[name] = typed_column(found, rows, roles.factors)
    return columns, limits


def _standing_in(cells: Cells, kept: Ints, gaps: Bools) -> Ints:
    """`kept`, with the row of the highest value standing in for each gap. That value is no non-detect."""
    if not (seen := kept[~gaps]).size:
        raise InputError(f"{cells.name} is missing in every row used, so it cannot be imputed. Leave it out.")
    return np.where(gaps, seen[np.argmax(np.nan_to_num(cells.numbers[seen], nan=-np.inf))], kept)
