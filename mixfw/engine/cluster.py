"""Workers of a Dask scheduler. They get their data with each task, and need no shared file system."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError, Future
from functools import cache
from typing import Any

from mixfw.base.errors import FitError, InputError
from mixfw.base.wording import listing
from mixfw.engine.versions import core_versions, extension_packages, packages_of, plugin_versions
from mixfw.engine.workers import SECONDS_BETWEEN_COUNTS, Batch, Task, Value, Workers, run_batch
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Plugin

# A cluster that adapts its size asks for workers only when it sees tasks waiting.
LEAST_WIDTH = 4
SAME_SOFTWARE = "Install the same versions everywhere, then restart the workers and this process."


class ClusterWorkers(Workers):
    """Dask gives a lost worker's tasks to the others. Tasks wait while the scheduler has no workers."""

    remedy = "the scheduler was lost, or one task's workers kept dying, as when memory runs out. See Dask's logs."

    def __init__(self, address: str, plugins: Iterable[Plugin]) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("a cluster needs Dask. Install mixfw with its extra: mixfw[cluster].") from None
        self.lost = (distributed.KilledWorker, CancelledError)
        self._packages = tuple(sorted(extension_packages().union(*map(packages_of, plugins))))
        self._versions = _versions(self._packages)
        self._counted = (float("-inf"), 0)
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"no Dask scheduler answers at {address} ({error}). "
                "Start one, and give the address that it prints, such as tcp://HOST:8786."
            ) from None
        self._executor = self._client.get_executor(pure=False)
        try:
            self._refuse_other_software()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._client.close()

    def describe(self) -> str:
        """A sentence on the workers that the scheduler has now."""
        threads = self._client.nthreads()
        if not threads:
            return "The scheduler has no workers yet. The run waits for them."
        return f"Workers: {len(threads):,}, with {sum(threads.values()):,} threads in all."

    def _refuse_other_software(self) -> None:
        for worker, found in self._client.run(_workers_versions, self._packages, on_error="return").items():
            if isinstance(found, Exception):
                raise InputError(f"the worker {worker} cannot run this mixfw ({found!r}). {SAME_SOFTWARE}")
            if differences := _differences(self._versions, found):
                raise InputError(f"the worker {worker} has {differences}. {SAME_SOFTWARE}")

    def _width(self) -> int:
        if self._client.status == "running" and time.monotonic() - self._counted[0] > SECONDS_BETWEEN_COUNTS:
            self._counted = time.monotonic(), sum(self._client.nthreads().values())
        return max(self._counted[1], LEAST_WIDTH)

    def _submit(self, tasks: list[Task[Value]]) -> Future[Batch[Value]]:
        if self._client.status != "running":
            raise CancelledError
        return self._executor.submit(_Errand(tasks, self._packages, self._versions))

    def _abandon(self, running: Iterable[Future[Any]]) -> None:
        for future in running:
            future.cancel()


class _Errand:
    """An object of our own, because Dask would search lists and mappings for tasks of its kind."""

    def __init__(self, tasks: list[Task[Any]], packages: tuple[str, ...], versions: Mapping[str, str]) -> None:
        self.tasks, self.packages, self.versions = tasks, packages, versions

    def __call__(self) -> Batch[Any]:
        if differences := _differences(self.versions, _workers_versions(self.packages)):
            raise FitError(f"a worker that joined the cluster has {differences}. {SAME_SOFTWARE}")
        one_blas_thread()
        return run_batch(self.tasks)


def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return core_versions() | plugin_versions(packages)


@cache
def _workers_versions(packages: tuple[str, ...]) -> dict[str, str]:
    """A worker keeps running the code that it first loaded, whatever becomes of the files."""
    return _versions(packages)


def _differences(here: Mapping[str, str], there: Mapping[str, str]) -> str:
    differing = [name for name in here if there.get(name) != here[name]]
    return listing(f"{name} {there.get(name, 'none')} (here {here[name]})" for name in differing)
