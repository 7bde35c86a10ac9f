"""Plans one `data` section: the spec's own, or a variant's."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import InputError, at_key, with_context
from mixfw.base.wording import counted
from mixfw.data.assembly.files import Files
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.assembly.shaping import shape
from mixfw.data.prepare import Extras, prepare
from mixfw.data.prepare.constant_covariates import without_constant_covariates
from mixfw.data.prepare.imputation import imputations_of
from mixfw.data.prepare.inputs import Inputs, at_option, read_inputs
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.roles import Roles, outcome_labels, with_outcomes_by_name
from mixfw.data.prepare.sampling import common_folds
from mixfw.data.prepare.sharing import SharedColumns
from mixfw.data.prepare.subgroups import subgroup, subgroup_levels
from mixfw.data.provenance import Analysis
from mixfw.data.readers.nonmem import files_of_run
from mixfw.data.sources import Origin, data_origin
from mixfw.data.table import Table
from mixfw.numerics.shared_work import SharedWork
from mixfw.plan.fits import checked_fit
from mixfw.plan.parts import OutcomePlan, Plan
from mixfw.plan.records import analysis_of, column_labels, resolved_data
from mixfw.plan.truth import doubts, truth_of
from mixfw.plugin.context import Context
from mixfw.plugin.method import may_predict
from mixfw.plugin.options import FeatureFile
from mixfw.spec.entries import MethodEntry
from mixfw.spec.models import DataSpec, Validation
from mixfw.spec.registry import Registry

SMALL_SUBGROUP = 30
"""Rows, beyond one for each coefficient."""


@dataclass(frozen=True)
class Setting:
    """What a spec's variants share."""

    seed: int
    files: Files
    registry: Registry
    frame: pd.DataFrame | None = None
    validation: Validation | None = None
    main_conditions: Collection[str] | None = None
    """For a variant, the names under the main `where`."""


class Analyses:
    """The rows of each outcome, ready to be planned whole or by subgroup.

    `entries` are by their place in the spec. `spare` columns may be named by a transform and not be used.
    """

    def __init__(
        self, data: DataSpec, entries: Mapping[int, MethodEntry], setting: Setting, spare: Collection[str] = ()
    ) -> None:
        self.data, self.entries, self.setting = data, entries, setting
        with at_key("data"):
            if not data.features and (
                not entries or any(one.method.capabilities().needs_features for one in entries.values())
            ):
                raise InputError("this key is required, and should list at least 1 column or name a file.", "features")
            self.origin = data_origin(data, setting.seed, setting.files, setting.registry, setting.frame)
            with at_key("features"):
                own = {data.features: self._matrix(data.features)} if isinstance(data.features, FeatureFile) else {}
            in_file = [name for matrix in own.values() for name in matrix.block.names]
            imputations = shape(self.origin.table, data, in_file, setting.main_conditions)
            self.table = imputations[0]
            with at_key("outcome"):
                self.data = with_outcomes_by_name(data, self.table)
            self.column_labels = column_labels(data.labels, self.table, in_file)
        self.entries = self._with_files_beside(entries)
        self.inputs = {index: self._inputs(index, in_file) for index in entries}
        respond = {entry.method.capabilities().features_respond for entry in entries.values()} == {True}
        extras = Extras(self._further_columns(), own | self._further_matrices(), spare, respond, self._imputable())
        self._before_imputing = self._prepared(imputations, extras)
        self.prepared = self._imputed()
        """By outcome: one, or one for each imputation."""

    @property
    def roles(self) -> Roles:
        """Those of the first outcome."""
        return next(iter(self.prepared.values()))[0].roles

    def drop_constant_covariates(self) -> None:
        """Leave out, with a warning, the covariates that have one value in these rows."""
        self.prepared = {label: list(map(without_constant_covariates, each)) for label, each in self.prepared.items()}

    def whole(self) -> Plan:
        """The plan for all the rows."""
        return self._plan(self.prepared)

    def by(self, column: str) -> dict[str, Plan]:
        """A plan for each level of a column. A level that is too small to fit is left out, with a warning."""
        with at_key("by"):
            levels = subgroup_levels(chain(*self.prepared.values()), column)
        prepared = self._imputed(column) if self.data.impute else self.prepared
        outcomes: dict[str, list[OutcomePlan]] = {}
        unfitted, refusals = [], []
        for level, (label, each) in product(levels, prepared.items()):
            try:
                with with_context(f"Where {column} is {level}."), self._naming(label):
                    outcome = self._outcome_plan(label, [subgroup(one, column, level) for one in each])
                outcomes.setdefault(level, []).append(outcome)
            except InputError as error:
                if not (size := _size_if_small(each[0], column, level)):
                    raise
                unfitted.append(f"The subgroup where {column} is {level} was too small to fit for {label}: {size}.")
                refusals.append(error)
        if not outcomes:
            raise refusals[0]
        for outcome in (own for each in outcomes.values() for own in each):
            outcome.analysis.warnings.extend(unfitted)
        return {level: replace(self._plan_of(each), unfitted=unfitted) for level, each in outcomes.items()}

    def _with_files_beside(self, entries: Mapping[int, MethodEntry]) -> Mapping[int, MethodEntry]:
        """The entries, once their methods have seen the other files of a NONMEM run."""
        file, files = self.data.file, self.setting.files
        if not (file and self.origin.table.is_nonmem) or files.is_pattern(file.path):
            return entries
        beside = [file.path.with_name(own.name).as_posix() for own in files_of_run(files.folder / file.path)]
        outcomes = [own for own in self.data.outcomes if isinstance(own, str) and own in self.table]
        return {
            index: replace(entry, method=entry.method.with_files_beside(self.table, outcomes, beside))
            for index, entry in entries.items()
        }

    def _inputs(self, index: int, in_file: Sequence[str]) -> Inputs:
        with at_key("methods", index):
            return read_inputs(self.entries[index].method, self.table, in_file, self.setting.files)

    def _further_columns(self) -> list[str]:
        """Those that the methods' options name, and that of the folds."""
        columns = [name for inputs in self.inputs.values() for name in inputs.columns]
        if self.setting.validation and isinstance(folds := self._folds(self.setting.validation), str):
            columns.append(folds)
        return columns

    def _imputable(self) -> list[str]:
        return [
            name
            for index, entry in self.entries.items()
            for option in entry.method.capabilities().imputable
            for name in self.inputs[index].named.get(option, ())
        ]

    def _further_matrices(self) -> dict[FeatureFile, FeatureMatrix]:
        matrices = {}
        for index, inputs in self.inputs.items():
            for option, file in inputs.feature_files.items():
                with at_key("methods", index), at_option(option):
                    matrices[file] = self._matrix(file)
        return matrices

    def _prepared(self, imputations: Sequence[Table], extras: Extras) -> dict[str, list[Prepared]]:
        data, prepared, shared = self.data, {}, SharedColumns()
        with at_key("data", "outcome"):
            labels = outcome_labels(data, self.table)
        for label, outcome in zip(labels, data.outcomes, strict=True):
            with self._naming(label), at_key("data"):
                prepared[label] = [prepare(data, outcome, one, extras, self.setting.registry) for one in imputations]
            if len(labels) > 1:
                prepared[label] = [
                    replace(one, raw=shared.kept(one.raw), transformed=shared.kept(one.transformed), shared=shared)
                    for one in prepared[label]
                ]
        if self.origin.simulated:
            analysed = {*self.table.filtered_by, *(name for each in prepared.values() for name in each[0].raw)}
            with at_key("data", "missing"):
                self.origin.simulated.refuse_suspects(self.table.sources_of(sorted(analysed)))
        return prepared

    def _imputed(self, by: str | None = None) -> dict[str, list[Prepared]]:
        if not self.data.impute:
            return self._before_imputing
        if self.setting.validation:
            raise InputError(
                "`impute` draws on the outcome, so held-out rows would bring theirs to the prediction. "
                "Remove one of the two, or impute in a spec of its own.",
                "validate",
            )
        imputed = {}
        for label, (one,) in self._before_imputing.items():
            subgroups = one.table.cells(by).level_labels[one.rows] if by else None
            with self._naming(label), at_key("data"):
                imputed[label] = imputations_of(one, Context(self.setting.seed, ("impute", label)), subgroups)
        return imputed

    def _plan(self, prepared: Mapping[str, Sequence[Prepared]]) -> Plan:
        outcomes, work = [], SharedWork([imputations[0].rows for imputations in prepared.values()])
        for label, imputations in prepared.items():
            with self._naming(label), work.next_outcome():
                outcomes.append(self._outcome_plan(label, imputations))
        return self._plan_of(outcomes)

    def _plan_of(self, outcomes: list[OutcomePlan]) -> Plan:
        setting = self.setting
        resolved = {
            "seed": setting.seed,
            "defaults": "published" if setting.registry.published else "calibrated",
            "data": resolved_data(self.data, self.origin, outcomes, setting.frame is not None),
            "methods": [entry.resolved() for entry in self.entries.values()],
            **({"validate": setting.validation.model_dump(mode="json")} if setting.validation else {}),
        }
        return Plan(setting.seed, outcomes, self.origin.simulated, resolved, setting.files, setting.registry.versions)

    def _outcome_plan(self, label: str, imputations: Sequence[Prepared]) -> OutcomePlan:
        with at_key("data"):
            analysis = analysis_of(label, imputations, self.column_labels)
        fits, folds = [], []
        for index, entry in self.entries.items():
            with at_key("methods", index):
                fits.append(checked_fit(entry, imputations, self.inputs[index], self.setting.files))
        problem = imputations[0].problem
        if (validation := self.setting.validation) and (problem.matched or not problem.family.predictable):
            kind = "matched" if problem.matched else analysis.family
            analysis.warnings.append(f"`validate` skips a {kind} outcome: it has no single value to predict.")
        elif validation:
            stated, ctx = self._folds(validation), Context(self.setting.seed, ("validate", label))
            with at_key("validate"):
                folds = [common_folds(prepared, stated, ctx.rng()) for prepared in imputations]
            if not any(may_predict(entry.method) for entry in self.entries.values()):
                analysis.warnings.append("No method predicts, so `validate` gives only the covariates' own error.")
        truth = _truth(self.origin, imputations[0], analysis)
        acting = truth["feature"].values[truth["truth"].values].tolist() if truth else None
        analysis = replace(
            analysis,
            files=dict(self.setting.files.matched),
            acting=acting,
            folds=int(folds[0].max()) + 1 if folds else 0,
        )
        return OutcomePlan(fits, analysis, imputations, folds, truth)

    def _matrix(self, file: FeatureFile) -> FeatureMatrix:
        if self.data.id is None:
            raise InputError(
                f"{file.path.name} is joined to the table on `id`, and never by position. "
                "Name the column that holds its ids as `data.id`."
            )
        return self.setting.files.matrix(file, self.origin.table, self.data.id, self.data.missing)

    def _folds(self, validation: Validation) -> int | str:
        """Their number, or their column as the table spells it."""
        with at_key("validate", "folds"):
            return self.table.name_of(validation.folds) if isinstance(validation.folds, str) else validation.folds

    def _naming(self, outcome: str) -> AbstractContextManager[None]:
        return with_context(f"With the outcome {outcome}." if isinstance(self.data.outcome, list) else "")


def _size_if_small(prepared: Prepared, column: str, level: str) -> str:
    """Such as `it has 3 rows`, for a subgroup whose size may explain its refusal. Otherwise empty."""
    problem, rows = prepared.problem, np.flatnonzero(prepared.table.cells(column).level_labels[prepared.rows] == level)
    if len(rows) < min(SMALL_SUBGROUP + len(problem.terms) + len(problem.features), problem.n_rows / 2):
        return f"it has {counted(len(rows), 'row')}"
    if not problem.family.has_event:
        return ""
    events = int((problem.event or problem.outcome).values[rows].sum())
    if 0 < events < len(rows):
        return ""
    return f"{'all' if events else 'none'} of its {len(rows):,} rows have the event"


def _truth(origin: Origin, prepared: Prepared, analysis: Analysis) -> xr.Dataset | None:
    simulation = origin.simulated.simulation if origin.simulated else None
    if simulation is None or (truth := simulation.truths.get(prepared.problem.outcome.name)) is None:
        return None
    analysis.warnings.extend(doubts(truth, prepared))
    return truth_of(truth, simulation.table, prepared)
