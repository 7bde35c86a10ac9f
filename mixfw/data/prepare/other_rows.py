"""Rows that are predicted and not fitted, in the levels, alleles and transforms of the fitted ones."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.data.assembly.codes import table_without
from mixfw.data.assembly.files import Files
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.assembly.shaping import derived_anew
from mixfw.data.assembly.suspects import refuse_suspects
from mixfw.data.prepare.prepared import Prepared, Selector
from mixfw.data.prepare.transforms import LearntTransform, gaps_in, limit_columns, with_partners
from mixfw.data.prepare.values import coded, numeric_column, row_labels, with_non_detects
from mixfw.data.readers.genotypes import from_centred_calls, holds_only_genotypes
from mixfw.data.readers.matrix import FILTERS
from mixfw.data.table import ABSENT, Cells, Table
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin import NewRows
from mixfw.plugin.blocks import MISSING_CALL, Block, Column, Markers
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.problem import Problem

UNSEEN_ALLELES = ("0", ".")
"""What PLINK and VCF write for the allele that a monomorphic marker lacks."""


@dataclass(frozen=True)
class _Needs:
    """What it takes to give some selections of columns."""

    files: list[FeatureFile]
    names: Collection[str]
    """With those that their transforms read, wherever they come from."""
    columns: list[str]
    """Those of `names` that the fitted rows took from their table."""
    steps: list[LearntTransform]
    may_have_gaps: Collection[str]

    @classmethod
    def of(cls, prepared: Prepared, selectors: Sequence[Selector]) -> Self:
        if prepared.features_read:
            raise InputError(
                "a transform of all the features at once holds for the fitted rows only, so no other row can be "
                "predicted. Transform the features beforehand, or leave the other rows out."
            )
        named: list[str] = []
        for selector in selectors:
            if not isinstance(selector, FeatureFile):
                named += selector
            elif selector == prepared.feature_file:
                named += prepared.blocks[selector].names
        files = dict.fromkeys(selector for selector in selectors if isinstance(selector, FeatureFile))
        names = with_partners(named, prepared.steps)
        steps = [step for step in prepared.steps if step.column in names]
        optional = limit_columns(prepared.transforms).difference(named)
        return cls(list(files), names, [name for name in names if name in prepared.raw], steps, optional)


def unobserved_rows(
    prepared: Prepared, features: Mapping[str, Selector], named: Mapping[str, Sequence[str]]
) -> tuple[Problem | None, list[str]]:
    """The rows whose only gap is the outcome, and a warning about those that cannot be predicted."""
    table, covariates = prepared.table, prepared.roles.names["covariates"]
    if not prepared.unobserved.size:
        return None, []
    needs = _Needs.of(prepared, [prepared.features, *features.values(), covariates])
    if not (rows := _complete_but_for_the_outcome(prepared, needs)).size:
        return None, []
    optional = [name for names in named.values() for name in names]
    matrices = {
        file: replace(prepared.matrices[file].at(table.positions[rows]), means=prepared.blocks[file].means)
        for file in needs.files
    }
    others = _like(prepared, [*needs.columns, *optional], table, rows, matrices)
    others, warnings = _predictable(others.with_steps(needs.steps, strict=False), needs)
    if prepared.id:  # so that none of them repeats a fitted row's id
        row_labels(table.cells(prepared.id), np.concatenate([prepared.rows, others.rows]))
    return _problem(prepared, others, {**features, **named}, covariates) if others.rows.size else None, warnings


def _complete_but_for_the_outcome(prepared: Prepared, needs: _Needs) -> Ints:
    table, rows = prepared.table, prepared.unobserved
    for name in set(needs.columns).difference(needs.may_have_gaps):
        rows = rows[~gaps_in(table.cells(name), prepared.transforms, table)[rows]]
    for file in needs.files:
        for gaps in prepared.matrices[file].gaps().values():
            rows = rows[~gaps[table.positions[rows]]]
    return rows


def _predictable(others: Prepared, needs: _Needs) -> tuple[Prepared, list[str]]:
    """Without the rows that have a NaN in a column needed, and with a warning if there are any."""
    unknown = {
        name: np.isnan(column.values)
        for name, column in {**others.raw, **others.transformed}.items()
        if name in needs.names and name not in needs.may_have_gaps
    }
    if not (lost := np.any([*unknown.values()], axis=0)).any():
        return others, []
    warning = (
        f"{lost.sum():,} of the rows without an outcome get no prediction, such as "
        f"{others.table.place(others.rows[lost.argmax()])}: "
        f"{listing(name for name, gaps in unknown.items() if gaps.any())} has a level that no fitted row has, "
        "or a value that its transform cannot take."
    )
    return others.take(np.flatnonzero(~lost)), [warning]


def new_rows(prepared: Prepared, wanted: NewRows, features: Mapping[str, Selector], files: Files) -> Problem:
    """The rows of another file, prepared as the fitted rows were. `features` are the method's further features."""
    if holds_only_genotypes(wanted.file.path) and not wanted.features:
        wanted = replace(wanted, features=FeatureFile(**dict(wanted.file)))
    alone = wanted.features if wanted.features and wanted.features.path == wanted.file.path else None
    covariates = prepared.roles.names["covariates"] if wanted.with_covariates and not alone else []
    if alone and not prepared.data.id:  # features of the table's own need no id, but the new rows are joined on one
        prepared = replace(prepared, data=prepared.data.model_copy(update={"id": "id"}))
    needs = _Needs.of(prepared, [prepared.features, *features.values(), covariates])
    table = files.ids(alone, prepared.data.id or "") if alone else _new_sheet(prepared, files.table(wanted.file), needs)
    rows = _of_subgroup(table, prepared.level) if wanted.with_covariates else table.positions
    with at_key("features"):
        stated = wanted.features and _matrix_for(table, wanted.features, prepared, files)
    in_files = [name for file in needs.files for name in prepared.blocks[file].names]
    _refuse_misreadings(table, [name for name in (*needs.columns, *in_files) if name in table], rows, prepared.table)
    in_stated = set(stated.block.names) if stated else set()
    from_stated = [name for name in needs.columns if name in in_stated and name not in covariates]
    from_table = [name for name in needs.columns if name not in from_stated]
    for cells in (table.cells(name) for name in from_table if name not in needs.may_have_gaps):
        replace(cells, missing=gaps_in(cells, prepared.transforms, table)).refuse_gaps(rows)

    def like_fitted(file: FeatureFile) -> Block:
        """From the new rows' own file of features, or else from their table, or else from the fitted file."""
        fitted = prepared.blocks[file]
        if stated and not in_stated.isdisjoint(fitted.names):
            return aligned(stated.at(rows), fitted, stated.source)
        if any(name in table for name in fitted.names):
            block = Block.of(numeric_column(table.cells(name), rows) for name in fitted.names)
            return aligned(block, fitted, table.source)
        own = _matrix_for(table, file.model_copy(update=dict.fromkeys(FILTERS)), prepared, files)
        return aligned(own.at(rows), fitted, own.source)

    others = _like(prepared, from_table, table, rows, {file: like_fitted(file) for file in needs.files})
    _refuse_unseen_levels(others)
    if stated and from_stated:
        block = aligned(stated.at(rows), prepared.as_read.block(from_stated), stated.source)
        others = replace(others, raw={**others.raw, **{column.name: column for column in block}})
    return _problem(prepared, others.with_steps(needs.steps), features, covariates)


def _new_sheet(prepared: Prepared, table: Table, needs: _Needs) -> Table:
    """With the data's missing codes, and with those of its derived columns that are needed."""
    by = [prepared.level[0]] if prepared.level else []
    table = table_without(table, prepared.data.missing, prepared.id)
    return derived_anew(table, prepared.data.derive, prepared.table, [*needs.columns, *by])


def _refuse_misreadings(table: Table, names: Iterable[str], rows: Ints, fitted: Table) -> None:
    """Refuse a row of totals or the like, and a value such as -999 in a column that is read.

    A few new rows cannot show what is usual, so their values are judged together with the fitted table's.
    """

    def beside_fitted(cells: Cells) -> Cells:
        return replace(cells, numbers=np.concatenate([cells.numbers, fitted.cells(cells.name).numbers]))

    table.refuse_doubtful_rows()
    read = table.sources_of(names)
    refuse_suspects((beside_fitted(table.cells(name)) for name in read if name in fitted), rows)
    refuse_suspects((table.cells(name) for name in read if name not in fitted), rows)


def _of_subgroup(table: Table, subgroup: tuple[str, str] | None) -> Ints:
    """A subgroup's model predicts its own rows, if the file tells them apart."""
    if subgroup is None or subgroup[0] not in table:
        return table.positions
    if not (rows := np.flatnonzero(table.cells(subgroup[0]).level_labels == subgroup[1])).size:
        raise InputError(f"no row of {table.source} is of this subgroup. Give the variant `methods` that predict none.")
    return rows


def _matrix_for(table: Table, file: FeatureFile, prepared: Prepared, files: Files) -> FeatureMatrix:
    if (key := prepared.id or prepared.data.id) is None:
        raise InputError(f"{file.path.name} is joined to the new rows on their ids. Name their column as `data.id`.")
    ids = table.cells(key).keys
    matrix = files.matrix(file, table, key, prepared.data.missing)
    if (absent := ids[matrix.row_of == ABSENT]).size:
        raise InputError(f"{matrix.source} lacks {absent.size:,} of the ids of {table.source}: {listing(absent, 5)}.")
    return matrix


def _like(
    prepared: Prepared, names: Sequence[str], table: Table, rows: Ints, matrices: Mapping[FeatureFile, Block]
) -> Prepared:
    """A level that no fitted row has is NaN."""
    columns: dict[str, Column] = {}
    limits: dict[str, Floats] = {}
    for name in names:
        cells, levels = table.cells(name), prepared.raw[name].levels if name in prepared.raw else None
        if levels is not None:
            columns[name] = coded(name, cells.level_labels[rows], levels)
        elif name in prepared.limits:
            column, limits[name] = with_non_detects(cells, rows)
            columns[name] = replace(column, name=name)
        else:
            columns[name] = replace(numeric_column(cells, rows), name=name)
    by_row: dict[str, Any] = {"rows": rows, "row_labels": rows, "raw": columns, "blocks": matrices, "limits": limits}
    return replace(
        prepared.for_other_rows,
        table=table,
        transformed={},
        gaps={},
        grouped_by=None,
        cluster=None,
        strata=None,
        **by_row,
    )


def _refuse_unseen_levels(others: Prepared) -> None:
    for name, column in others.raw.items():
        if column.levels is not None and (unseen := np.flatnonzero(np.isnan(column.values))).size:
            cells, row = others.table.cells(name), others.rows[unseen[0]]
            raise InputError(
                f"{name} is {cells.level_labels[row]!r} on {cells.place(row)}, "
                f"a level that no fitted row has. Use one of {listing(column.levels)}."
            )


def _problem(
    prepared: Prepared, others: Prepared, inputs: Mapping[str, Selector], covariates: Sequence[str]
) -> Problem:
    table, fitted = others.table, prepared.problem
    key = prepared.id if prepared.id in table else None
    return Problem(
        fitted.family,
        replace(fitted.outcome, values=np.full(len(others.rows), np.nan)),
        others.block(prepared.features),
        tuple(map(others.column, covariates)),
        row_labels(table.cells(key), others.rows) if key else others.rows,
        inputs={option: others.block(selector) for option, selector in inputs.items()},
        positions=others.rows,
        id=key,
        repeated_ids=others.repeated_ids,
    )


def aligned(new: Block, fitted: Block, source: str) -> Block:
    """New rows' features in the order, the alleles and the storage of the fitted ones."""
    order = pd.Index(new.names).get_indexer(pd.Index(fitted.names))
    if (order < 0).any():
        lacking = np.array(fitted.names)[order < 0]
        raise InputError(f"{source} lacks {lacking.size:,} of the fitted features: {listing(lacking)}. Add them.")
    new = from_centred_calls(new.pick(order)) if fitted.holds_calls else new.pick(order)
    values = new.values
    if new.markers and fitted.markers:
        values = np.where(_swapped(new.markers, fitted, source)[:, None] & (values != MISSING_CALL), 2 - values, values)
    if new.holds_calls and fitted.holds_calls:
        return replace(fitted, values=values)
    numbers = np.where(values == MISSING_CALL, np.nan, values) if new.holds_calls else values
    allowed = np.isin(numbers, (0, 1, 2)) | np.isnan(numbers) if fitted.holds_calls else np.isfinite(numbers)
    if not allowed.all():
        feature, row = np.argwhere(~allowed)[0]
        raise InputError(
            f"{fitted.names[feature]} is {numbers[feature, row]:g} in {source}, but the fitted features are calls. "
            "Write 0, 1 or 2."
            if fitted.holds_calls
            else f"{fitted.names[feature]} has a gap in {source}. Fill it in."
        )
    return replace(fitted, values=np.nan_to_num(numbers, nan=MISSING_CALL).astype(fitted.values.dtype))


def _swapped(new: Markers, fitted: Block, source: str) -> Bools:
    assert fitted.markers
    counted, other = fitted.markers.counted, fitted.markers.other

    def agree(left: np.ndarray, right: np.ndarray) -> Bools:
        return (
            (np.char.upper(left) == np.char.upper(right))
            | np.isin(left, UNSEEN_ALLELES)
            | np.isin(right, UNSEEN_ALLELES)
        )

    same = agree(new.counted, counted) & agree(new.other, other)
    swapped = agree(new.counted, other) & agree(new.other, counted) & ~same
    if (foreign := np.flatnonzero(~same & ~swapped)).size:
        first = foreign[0]
        raise InputError(
            f"{foreign.size:,} markers have other alleles in {source} than those fitted: {fitted.names[first]} has "
            f"{new.counted[first]}/{new.other[first]} for {counted[first]}/{other[first]}. Put both sets on one strand."
        )
    return swapped
