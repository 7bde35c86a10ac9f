"""Carries out a study, and gathers its records into one tree as they arrive."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import xarray as xr

from mixfw.base.wording import as_stated, counted
from mixfw.engine.cache import Cache
from mixfw.engine.outcomes import stack
from mixfw.engine.store import json_attrs, root_attrs
from mixfw.engine.workers import Workers
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin.context import Progress
from mixfw.plugin.results import (
    JOINT_PERCENTILES,
    JOINT_VARIABLES,
    MEANINGS,
    OUTCOME,
    Variables,
    percentile_axis,
    variable,
)
from mixfw.study.grid import is_numeric
from mixfw.study.ledger import Ledger
from mixfw.study.performance import performance
from mixfw.study.planning import Study
from mixfw.study.replicate import Replicate, ReplicateRecord, Slot

DATA_SET = ("scenario", "replicate")
FIT = (*DATA_SET, "model")
MOST_MESSAGES = 5
WORDS_OF_A_KIND = 8
_NUMBER = re.compile(r"\d[\d,.]*")

TRUTHS = {
    "truth": ("feature", bool, "whether the feature acts on the outcome"),
    "null": ("feature", bool, "whether the feature is known not to act"),
    "true_joint": ("percentile", float, f"true {MEANINGS['joint']}"),
    "true_joint_binned": ("percentile", float, "true joint effect as a regression on quartile scores sees it"),
}
ANSWERS = {
    "score": ("feature", float, MEANINGS["score"]),
    "sign": ("feature", np.int8, MEANINGS["sign"]),
    "selected": ("feature", bool, MEANINGS["selected"]),
    "signal": ("feature", np.int32, MEANINGS["signal"]),
    **{name: ("percentile", float, MEANINGS[name]) for name in JOINT_VARIABLES},
}
FACTS = {
    "failed": (bool, "whether the fit failed or its data set was refused"),
    "warned": (bool, "whether the fit gave a warning"),
    "seconds": (float, "time that the fit and its selection took"),
}


def run_study(
    study: Study, workers: Workers, cache: Cache, progress: Progress, tell: Callable[[str], None]
) -> xr.DataTree:
    """A fit that fails is counted, and the study goes on."""
    ledger, collectors = Ledger(study, cache), {outcome: Collector(study) for outcome in study.outcomes}

    def collect(replicate: Replicate) -> int:
        for slot, record in replicate.records.items():
            collectors[slot.outcome].add(replicate.scenario, replicate.number, slot, record)
        return sum(slot.kind == "selection" for slot in replicate.records)

    if reused := sum(map(collect, ledger.earlier())):
        tell(f"Reused {reused:,} of the {study.n_results:,} results from earlier runs.")
    count = ledger.n_tasks
    progress("study", "data sets", 0, count)
    try:
        with one_blas_thread():
            for done, replicate in enumerate(workers.as_finished(ledger.tasks(), count), 1):
                collect(replicate)
                ledger.add(replicate)
                progress("study", "data sets", done, count)
    finally:
        ledger.write_all()
    return _finished(study, {outcome: own.dataset() for outcome, own in collectors.items()})


def _finished(study: Study, replicates: dict[str, xr.Dataset]) -> xr.DataTree:
    by_outcome: dict[str, dict[str, xr.DataTree]] = defaultdict(dict)
    for outcome, own in replicates.items():
        datasets = {"replicates": own, "performance": performance(own, study)}
        grid = _grid_coordinates(study, {OUTCOME, *own.variables, *datasets["performance"].variables})
        for name, dataset in datasets.items():
            by_outcome[name][outcome] = xr.DataTree(dataset.assign_coords(grid))
    groups = {
        name: stack(each) if study.record.listed else each[study.outcomes[0]] for name, each in by_outcome.items()
    }
    attrs = root_attrs(study.record, study.example.files.sha256, study.example.versions)
    attrs |= json_attrs(rules={own.name: [own.rule.describe(), own.rule.guarantee()] for own in study.entries})
    return xr.DataTree(xr.Dataset(attrs=attrs), groups)


def _grid_coordinates(study: Study, taken: Collection[object]) -> Variables:
    coordinates = {}
    for key in study.grid:
        values = [scenario.values[key] for scenario in study.scenarios]
        labels = values if is_numeric(values) else list(map(as_stated, values))
        coordinates[f"grid_{key}" if key in taken else key] = variable("scenario", labels, f"the simulator's {key}")
    return coordinates


class Messages:
    """Counts messages by their opening words, and keeps of each kind the one from the earliest replicate."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, tuple[tuple[int, int], str]] = {}

    def add(self, messages: Iterable[str], place: tuple[int, int]) -> None:
        """Count one fit's messages. `place` is its scenario and its replicate."""
        kinds = {" ".join(_NUMBER.sub("#", message).split()[:WORDS_OF_A_KIND]): message for message in messages}
        self._counts.update(kinds.keys())
        for kind, message in kinds.items():
            self._first[kind] = min(self._first.get(kind, (place, message)), (place, message))

    def lines(self, opening: str, total: int) -> list[str]:
        """A sentence for each of the commonest kinds, out of `total` data sets."""
        kinds = sorted(self._counts, key=lambda kind: (-self._counts[kind], kind))
        lines = [
            f"{opening} {self._counts[kind]:,} of {total:,} data sets, such as: {self._first[kind][1]}"
            for kind in kinds[:MOST_MESSAGES]
        ]
        if rest := len(kinds[MOST_MESSAGES:]):
            lines.append(f"{opening} some data sets in {counted(rest, 'rarer way')}.")
        return lines


class Collector:
    """Builds one outcome's group `replicates`."""

    def __init__(self, study: Study) -> None:
        self._study, self._names = study, [entry.name for entry in study.entries]
        places = {name: place for place, name in enumerate(study.features)}
        self._places = [np.array([places[name] for name in scenario.features]) for scenario in study.scenarios]
        self._sizes = {
            "scenario": len(study.scenarios),
            "replicate": study.replicates,
            "model": len(study.entries),
            "feature": len(places),
            "percentile": len(JOINT_PERCENTILES),
        }
        self._variables: Variables = {}
        for dims, described in ((DATA_SET, TRUTHS), (FIT, ANSWERS)):
            for name, (dim, dtype, meaning) in described.items():
                self._allot(name, (*dims, dim), dtype, meaning)
        for name, (dtype, meaning) in FACTS.items():
            self._allot(name, FIT, dtype, meaning)
        self._scales: dict[tuple[int, int | None], set[str]] = {}
        self._warnings = {model: Messages() for model in (None, *range(len(study.entries)))}
        self._errors = [Messages() for _ in study.entries]

    def add(self, scenario: int, number: int, slot: Slot, record: ReplicateRecord) -> None:
        """Put one record in its place. Replicates are numbered from 1."""
        model = None if slot.kind == "truth" else slot.model
        at = (scenario, number - 1) if model is None else (scenario, number - 1, model)
        for name, values in record.values.items():
            if name not in self._variables:
                self._allot(name, (*FIT, "feature"), float, f"{name} of the model's rule")
            by_feature = self._variables[name].dims[-1] == "feature"
            self._variables[name].data[at][self._places[scenario] if by_feature else slice(None)] = values
        if record.scale:
            self._scales.setdefault((scenario, model), set()).add(record.scale)
        self._warnings[model].add(record.warnings, (scenario, number))
        if model is not None:
            self._variables["warned"].data[at] = bool(record.warnings)
            if record.error is None:
                self._variables["seconds"].data[at] = record.seconds
            else:
                self._variables["failed"].data[at] = True
                self._errors[model].add([record.error], (scenario, number))

    def dataset(self) -> xr.Dataset:
        """The group, with its warnings and failures counted."""
        study, scenarios = self._study, range(len(self._study.scenarios))
        seeds = [[one.recipe.seed_of(number + 1) for number in range(study.replicates)] for one in study.scenarios]
        capabilities = [entry.method.capabilities() for entry in study.entries]
        scales = [[self._scale(scenario, model) for model in range(len(self._names))] for scenario in scenarios]
        coords = {
            "scenario": variable("scenario", [scenario.label for scenario in study.scenarios], "the grid's values"),
            "replicate": variable("replicate", np.arange(study.replicates) + 1, "the data set's number"),
            "model": variable("model", self._names, "the method's name in the spec"),
            "feature": variable("feature", study.features, "feature"),
            **percentile_axis(),
            "kind": variable("model", [can.score_kind for can in capabilities], "kind of score"),
            "rule": variable("model", [entry.rule.use for entry in study.entries], "selection rule"),
            "caveats": variable("model", list(study.caveats.values()), "what the model was fitted without"),
            "binned": variable("model", [can.scores_quantiles for can in capabilities], "whether it scores quantiles"),
            "scale": variable(("scenario", "model"), scales, "scale of joint"),
            "true_scale": variable("scenario", [self._scale(one, None) for one in scenarios], "scale of true_joint"),
        }
        variables = {name: self._variables[name] for name in sorted(self._variables, key=_listed_first)}
        variables["seed"] = variable(
            DATA_SET, seeds, "the seed with which a spec without `study` repeats the replicate"
        )
        return xr.Dataset(variables, coords, json_attrs(warnings=self._lines()))

    def _allot(self, name: str, dims: tuple[str, ...], dtype: Any, meaning: str) -> None:
        empty = np.full([self._sizes[dim] for dim in dims], np.nan if dtype is float else 0, dtype)
        self._variables[name] = variable(dims, empty, meaning)

    def _scale(self, scenario: int, model: int | None) -> str:
        return " or ".join(sorted(self._scales.get((scenario, model), ())))

    def _lines(self) -> list[str]:
        total = self._sizes["scenario"] * self._sizes["replicate"]
        lines = self._warnings[None].lines("A warning came with", total)
        for model, name in enumerate(self._names):
            lines += self._errors[model].lines(f"{name} failed on", total)
            lines += self._warnings[model].lines(f"{name} warned on", total)
        return lines


def _listed_first(name: str) -> str:
    """The rules' own variables arrive in any order."""
    return "" if name in TRUTHS | ANSWERS | FACTS else name
