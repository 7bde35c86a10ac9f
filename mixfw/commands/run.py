"""From a spec to its results and their folder, for Python and the command line alike; and the report alone."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.garbage import collecting_seldom
from mixfw.base.wording import listing
from mixfw.engine import store
from mixfw.engine.cache import Cache, pack
from mixfw.engine.runner import Runner
from mixfw.engine.versions import report_versions
from mixfw.engine.workers import ClusterWorkers, LocalWorkers, Workers
from mixfw.plan import Plan, make_plan
from mixfw.plugin import Method, Plugin
from mixfw.plugin.context import Progress
from mixfw.report.folder import check_folder, digest_of_files, refuse_replacing, write_folder
from mixfw.report.study_summary import StudySummary, summarise
from mixfw.report.summary import RunSummary
from mixfw.spec.registry import installed
from mixfw.spec.source import Source
from mixfw.study.planning import Study, plan_study
from mixfw.study.running import run_study


@collecting_seldom()
def plan_work(source: Source, frame: pd.DataFrame | None = None) -> Plan | Study:
    """Check a spec against its data, and work out what to fit. `frame` stands in for `data.path`."""
    with source.located():
        is_study = source.spec.study is not None
    return plan_study(source, installed(), frame) if is_study else make_plan(source, installed(), frame)


def _silent(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Execution:
    """Where the work runs, where its files go, and who is told of it."""

    out: Path | None = None
    jobs: int | None = None
    cluster: str | None = None
    progress: Progress = _silent
    tell: Callable[[str], None] = _silent

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}. Leave it out to use every core.")
        if self.jobs is not None and self.cluster is not None:
            raise InputError("`jobs` counts this machine's workers, and a cluster has its own. Leave out one of them.")
        if self.out:
            check_folder(self.out)

    def run(self, work: Plan | Study, described: bool = True) -> RunSummary | StudySummary:
        """Do the work, and write its folder if there is one. `described` is as for `Runner.run`."""
        plan, cache = work.example if isinstance(work, Study) else work, Cache(self.out)
        if self.out:
            refuse_replacing(plan.files.paths, self.out)
        with self._workers(plan) as workers:
            if isinstance(work, Study):
                tree = run_study(work, workers, cache, self.progress, self.tell)
            else:
                runner = Runner(workers, cache, self.progress, self.tell)
                tree = runner.run(work, described)
                if runner.reused:
                    self.tell(f"Reused from earlier runs: {listing(runner.reused)}.")
        summary = summarise(tree, [plugin for plugin in _plugins(plan) if isinstance(plugin, Method)])
        if self.out:
            self.progress("report", "drawing", 0, 1)
            _write_unless_current(self.out, summary, cache, list(_plugins(plan)))
            cache.prune()
        return summary

    def _workers(self, plan: Plan) -> Workers:
        if self.cluster is None:
            return LocalWorkers(self.jobs)
        workers = ClusterWorkers(self.cluster, _plugins(plan))
        self.tell(workers.describe())
        return workers


def _write_unless_current(
    folder: Path, summary: RunSummary | StudySummary, cache: Cache, plugins: list[Plugin]
) -> None:
    """Nothing is drawn again while the results, the code that draws them and the folder's files are as they were."""
    key = cache.key("report", hashlib.sha256(pack(summary.tree)).hexdigest(), plugins, report_versions())
    if (earlier := cache.read(key)) and earlier["files"] == digest_of_files(folder):
        summary.warnings[:] = earlier["warnings"]
    else:
        write_folder(folder, summary)
        cache.write(key, {"files": digest_of_files(folder), "warnings": summary.warnings})


def rebuild_report(folder: Path, outcomes: Sequence[str] = ()) -> RunSummary | StudySummary:
    """Write the page, the tables and the figures anew from the folder's results.nc, which stays as it is."""
    check_folder(folder, with_results=False)
    summary = summarise(store.load(folder / store.FILE_NAME), chosen=outcomes)
    write_folder(folder, summary, with_results=False)
    return summary


def _plugins(plan: Plan) -> Iterator[Plugin]:
    for own in (plan, *plan.variants.values()):
        yield from [own.simulated.simulator] if own.simulated else []
        yield from own.outcomes[0].transforms
        yield from (plugin for fit in own.outcomes[0].fits for plugin in (fit.entry.method, fit.entry.rule))
