"""Local worker processes behind `Context.map`."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Self, TypeVar

import loky
from threadpoolctl import threadpool_limits

Value = TypeVar("Value")

# About twice what it takes to start the workers.
PATIENCE_SECONDS = 3.0


def one_blas_thread() -> threadpool_limits:
    """Results differ in their last bits between BLAS thread counts, so every fit gets one thread."""
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, which is limited only if already loaded
    return threadpool_limits(1)


class LocalWorkers:
    """Runs tasks inline until the work proves long enough to pay for starting workers."""

    def __init__(self, jobs: int | None, patience: float = PATIENCE_SECONDS) -> None:
        self._jobs: int = jobs or loky.cpu_count()
        self._patience = patience
        self._pool: loky.ProcessPoolExecutor | None = None
        self._other_threads = set(threading.enumerate())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def __call__(self, tasks: Sequence[Callable[[], Value]]) -> Iterator[Value]:
        fastest = 0.0
        for done, task in enumerate(tasks):
            left = len(tasks) - done
            if self._jobs > 1 and left > 1 and (self._pool or fastest * left >= self._patience):
                yield from self._on_workers(tasks[done:])
                return
            started = time.perf_counter()
            value = task()
            seconds = time.perf_counter() - started
            self._patience -= seconds
            # The first task may have compiled or loaded code, so it foretells nothing.
            fastest = 0.0 if done == 0 else seconds if done == 1 else min(fastest, seconds)
            yield value

    def _on_workers(self, tasks: Sequence[Callable[[], Value]]) -> Iterator[Value]:
        self._pool = self._pool or loky.ProcessPoolExecutor(self._jobs, initializer=_start_worker)
        try:
            futures = [self._pool.submit(task) for task in tasks]
            for future in futures:
                yield future.result()
        except BaseException:
            self._stop()  # a failed method's tasks must not hold up the next, nor a dead worker fail it
            raise

    def _stop(self) -> None:
        if self._pool:
            feeders = {thread for thread in threading.enumerate() if thread.name == "QueueFeederThread"}
            self._pool.shutdown(kill_workers=True)
            self._pool = None
            # loky does not wait for this thread, which frees semaphores as it ends. An exit meanwhile warns of a leak.
            for thread in feeders - self._other_threads:
                thread.join(timeout=1)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the driver, which then stops the workers
    one_blas_thread()
