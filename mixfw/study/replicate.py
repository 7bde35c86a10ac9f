"""A worker's task: draw one data set, and fit the methods to it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import xarray as xr

from mixfw.context import Context
from mixfw.fitting import FORESEEN, Step, context_for, failure, fitted, selected, take_step
from mixfw.packing import pack, unpack
from mixfw.plan import Fit
from mixfw.plan.analysis import Analyses
from mixfw.plan.fits import checked_fit
from mixfw.registry import installed
from mixfw.results import JOINT_VARIABLES
from mixfw.selection import RULES_OWN_PREFIX
from mixfw.study.design import Recipe
from mixfw.study.records import Record, Replicate, Slot
from mixfw.study.truths import truth_record

KEPT_VARIABLES = ("score", "sign", "selected", *JOINT_VARIABLES)
# A whole result is kept if it is small, or small for the time that it took. Any other is cheaper to fit again.
KEPT_BYTES = 10_000
KEPT_BYTES_PER_SECOND = 1_000_000
QUICKEST_COMPRESSION = 1


@dataclass(frozen=True)
class ReplicateTask:
    recipe: Recipe
    scenario: int
    number: int
    wanted: Sequence[Slot]
    fit_of: Sequence[int]
    """For each model, the model whose fit it shares."""
    kept: Mapping[Slot, bytes] | None
    """The fits of an earlier run. None where nothing is to be kept."""

    def __call__(self) -> Replicate:
        fits: dict[Slot, Step[xr.Dataset] | Exception] = {}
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

    def _record(self, slot: Slot, analyses: Analyses, fits: dict[Slot, Step[xr.Dataset] | Exception]) -> Record:
        entry, shared = self.recipe.entries[slot.model], Slot("fit", slot.outcome, self.fit_of[slot.model])
        try:
            fit = checked_fit(entry, analyses.prepared[slot.outcome], analyses.inputs[slot.model], self.recipe.files)
            ctx = context_for(fit, analyses.setting.seed)
            if shared not in fits:
                fits[shared] = self._fitted(shared, fit, ctx)
            if isinstance(step := fits[shared], Exception):
                return _failed(step)
            selection = take_step(partial(selected, fit, step.replay(ctx)), ctx)
        except Exception as error:
            return _failed(error)
        variables = selection.value.variables
        values = {str(name): own.values for name, own in variables.items() if _is_kept(str(name), own)}
        scale = variables["joint"].attrs["scale"] if "joint" in variables else ""
        return Record(values, ctx.warnings, scale, step.seconds + selection.seconds)

    def _fitted(self, slot: Slot, fit: Fit, ctx: Context) -> Step[xr.Dataset] | Exception:
        if self.kept and slot in self.kept:
            return Step(*unpack(zlib.decompress(self.kept[slot])))
        try:
            return take_step(lambda own: fitted(fit, own).to_dataset(), ctx)
        except Exception as error:
            return error

    def _worth_keeping(self, fits: Mapping[Slot, Step[xr.Dataset] | Exception]) -> dict[Slot, bytes]:
        return {
            slot: zlib.compress(pack(step), QUICKEST_COMPRESSION)
            for slot, step in fits.items()
            if self.kept is not None and slot not in self.kept and not isinstance(step, Exception)
            if step.value.nbytes <= max(KEPT_BYTES, KEPT_BYTES_PER_SECOND * step.seconds)
        }


def _is_kept(name: str, own: xr.Variable) -> bool:
    is_the_rules = name.startswith(RULES_OWN_PREFIX) and own.dims == ("feature",) and own.dtype.kind in "biuf"
    return name in KEPT_VARIABLES or is_the_rules


def _failed(error: Exception, opening: str = "") -> Record:
    return Record({}, error=opening + failure(error), is_final=isinstance(error, FORESEEN))
