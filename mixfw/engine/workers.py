"""The workers behind `Context.map` and studies: this machine's processes, or those of a Dask scheduler."""

import os
import signal
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import AbstractContextManager, closing
from functools import cache, partial
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import loky
import psutil

from mixfw.base.errors import FitError, InputError
from mixfw.base.wording import listing
from mixfw.engine.versions import core_versions, extension_packages, packages_of, plugin_versions
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Plugin

Value = TypeVar("Value")
Task = Callable[[], Value]

# About twice what it takes to start the workers.
PATIENCE_SECONDS = 3.0
# Short tasks travel in batches, which carry the data that they share only once.
BATCH_SECONDS = 0.5
MOST_IN_A_BATCH = 64
BATCHES_PER_WORKER = 2
SECONDS_BETWEEN_COUNTS = 5.0

# A cluster that adapts its size asks for workers only when it sees tasks waiting.
LEAST_WIDTH = 4
SAME_SOFTWARE = "Install the same versions everywhere, then restart the workers and this process."


class Batch(NamedTuple, Generic[Value]):
    """The values of some tasks, and the time that they took together."""

    values: list[Value]
    seconds: float


Finished = Generator[tuple[int, Callable[[], Batch[Value]]], None, None]
"""For each batch as it finishes: the place of its first task, and what gives its values or raises its error."""


def run_batch(tasks: Sequence[Task[Value]]) -> Batch[Value]:
    """Run the tasks one after the other."""
    started = time.perf_counter()
    return Batch([task() for task in tasks], time.perf_counter() - started)


class Workers(AbstractContextManager["Workers"]):
    """Draws tasks only as workers come free, so that neither tasks nor values pile up."""

    lost: tuple[type[BaseException], ...]
    """What a batch raises when it is the workers that failed."""
    remedy: str

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, tasks: Sequence[Task[Value]]) -> Iterator[Value]:
        """The values in order, so that of several failures the first is raised."""
        early: dict[int, Callable[[], Batch[Value]]] = {}
        turn = 0
        with closing(self._batches(iter(tasks), len(tasks))) as batches:
            for first, batch in batches:
                early[first] = batch
                while turn in early:
                    values = early.pop(turn)().values
                    turn += len(values)
                    yield from values

    def as_finished(self, tasks: Iterable[Task[Value]], count: int) -> Iterator[Value]:
        """The values of `count` tasks, in any order."""
        with closing(self._batches(iter(tasks), count)) as batches:
            for _, batch in batches:
                yield from batch().values

    @abstractmethod
    def close(self) -> None:
        """Stop the workers, or disconnect from them."""

    @abstractmethod
    def _width(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def _submit(self, tasks: list[Task[Value]]) -> Future[Batch[Value]]: ...

    @abstractmethod
    def _abandon(self, running: Iterable[Future[Any]]) -> None: ...

    def _batches(self, tasks: Iterator[Task[Value]], count: int, sent: int = 0) -> Finished[Value]:
        running: dict[Future[Batch[Value]], int] = {}
        size = 1
        try:
            while sent < count or running:
                room = BATCHES_PER_WORKER * self._width()
                while sent < count and len(running) < room:
                    batch = list(islice(tasks, max(1, min(size, (count - sent) // room))))
                    running[self._submit(batch)], sent = sent, sent + len(batch)
                for future in wait(running, SECONDS_BETWEEN_COUNTS, FIRST_COMPLETED).done:
                    if isinstance(error := future.exception(), self.lost):
                        raise error
                    if error is None:
                        size = _next_size(future.result())
                    yield running.pop(future), future.result
        except self.lost as error:
            self._abandon(running)
            raise FitError(f"{self.remedy} ({type(error).__name__})") from None
        except BaseException:
            self._abandon(running)  # a failed method's tasks must not hold up the next
            raise


def _next_size(batch: Batch[Any]) -> int:
    return int(min(MOST_IN_A_BATCH, len(batch.values) * BATCH_SECONDS / max(batch.seconds, BATCH_SECONDS / 4)))


class LocalWorkers(Workers):
    """Runs tasks inline until the work proves long enough to pay for starting workers."""

    lost = (BrokenExecutor,)
    remedy = "a worker process died, as happens when memory runs out. Run again with fewer `--jobs`."

    def __init__(self, jobs: int | None, patience: float = PATIENCE_SECONDS) -> None:
        self._jobs: int = jobs or loky.cpu_count()
        self._patience = patience
        self._pool: loky.ProcessPoolExecutor | None = None
        self._other_threads = set(threading.enumerate())

    def close(self) -> None:
        if self._pool:
            feeders = {thread for thread in threading.enumerate() if thread.name == "QueueFeederThread"}
            self._pool.shutdown(kill_workers=True)
            self._pool = None
            # loky does not wait for this thread, which frees semaphores as it ends. An exit meanwhile warns of a leak.
            for thread in feeders - self._other_threads:
                thread.join(timeout=1)

    def _width(self) -> int:
        return self._jobs

    def _submit(self, tasks: list[Task[Value]]) -> Future[Batch[Value]]:
        self._pool = self._pool or loky.ProcessPoolExecutor(
            self._jobs, initializer=_start_worker, initargs=(os.getpid(),)
        )
        return self._pool.submit(run_batch, tasks)

    def _abandon(self, running: Iterable[Future[Any]]) -> None:
        self.close()

    def _batches(self, tasks: Iterator[Task[Value]], count: int, sent: int = 0) -> Finished[Value]:
        fastest = 0.0
        for done in range(sent, count):
            left = count - done
            if self._jobs > 1 and left > 1 and (self._pool or fastest * left >= self._patience):
                yield from super()._batches(tasks, count, done)
                return
            batch = run_batch([next(tasks)])
            self._patience -= batch.seconds
            # The first task may have compiled or loaded code, so it foretells nothing.
            if done > 0:
                fastest = batch.seconds if done == 1 else min(fastest, batch.seconds)
            yield done, partial(Batch, *batch)


def _start_worker(driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the driver, which then stops the workers
    threading.Thread(target=_end_with, args=(psutil.Process(driver),), daemon=True).start()
    one_blas_thread()


def _end_with(driver: psutil.Process) -> None:
    """A driver that is killed outright cannot stop its workers."""
    driver.wait()
    os._exit(1)


class ClusterWorkers(Workers):
    """Workers of a Dask scheduler. They get their data with each task, and need no shared file system.

    Dask gives a lost worker's tasks to the others. Tasks wait while the scheduler has no workers.
    """

    remedy = "the scheduler was lost, or one task's workers kept dying, as when memory runs out. See Dask's logs."

    def __init__(self, address: str, plugins: Iterable[Plugin]) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("a cluster needs Dask. Install mixfw with its extra: mixfw[cluster].") from None
        self.lost = (distributed.KilledWorker, CancelledError)
        self._packages = tuple(sorted(extension_packages().union(*map(packages_of, plugins))))
        self._versions = _versions(self._packages)
        self._threads, self._counted_at = 0, float("-inf")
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
        if self._client.status == "running" and time.monotonic() - self._counted_at > SECONDS_BETWEEN_COUNTS:
            self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, LEAST_WIDTH)

    def _submit(self, tasks: list[Task[Value]]) -> Future[Batch[Value]]:
        if self._client.status != "running":
            raise CancelledError
        # As arguments, the lists and mappings would be searched by Dask for tasks of its own kind.
        return self._executor.submit(partial(_run_on_cluster, tasks, self._packages, self._versions))

    def _abandon(self, running: Iterable[Future[Any]]) -> None:
        for future in running:
            future.cancel()


def _run_on_cluster(tasks: list[Task[Value]], packages: tuple[str, ...], versions: Mapping[str, str]) -> Batch[Value]:
    if differences := _differences(versions, _workers_versions(packages)):
        raise FitError(f"a worker that joined the cluster has {differences}. {SAME_SOFTWARE}")
    one_blas_thread()
    return run_batch(tasks)


def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return core_versions() | plugin_versions(packages)


@cache
def _workers_versions(packages: tuple[str, ...]) -> dict[str, str]:
    """A worker keeps running the code that it first loaded, whatever becomes of the files."""
    return _versions(packages)


def _differences(here: Mapping[str, str], there: Mapping[str, str]) -> str:
    differing = [name for name in here if there.get(name) != here[name]]
    return listing(f"{name} {there.get(name, 'none')} (here {here[name]})" for name in differing)
