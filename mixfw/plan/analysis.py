"""Plans one `data` section: the spec's own, or a variant's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from mixfw.assembly.files import Files
from mixfw.assembly.matrices import FeatureMatrix
from mixfw.assembly.shaping import shape
from mixfw.assembly.sheet import Sheet, keys
from mixfw.context import Context
from mixfw.errors import InputError, noting, under
from mixfw.options import FeatureFile
from mixfw.plan.fits import checked_fit
from mixfw.plan.parts import OutcomePlan, Plan
from mixfw.plan.records import analysis_of, column_labels, resolved_data
from mixfw.prepare import Extras, prepare
from mixfw.prepare.folds import deal_folds
from mixfw.prepare.inputs import Inputs, read_inputs, under_option
from mixfw.prepare.prepared import Prepared
from mixfw.prepare.roles import outcome_labels
from mixfw.prepare.subgroups import subgroups
from mixfw.registry import Registry
from mixfw.sources import Origin, data_origin
from mixfw.spec import DataSpec, MethodEntry, Validation
from mixfw.truth import truth_of


@dataclass(frozen=True)
class Setting:
    """What a spec's variants share."""

    seed: int
    files: Files
    registry: Registry
    frame: pd.DataFrame | None = None
    validation: Validation | None = None


class Analyses:
    """The rows of each outcome, ready to be planned whole or by subgroup.

    `entries` are by their place in the spec. `spare` columns may be named by a transform and not be used.
    """

    def __init__(
        self, data: DataSpec, entries: Mapping[int, MethodEntry], setting: Setting, spare: Collection[str] = ()
    ) -> None:
        self.data, self.entries, self.setting = data, entries, setting
        with under("data"):
            self.origin = data_origin(data, setting.seed, setting.files, setting.registry, setting.frame)
            with under("features"):
                matrices = self._matrices([data.features] if isinstance(data.features, FeatureFile) else [])
            in_file = [name for matrix in matrices.values() for name in matrix.block.names]
            imputations = list(shape(self.origin.sheet, data, in_file).values())
            self.sheet = imputations[0].sheet
            self.labels = column_labels(data.labels, self.sheet, in_file)
            with under("outcome"):
                labels = outcome_labels(data, self.sheet)
        self.inputs: dict[int, Inputs] = {}
        for index, entry in entries.items():
            with under("methods", index):
                self.inputs[index] = read_inputs(entry.method, self.sheet, in_file, setting.files)
                for option, file in self.inputs[index].feature_files.items():
                    with under_option(option):
                        matrices |= self._matrices([file])
        columns = [name for inputs in self.inputs.values() for name in inputs.columns]
        extras = Extras([*columns, *self._fold_column()], matrices, spare)
        self.prepared: dict[str, list[Prepared]] = {}
        for label, outcome in zip(labels, data.outcomes, strict=True):
            with self._naming(label), under("data"):
                self.prepared[label] = [prepare(data, outcome, one, extras, setting.registry) for one in imputations]

    def whole(self) -> Plan:
        return self._plan(self.prepared)

    def by(self, column: str) -> dict[str, Plan]:
        with under("by"):
            split = {label: [subgroups(one, column) for one in each] for label, each in self.prepared.items()}
            levels = [list(groups) for each in split.values() for groups in each]
            if any(own != levels[0] for own in levels):
                raise InputError(f"the outcomes or imputations differ in their levels of {column}. Merge rare ones.")
        plans = {}
        for level in levels[0]:
            with noting(f"Where {column} is {level}."):
                plans[level] = self._plan({label: [groups[level] for groups in each] for label, each in split.items()})
        return plans

    def _plan(self, prepared: Mapping[str, Sequence[Prepared]]) -> Plan:
        setting, outcomes = self.setting, []
        for label, imputations in prepared.items():
            with self._naming(label):
                outcomes.append(self._outcome_plan(label, imputations))
        resolved = {
            "seed": setting.seed,
            "data": resolved_data(self.data, self.origin, outcomes, setting.frame is not None),
            "methods": [entry.resolved() for entry in self.entries.values()],
            **({"validate": setting.validation.model_dump(mode="json")} if setting.validation else {}),
        }
        listed, versions = isinstance(self.data.outcome, list), setting.registry.versions
        return Plan(setting.seed, outcomes, listed, self.origin.simulated, resolved, setting.files.sha256, versions)

    def _outcome_plan(self, label: str, imputations: Sequence[Prepared]) -> OutcomePlan:
        with under("data"):
            analysis = analysis_of(imputations, self.labels)
        fits, folds = [], []
        for index, entry in self.entries.items():
            with under("methods", index):
                fits.append(checked_fit(entry, imputations, self.inputs[index], self.setting.files))
        if validation := self.setting.validation:
            with under("validate"):
                ctx = Context(self.setting.seed, ("validate", label))
                stated = self._fold_column()[0] if isinstance(validation.folds, str) else validation.folds
                folds = [deal_folds(prepared, stated, ctx.rng()) for prepared in imputations]
        return OutcomePlan(label, fits, analysis, imputations, folds, _truth(self.origin, imputations[0]))

    def _matrices(self, files: Sequence[FeatureFile]) -> dict[FeatureFile, FeatureMatrix]:
        return {file: _joined_matrix(file, self.data, self.origin.sheet, self.setting.files) for file in files}

    def _fold_column(self) -> list[str]:
        folds = self.setting.validation and self.setting.validation.folds
        with under("validate", "folds"):
            return [self.sheet.name_of(folds)] if isinstance(folds, str) else []

    @contextmanager
    def _naming(self, outcome: str) -> Iterator[None]:
        with noting(f"With the outcome {outcome}." if isinstance(self.data.outcome, list) else ""):
            yield


def _joined_matrix(file: FeatureFile, data: DataSpec, sheet: Sheet, files: Files) -> FeatureMatrix:
    if data.id is None:
        raise InputError(
            f"{file.path.name} is joined to the table on `id`, and never by position. "
            "Name the column that holds its ids as `data.id`."
        )
    return files.matrix(file, keys(sheet.cells(data.id)), sheet.source, data.missing)


def _truth(origin: Origin, prepared: Prepared) -> xr.Dataset | None:
    simulation = origin.simulated.simulation if origin.simulated else None
    if simulation is None or (truth := simulation.truths.get(prepared.problem.outcome.name)) is None:
        return None
    return truth_of(truth, simulation.table, prepared)
