"""From a spec to its results and their folder, for Python and the command line alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.engine.cache import Cache
from mixfw.engine.cluster import ClusterWorkers
from mixfw.engine.runner import Runner
from mixfw.engine.workers import LocalWorkers, Workers
from mixfw.plan import Plan, make_plan
from mixfw.plugin import Plugin
from mixfw.plugin.context import Progress
from mixfw.report.folder import check_folder, refuse_replacing, write_folder
from mixfw.report.study.summary import StudySummary, summarise_study
from mixfw.report.summary import Summary, summarise
from mixfw.spec.registry import installed
from mixfw.spec.source import Source
from mixfw.study.planning import Study, plan_study
from mixfw.study.running import run_study


def plan_work(source: Source, frame: pd.DataFrame | None = None) -> Plan | Study:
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

    def run(self, work: Plan | Study) -> Summary | StudySummary:
        if self.out:
            refuse_replacing((work.example if isinstance(work, Study) else work).files.paths, self.out)
        return self.study(work) if isinstance(work, Study) else self.analysis(work)

    def analysis(self, plan: Plan) -> Summary:
        cache = Cache(self.out)
        with self._workers(plan) as workers:
            runner = Runner(workers, cache, self.progress)
            tree = runner.run(plan)
        if runner.reused:
            self.tell(f"Reused from earlier runs: {listing(runner.reused)}.")
        summary = summarise(tree, plan)
        self._write(summary, cache)
        return summary

    def study(self, study: Study) -> StudySummary:
        cache = Cache(self.out)
        with self._workers(study.example) as workers:
            tree = run_study(study, workers, cache, self.progress, self.tell)
        summary = summarise_study(study, tree)
        self._write(summary, cache)
        return summary

    def _write(self, summary: Summary | StudySummary, cache: Cache) -> None:
        if self.out is None:
            return
        from mixfw.report.contents import run_page  # matplotlib is slow to import, and many runs write no folder
        from mixfw.report.study.page import study_page

        self.progress("report", "drawing", 0, 1)
        page = study_page(summary) if isinstance(summary, StudySummary) else run_page(summary)
        write_folder(self.out, summary.tree, page)
        cache.prune()

    def _workers(self, plan: Plan) -> Workers:
        if self.cluster is None:
            return LocalWorkers(self.jobs)
        workers = ClusterWorkers(self.cluster, _plugins(plan))
        self.tell(workers.describe())
        return workers


def _plugins(plan: Plan) -> Iterator[Plugin]:
    for own in (plan, *plan.variants.values()):
        yield from [own.simulated.simulator] if own.simulated else []
        yield from own.outcomes[0].transforms
        yield from (plugin for fit in own.outcomes[0].fits for plugin in (fit.entry.method, fit.entry.rule))
