"""Carries out a study, and puts its results into one tree."""

from collections.abc import Callable, Collection

import xarray as xr

from mixfw.base.wording import as_stated
from mixfw.engine.cache import Cache
from mixfw.engine.outcomes import stack
from mixfw.engine.store import json_attrs, root_attrs
from mixfw.engine.workers import Workers
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin.context import Progress
from mixfw.plugin.results import OUTCOME, Variables, variable
from mixfw.study.collector import Collector
from mixfw.study.grid import is_numeric
from mixfw.study.ledger import Ledger
from mixfw.study.performance import performance
from mixfw.study.planning import Study
from mixfw.study.replicate import Replicate

GROUPS = ("replicates", "performance")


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
    outcomes = {}
    for outcome, own in replicates.items():
        datasets = own, performance(own, study)
        grid = _grid_coordinates(study, {OUTCOME, *(name for dataset in datasets for name in dataset.variables)})
        outcomes[outcome] = {name: dataset.assign_coords(grid) for name, dataset in zip(GROUPS, datasets, strict=True)}
    by_outcome = {name: {outcome: xr.DataTree(own[name]) for outcome, own in outcomes.items()} for name in GROUPS}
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
