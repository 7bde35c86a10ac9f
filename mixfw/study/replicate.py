"""A worker's task: draw one data set, fit the methods to it, and keep the little that a study needs."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixfw.data.prepare.prepared import Prepared
from mixfw.engine.cache import pack, unpack
from mixfw.engine.fitting import (
    FORESEEN,
    FinishedWork,
    context_for,
    do_work,
    failure_text,
    fit_and_pool,
    select_features,
)
from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.plan import PlannedFit
from mixfw.plan.analysis import Analyses
from mixfw.plan.fits import checked_fit
from mixfw.plan.truth import acting, doubts, mixed_in, reference_table, scale_of, true_joint, typical
from mixfw.plugin.columns import Columns, Values, is_text
from mixfw.plugin.context import Context
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import JOINT_PERCENTILES, JOINT_VARIABLES
from mixfw.plugin.simulator import Simulation, Truth
from mixfw.spec.registry import installed
from mixfw.study.planning import Recipe

KEPT_VARIABLES = ("score", "sign", "selected", *JOINT_VARIABLES)
# A whole result is kept if it is small, or small for the time that it took. Any other is cheaper to fit again.
KEPT_BYTES = 10_000
KEPT_BYTES_PER_SECOND = 1_000_000
QUICKEST_COMPRESSION = 1

QUARTILES = 4
MEDIAN = 50
MOST_FEATURES_BINNED = 500
TIED_QUARTILES = (
    "Ties, such as non-detects, fill a quartile of some feature. `true_joint_binned` keeps every cut, so for a method "
    "that drops tied cuts, part of the bias is that of another estimand."
)


FitOrError = FinishedWork[xr.DataTree] | Exception


class Slot(NamedTuple):
    """One thing to know of each replicate. `model` is a place in the spec's `methods`."""

    kind: Literal["truth", "selection", "fit"]
    outcome: str
    model: int = 0


class ReplicateRecord(NamedTuple):
    """What a study keeps of one replicate's truth, or of one method's result on it."""

    values: Mapping[str, NDArray[Any]]
    """Over the features or over the percentiles."""
    warnings: Sequence[str] = ()
    scale: str = ""
    """That of the joint effect."""
    seconds: float = 0.0
    error: str | None = None
    is_final: bool = True
    """False after an error that another try might not meet, such as a lack of memory."""


class Replicate(NamedTuple):
    """What a worker sends back for one data set."""

    scenario: int
    number: int
    records: dict[Slot, ReplicateRecord]
    fits: dict[Slot, bytes]
    """Whole results, packed, on which a later rule needs no refit."""


@dataclass(frozen=True)
class ReplicateTask:
    """Call it to draw one data set and work out the slots that are `wanted`."""

    recipe: Recipe
    scenario: int
    number: int
    wanted: Sequence[Slot]
    fit_of: Sequence[int]
    """For each model, the model whose fit it shares."""
    kept: Mapping[Slot, bytes] | None
    """The fits of an earlier run. None where nothing is to be kept."""

    def __call__(self) -> Replicate:
        fits: dict[Slot, FitOrError] = {}
        try:
            analyses = self.recipe.analyses(self.number, installed())
            drawn = analyses.origin.simulated
            assert drawn is not None
            truths = {label: truth_record(drawn.simulation, each[0]) for label, each in analyses.prepared.items()}
        except Exception as error:
            records = dict.fromkeys(self.wanted, _failed(error, "the data set was refused: "))
        else:
            records = {
                slot: truths[slot.outcome] if slot.kind == "truth" else self._record(slot, analyses, fits)
                for slot in self.wanted
            }
        return Replicate(self.scenario, self.number, records, self._worth_keeping(fits))

    def _record(self, slot: Slot, analyses: Analyses, fits: dict[Slot, FitOrError]) -> ReplicateRecord:
        entry, shared = self.recipe.entries[slot.model], Slot("fit", slot.outcome, self.fit_of[slot.model])
        try:
            fit = checked_fit(entry, analyses.prepared[slot.outcome], analyses.inputs[slot.model], self.recipe.files)
            ctx = context_for(fit, analyses.setting.seed)
            if shared not in fits:
                fits[shared] = self._fitted(shared, fit, ctx)
            if isinstance(step := fits[shared], Exception):
                return _failed(step)
            selection = do_work(partial(select_features, fit, step.replay(ctx)), ctx)
        except Exception as error:
            return _failed(error)
        variables = selection.value.variables
        values = {str(name): own.values for name, own in variables.items() if _is_kept(str(name), own)}
        scale = variables["joint"].attrs["scale"] if "joint" in variables else ""
        return ReplicateRecord(values, ctx.warnings, scale, step.seconds + selection.seconds)

    def _fitted(self, slot: Slot, fit: PlannedFit, ctx: Context) -> FitOrError:
        if self.kept and slot in self.kept:
            return FinishedWork(*unpack(zlib.decompress(self.kept[slot])))
        try:
            return do_work(partial(fit_and_pool, fit), ctx)
        except Exception as error:
            return error

    def _worth_keeping(self, fits: Mapping[Slot, FitOrError]) -> dict[Slot, bytes]:
        return {
            slot: zlib.compress(pack(step), QUICKEST_COMPRESSION)
            for slot, step in fits.items()
            if self.kept is not None and slot not in self.kept and not isinstance(step, Exception)
            if step.value.nbytes <= max(KEPT_BYTES, KEPT_BYTES_PER_SECOND * step.seconds)
        }


def _is_kept(name: str, own: xr.Variable) -> bool:
    is_the_rules = own.attrs.get("role") == "selection" and own.dims == ("feature",) and own.dtype.kind in "biuf"
    return name in KEPT_VARIABLES or is_the_rules


def _failed(error: Exception, opening: str = "") -> ReplicateRecord:
    return ReplicateRecord({}, error=opening + failure_text(error), is_final=isinstance(error, FORESEEN))


def truth_record(simulation: Simulation, prepared: Prepared) -> ReplicateRecord:
    """Which features act on the prepared outcome, and their true joint effect."""
    problem = prepared.problem
    if (truth := simulation.truths.get(problem.outcome.name)) is None:
        return ReplicateRecord(
            {}, [*prepared.warnings, f"{problem.outcome.name} has no `signal`, so its truth is unknown."]
        )
    acts = acting(truth, prepared)
    values: dict[str, Values] = {"truth": acts, "null": ~acts}
    if truth.signal and not truth.categories:
        table = reference_table(simulation.table, prepared)
        values["true_joint"] = true_joint(truth, table, prepared)
        values["true_joint_binned"] = _binned(truth, table, problem, mixed_in(prepared))
    warnings = [*prepared.warnings, *doubts(truth, prepared)]
    if np.nan_to_num(values.get("true_joint_binned", 0)).any() and _has_tied_quartiles(problem.features.uncensored):
        warnings.append(TIED_QUARTILES)
    return ReplicateRecord(values, warnings, scale_of(truth, prepared))


def _has_tied_quartiles(features: Floats) -> bool:
    cuts = np.column_stack([features.min(axis=0), quantile_cuts(features, QUARTILES)])
    return not np.diff(cuts).all()


def _binned(truth: Truth, table: Columns, problem: Problem, partners: set[str]) -> Floats:
    """What a regression on the features' quartile scores finds in their part of the signal, with no noise."""
    features = problem.feature_names
    if truth.signal is None or not {*features} & {*truth.active}:
        return np.zeros(len(JOINT_PERCENTILES))
    too_many = len(features) > min(MOST_FEATURES_BINNED, problem.n_rows - len(problem.terms))
    if too_many or any(is_text(table[name]) for name in features):
        return np.full(len(JOINT_PERCENTILES), np.nan)
    still = {name: typical(table[name], [MEDIAN]).repeat(problem.n_rows) for name in truth.active}
    moving, covariates = {*features, *partners}, {covariate.name for covariate in problem.covariates}
    # Columns that the spec leaves out are held still, so that a missed confounder shows as bias, and not as truth.
    # The covariates' own part is taken off, so that only their modification of the features' effects remains.
    signal = truth.signal({**table, **{name: still[name] for name in still.keys() - moving - covariates}})
    signal = signal - truth.signal({**table, **{name: still[name] for name in still.keys() - (covariates - moving)}})
    matrix = problem.features.uncensored
    cuts = quantile_cuts(matrix, QUARTILES)
    root = np.sqrt(problem.sampling.weights)
    design = np.column_stack([problem.scores(cuts), problem.design]) * root[:, None]
    slopes = np.linalg.lstsq(design, signal * root)[0][: len(features)]
    along = quantile_scores(np.percentile(matrix, JOINT_PERCENTILES, axis=0), cuts) @ slopes
    return along - along[0]
