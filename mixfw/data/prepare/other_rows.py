"""Rows that are predicted and not fitted, in the levels, alleles and transforms of the fitted ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.data.assembly.codes import sheet_without
from mixfw.data.assembly.files import Files
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.assembly.shaping import derived_anew
from mixfw.data.assembly.sheet import ABSENT, Sheet, keys, level_labels
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.sample import Sample, Selector
from mixfw.data.prepare.transforms import apply_steps, with_partners
from mixfw.data.prepare.values import coded, numeric_column, row_labels, with_non_detects
from mixfw.data.readers.table import Table
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin import NewRows
from mixfw.plugin.blocks import MISSING_CALL, Block, Column, Markers
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.problem import Problem

UNSEEN_ALLELES = ("0", ".")
"""What PLINK writes for the allele that a monomorphic marker lacks."""


@dataclass(frozen=True)
class _Needs:
    """What it takes to give some selections of columns."""

    files: list[FeatureFile]
    names: Collection[str]
    """With those that their transforms read, wherever they come from."""
    columns: list[str]
    """Those of `names` that the fitted rows took from their table."""

    @classmethod
    def of(cls, prepared: Prepared, selectors: Sequence[Selector]) -> Self:
        raw = prepared.raw
        named: list[str] = []
        for selector in selectors:
            if not isinstance(selector, FeatureFile):
                named += selector
            elif selector == raw.feature_file:
                named += raw.matrices[selector].names
        files = dict.fromkeys(selector for selector in selectors if isinstance(selector, FeatureFile))
        names = with_partners(named, prepared.steps)
        return cls(list(files), names, [name for name in names if name in raw.columns])


def unobserved_rows(
    prepared: Prepared, features: Mapping[str, Selector], named: Mapping[str, Sequence[str]]
) -> tuple[Problem | None, list[str]]:
    """The rows whose only gap is the outcome, and a warning about those that cannot be predicted."""
    sheet, covariates = prepared.raw.sheet, prepared.roles.names["covariates"]
    needs = _Needs.of(prepared, [prepared.features, *features.values(), covariates])
    if not (rows := _complete_but_for_the_outcome(prepared, needs)).size:
        return None, []
    optional = [name for names in named.values() for name in names]
    matrices = {
        file: replace(prepared.matrices[file].at(sheet.positions[rows]), means=prepared.raw.matrices[file].means)
        for file in needs.files
    }
    sample = _like(prepared, [*needs.columns, *optional], sheet, rows, matrices)
    sample, warnings = _predictable(apply_steps(prepared.steps, sample, needs.names, strict=False), needs)
    if prepared.id:  # so that none of them repeats a fitted row's id
        row_labels(sheet.cells(prepared.id), np.concatenate([prepared.raw.rows, sample.rows]), sheet)
    return _problem(prepared, sample, {**features, **named}, covariates) if sample.rows.size else None, warnings


def _complete_but_for_the_outcome(prepared: Prepared, needs: _Needs) -> Ints:
    sheet, rows = prepared.raw.sheet, prepared.unobserved
    for name in needs.columns:
        rows = rows[~sheet.cells(name).missing[rows]]
    for file in needs.files:
        for gaps in prepared.matrices[file].gaps().values():
            rows = rows[~gaps[sheet.positions[rows]]]
    return rows


def _predictable(sample: Sample, needs: _Needs) -> tuple[Sample, list[str]]:
    """Without the rows that have a NaN in a column needed, and with a warning if there are any."""
    unknown = {name: np.isnan(column.values) for name, column in sample.columns.items() if name in needs.names}
    if not (lost := np.any([*unknown.values()], axis=0)).any():
        return sample, []
    warning = (
        f"{lost.sum():,} of the rows without an outcome get no prediction, such as "
        f"{sample.sheet.place(sample.rows[lost.argmax()])}: "
        f"{listing(name for name, gaps in unknown.items() if gaps.any())} has a level that no fitted row has, "
        "or a value that its transform cannot take."
    )
    return sample.take(np.flatnonzero(~lost)), [warning]


def new_rows(prepared: Prepared, wanted: NewRows, features: Mapping[str, Selector], files: Files) -> Problem:
    covariates = prepared.roles.names["covariates"] if wanted.with_covariates else []
    needs = _Needs.of(prepared, [prepared.features, *features.values(), covariates])
    sheet = _new_sheet(prepared, files.table(wanted.file), needs)
    rows = _of_subgroup(sheet, prepared.level) if wanted.with_covariates else sheet.positions
    with at_key("features"):
        stated = wanted.features and _matrix_for(sheet, wanted.features, prepared, files)
    in_stated = set(stated.block.names) if stated else set()
    from_stated = [name for name in needs.columns if name in in_stated and name not in covariates]
    from_table = [name for name in needs.columns if name not in from_stated]
    for name in from_table:
        sheet.refuse_gaps(sheet.cells(name), rows)

    def like_fitted(file: FeatureFile) -> Block:
        """From the new rows' own file of features, or else from their table, or else from the fitted file."""
        fitted = prepared.raw.matrices[file]
        if stated and not in_stated.isdisjoint(fitted.names):
            return aligned(stated.at(rows), fitted, stated.source)
        if not sheet.columns.keys().isdisjoint(fitted.names):
            block = Block.of(numeric_column(sheet.cells(name), rows, sheet) for name in fitted.names)
            return aligned(block, fitted, sheet.source)
        own = _matrix_for(sheet, file, prepared, files)
        return aligned(own.at(rows), fitted, own.source)

    sample = _like(prepared, from_table, sheet, rows, {file: like_fitted(file) for file in needs.files})
    _refuse_unseen_levels(sample)
    if stated and from_stated:
        block = aligned(stated.at(rows), prepared.raw.block(from_stated), stated.source)
        sample = replace(sample, columns={**sample.columns, **{column.name: column for column in block}})
    return _problem(prepared, apply_steps(prepared.steps, sample, needs.names), features, covariates)


def _new_sheet(prepared: Prepared, table: Table, needs: _Needs) -> Sheet:
    """With the data's missing codes, and with those of its derived columns that are needed."""
    by = [prepared.level[0]] if prepared.level else []
    sheet = sheet_without(Sheet.of(table), prepared.missing_codes, prepared.id)
    return derived_anew(sheet, prepared.derive, prepared.raw.sheet, [*needs.columns, *by])


def _of_subgroup(sheet: Sheet, subgroup: tuple[str, str] | None) -> Ints:
    """A subgroup's model predicts its own rows, if the file tells them apart."""
    if subgroup is None or subgroup[0] not in sheet.columns:
        return sheet.positions
    if not (rows := np.flatnonzero(level_labels(sheet.cells(subgroup[0])) == subgroup[1])).size:
        raise InputError(f"no row of {sheet.source} is of this subgroup. Give the variant `methods` that predict none.")
    return rows


def _matrix_for(sheet: Sheet, file: FeatureFile, prepared: Prepared, files: Files) -> FeatureMatrix:
    if prepared.id is None:
        raise InputError(f"{file.path.name} is joined to the new rows on their ids. Name their column as `data.id`.")
    ids = keys(sheet.cells(prepared.id))
    matrix = files.matrix(file, sheet, prepared.id, prepared.missing_codes)
    if (absent := ids[matrix.row_of == ABSENT]).size:
        raise InputError(f"{matrix.source} lacks {absent.size:,} of the ids of {sheet.source}: {listing(absent, 5)}.")
    return matrix


def _like(
    prepared: Prepared, names: Sequence[str], sheet: Sheet, rows: Ints, matrices: Mapping[FeatureFile, Block]
) -> Sample:
    """A level that no fitted row has is NaN."""
    columns: dict[str, Column] = {}
    limits: dict[str, Floats] = {}
    for name in names:
        cells, levels = sheet.cells(name), prepared.raw.column(name).levels
        if levels is not None:
            columns[name] = coded(name, level_labels(cells)[rows], levels)
        elif name in prepared.raw.limits:
            column, limits[name] = with_non_detects(cells, rows, sheet)
            columns[name] = replace(column, name=name)
        else:
            columns[name] = replace(numeric_column(cells, rows, sheet), name=name)
    return Sample(sheet, rows, columns, matrices, prepared.raw.feature_file, limits)


def _refuse_unseen_levels(sample: Sample) -> None:
    for name, column in sample.columns.items():
        if column.levels is not None and (unseen := np.flatnonzero(np.isnan(column.values))).size:
            level = level_labels(sample.sheet.cells(name))[sample.rows[unseen[0]]]
            raise InputError(
                f"{name} is {level!r} on {sample.place(unseen[0], name)}, "
                f"a level that no fitted row has. Use one of {listing(column.levels)}."
            )


def _problem(prepared: Prepared, sample: Sample, inputs: Mapping[str, Selector], covariates: Sequence[str]) -> Problem:
    sheet, fitted = sample.sheet, prepared.problem
    key = prepared.id if prepared.id in sheet.columns else None
    return Problem(
        fitted.family,
        replace(fitted.outcome, values=np.full(len(sample.rows), np.nan)),
        sample.block(prepared.features),
        tuple(map(sample.column, covariates)),
        row_labels(sheet.cells(key), sample.rows, sheet) if key else sample.rows,
        inputs={option: sample.block(selector) for option, selector in inputs.items()},
        positions=sample.rows,
        id=key,
    )


def aligned(new: Block, fitted: Block, source: str) -> Block:
    order = pd.Index(new.names).get_indexer(pd.Index(fitted.names))
    if (order < 0).any():
        lacking = np.array(fitted.names)[order < 0]
        raise InputError(f"{source} lacks {lacking.size:,} of the fitted features: {listing(lacking)}. Add them.")
    new = new.pick(order)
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
