"""What a fit may ask of the run: random numbers, parallel work, and a place for warnings."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from mixfw.numerics.shared_work import unshared

Item = TypeVar("Item")
Value = TypeVar("Value")

Progress = Callable[[str, str, int, int], None]
"""Told the method's name, the label of its current work, the tasks done and the tasks in all."""


class Executor(Protocol):
    """Where the tasks of `Context.map` run."""

    def __call__(self, tasks: Sequence[Callable[[], Value]], /) -> Iterator[Value]:
        """Run the tasks, and yield their values in order."""


def inline(tasks: Sequence[Callable[[], Value]]) -> Iterator[Value]:
    """The executor that runs each task in this process, as its value is asked for."""
    return (task() for task in tasks)


@dataclass(frozen=True)
class Context:
    """What `fit` is given beside its problem: `rng` for random numbers, `map` for parallel work, and `warn`.

    Random streams depend on `seed` and `path` alone, so no number depends on where or when a task runs.
    """

    seed: int
    path: tuple[str | int, ...] = ()
    executor: Executor = inline
    progress: Callable[[str, int, int], None] | None = None
    warnings: list[str] = field(default_factory=list)
    listener: Callable[[str], None] | None = None

    def rng(self, label: str = "") -> np.random.Generator:
        """A new generator at the start of the stream that belongs to `label`."""
        digest = hashlib.sha256(json.dumps([self.seed, *self.path, label]).encode()).digest()
        return np.random.default_rng(int.from_bytes(digest))

    def shared_rng(self, label: str) -> np.random.Generator:
        """As `rng`, but the same for every outcome, method and task of a run."""
        return Context(self.seed, ("shared",)).rng(label)

    def warn(self, message: str) -> None:
        """Tell the user, in the terminal, the report and the stored results."""
        if str(message) not in self.warnings:
            self.warnings.append(str(message))

    def tell(self, message: str) -> None:
        """Tell a user who waits at the terminal, at once. Nothing is stored, and a task of `map` has no listener."""
        if self.listener:
            self.listener(message)

    def map(self, label: str, function: Callable[[Item, "Context"], Value], items: Sequence[Item]) -> list[Value]:
        """Call `function(item, ctx)` for each item, perhaps in other processes.

        `label` names the progress bar and the tasks' random streams, so give each call its own.
        A map within a task runs inline.
        """
        tasks = [
            partial(_run_task, function, item, Context(self.seed, (*self.path, label, index)))
            for index, item in enumerate(items)
        ]
        values: list[Value] = []
        self._show(label, 0, len(tasks))
        for value, warnings in self.executor(tasks):
            values.append(value)
            for message in warnings:
                self.warn(message)
            self._show(label, len(values), len(tasks))
        return values

    def _show(self, label: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(label, done, total)


def _run_task(function: Callable[[Item, Context], Value], item: Item, ctx: Context) -> tuple[Value, list[str]]:
    with unshared():  # tasks are resamples and the like, which no other outcome meets
        return function(item, ctx), ctx.warnings
