"""A table and a spec to the Problem that every method is given."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.assembly.shaping import Shaped
from mixfw.data.assembly.sheet import Sheet, blanked
from mixfw.data.prepare.design import survey_design
from mixfw.data.prepare.events import doubtful_event, in_code_order
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.roles import Roles, assign_roles
from mixfw.data.prepare.sample import Sample
from mixfw.data.prepare.transforms import learn_steps, resolve_transforms
from mixfw.data.prepare.values import doubtful_levels, key_column, row_labels, typed_column, with_non_detects
from mixfw.data.provenance import COMPLETE, FlowStep
from mixfw.data.readers.table import Cells
from mixfw.numerics.arrays import Bools, Ints
from mixfw.numerics.designs import Strata
from mixfw.plugin import Transform
from mixfw.plugin.blocks import Column
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.transform import FillsNonDetects
from mixfw.spec.models import DataSpec, Outcome
from mixfw.spec.registry import Registry

FEWEST_ROWS = 3


@dataclass(frozen=True)
class Extras:
    """What an analysis draws on beside its table. Gaps in any of it drop rows for all methods alike."""

    columns: Sequence[str] = ()
    """Those that the methods' options name."""
    matrices: Mapping[FeatureFile, FeatureMatrix] = field(default_factory=dict)
    spare: Collection[str] = ()
    """Columns that a transform may name although this analysis does not use them."""


def prepare(data: DataSpec, outcome: Outcome, shaped: Shaped, extras: Extras, registry: Registry) -> Prepared:
    sheet, file = shaped.sheet, data.features if isinstance(data.features, FeatureFile) else None
    in_file = dict.fromkeys(extras.matrices[file].block.names if file else ())
    roles = assign_roles(data, outcome, sheet, in_file)
    used = dict.fromkeys([*(name for names in roles.names.values() for name in names), *extras.columns])
    transforms = resolve_transforms(data.transform, roles, used, {*roles.outcomes, *extras.spare}, sheet, registry)
    partners = [name for step in transforms if step.columns for name in step.inputs().values()]
    in_table = [*(name for role in DESIGN_KEYS for name in roles.names[role]), *partners, *extras.columns]
    if twice := sorted({name for name in in_table if name in sheet.columns}.intersection(in_file)):
        raise InputError(
            f"{listing(twice)} is both in {sheet.source} and in the features' file. Rename one.", "features"
        )
    used |= dict.fromkeys(partners)
    cells = _cells((name for name in used if name not in in_file), roles, sheet)

    kept, missing = _complete_rows(cells, extras.matrices.values(), shaped)
    positions, raw = sheet.positions[kept], _typed(cells, kept, roles, transforms, shaped)
    survey, cluster = _design(roles, kept, sheet)
    matrices = {stated: matrix.at(positions) for stated, matrix in extras.matrices.items()}
    raw = replace(raw, matrices=matrices, feature_file=file, cluster=cluster).filled_from()
    sample, steps = learn_steps(transforms, raw)
    with at_key("id"):
        key = _row_key(data.id and sheet.name_of(data.id), cluster)
        labels = row_labels(sheet.cells(key), kept, sheet) if key else kept
    modelled = (name for role in ("features", "covariates", "outcome") for name in roles.names[role] if name in cells)
    event = roles.names["outcome"][-1]
    return Prepared(
        family=data.family,
        roles=roles,
        raw=raw,
        sample=sample,
        row_labels=labels,
        id=key,
        missing_codes=data.missing,
        derive=data.derive,
        survey=survey,
        transforms=transforms,
        steps=steps,
        matrices=extras.matrices,
        unobserved=np.flatnonzero(shaped.eligible & cells[roles.names["outcome"][0]].missing),
        flow=[*shaped.flow, FlowStep(COMPLETE, "no missing value in a column used", len(kept))],
        missing=missing,
        warnings=[
            *sheet.notes,
            *(sheet.remarks[name] for name in cells if name in sheet.remarks),
            *(note for matrix in extras.matrices.values() for note in matrix.notes),
            *doubtful_levels(map(sample.column, modelled)),
            *(doubtful_event(sample.column(event)) if roles.factors.get(event) is None else ()),
        ],
    )


def _row_key(name: str | None, cluster: Column | None) -> str | None:
    """An `id` that is also the `cluster` may repeat. It then joins files, and labels no row."""
    repeats = cluster and cluster.name == name and len(np.unique(cluster.values)) < len(cluster.values)
    return None if repeats else name


def _design(roles: Roles, kept: Ints, sheet: Sheet) -> tuple[Strata | None, Column | None]:
    strata, cluster = (next(iter(roles.names[role]), None) for role in ("strata", "cluster"))
    with at_key("strata" if strata else "cluster"):
        if strata:
            return survey_design(sheet, strata, cluster, kept)
        return None, key_column(sheet.cells(cluster), kept) if cluster else None


def _cells(names: Iterable[str], roles: Roles, sheet: Sheet) -> dict[str, Cells]:
    cells = {}
    for name in names:
        with roles.at_role_of(name):
            cells[name] = sheet.cells(name)
    return cells


def _complete_rows(
    cells: Mapping[str, Cells], matrices: Iterable[FeatureMatrix], shaped: Shaped
) -> tuple[Ints, dict[str, int]]:
    sheet, complete = shaped.sheet, shaped.eligible.copy()
    gaps: dict[str, Bools] = {name: found.missing for name, found in cells.items()}
    for matrix in matrices:
        gaps |= {name: rows[sheet.positions] | gaps.get(name, False) for name, rows in matrix.gaps().items()}
    for rows in gaps.values():
        complete &= ~rows
    counts = {name: int(np.sum(rows & shaped.eligible)) for name, rows in gaps.items()}
    missing = {name: count for name, count in sorted(counts.items(), key=lambda gap: -gap[1]) if count}
    if complete.sum() < FEWEST_ROWS:
        raise InputError(
            f"only {complete.sum()} of the {shaped.eligible.sum()} rows of {sheet.source} have every column that the "
            f"analysis uses. Missing values: {listing(f'{name} {count}' for name, count in missing.items()) or 'none'}."
            " Leave out the columns with the most gaps."
        )
    return np.flatnonzero(complete), missing


def _typed(cells: Mapping[str, Cells], kept: Ints, roles: Roles, transforms: list[Transform], shaped: Shaped) -> Sample:
    censored = {name for step in transforms if isinstance(step, FillsNonDetects) for name in step.columns or ()}
    sheet, columns, limits = shaped.sheet, {}, {}
    for name, whole in cells.items():
        # A fault in a row that `where` leaves out does no harm.
        role, found = roles.role_of(name), whole if shaped.eligible.all() else blanked(whole, ~shaped.eligible)
        with roles.at_role_of(name):
            if role in ("cluster", "strata"):
                columns[name] = key_column(found, kept)
            elif name in censored and name not in roles.factors:
                columns[name], limits[name] = with_non_detects(found, kept, sheet)
            else:
                columns[name] = typed_column(found, kept, sheet, roles.factors)
        if role == "outcome" and roles.factors.get(name) is None:
            columns[name] = in_code_order(columns[name], sheet.value_labels.get(name, {}))
    return Sample(sheet, kept, columns, limits=limits)
