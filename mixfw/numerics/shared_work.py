"""Work that outcomes with the same rows have in common, such as a design's factorisation and its leverages.

A function that is marked `shareable` gives the value that it gave the last outcome, if its arguments are the same to
the last bit. So an outcome's numbers are those that it would have alone.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Ints

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_BYTES = 2**26
"""The limit on the arguments that are kept for the next outcome. The results take about twice as much again."""
CELLS_IN_KEY = 64


class _Call(NamedTuple):
    arguments: list[Any]
    value: Any


class SharedWork:
    """The `shareable` calls of one step, such as a method's fit, as it is taken for each outcome in turn.

    Args:
        rows: Each outcome's rows. Calls are kept only if the next outcome has the same.
        steps: How many steps divide `MOST_BYTES` among them.
    """

    def __init__(self, rows: Sequence[Ints], steps: int = 1) -> None:
        rooms = [MOST_BYTES // steps if np.array_equal(own, following) else 0 for own, following in pairwise(rows)]
        self._rooms = iter([*rooms, 0])
        """For each outcome, the bytes that may be kept for the next. The last keeps nothing."""
        self._earlier: dict[Hashable, _Call] = {}
        self._present: dict[Hashable, _Call] = {}
        self._room = 0

    @contextmanager
    def next_outcome(self) -> Iterator[None]:
        """The step for one more outcome goes within this."""
        self._room = next(self._rooms)
        with _activated(self if self._room or self._earlier else None):
            yield
        self._earlier, self._present = self._present, {}

    def value_of(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """The function's result. If this outcome or the last made the same call, that result is used again."""
        key = function, *map(_sketch, arguments)
        self._room -= 0 if key in self._present else sum(own.nbytes for own in _arrays(arguments))
        call = self._present.get(key) or self._earlier.pop(key, None)
        if call is None or not all(map(np.array_equal, call.arguments, arguments)):
            with unshared():  # the calls that it makes need not be kept too
                value = function(*arguments)
            if self._room <= 0:
                return value
            for array in _arrays(value if isinstance(value, tuple) else [value]):
                array.setflags(write=False)
            call = _Call([np.copy(own) if isinstance(own, np.ndarray) else own for own in arguments], value)
        if self._room > 0:
            self._present[key] = call
        return call.value


_ACTIVE: ContextVar[SharedWork | None] = ContextVar("shared_work", default=None)


def shareable(function: Function) -> Function:
    """Let the outcomes of a list share a function's results, where they call it with equal arguments.

    The result must depend on the arguments alone. Those are passed by position, and are arrays of numbers or hashable
    values. An array that is returned may be read-only.
    """

    @wraps(function)
    def sharing(*arguments: Any) -> Any:
        work = _ACTIVE.get()
        return function(*arguments) if work is None else work.value_of(function, arguments)

    return cast(Function, sharing)


def unshared() -> AbstractContextManager[None]:
    """Within it, nothing is looked up or kept."""
    return _activated(None)


@contextmanager
def _activated(work: SharedWork | None) -> Iterator[None]:
    token = _ACTIVE.set(work)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def _sketch(argument: Any) -> Hashable:
    """Cheap to make, and seldom the same for two arrays that differ."""
    if not isinstance(argument, np.ndarray):
        return argument
    return argument.shape, argument.dtype, argument.flat[:: argument.size // CELLS_IN_KEY + 1].tobytes()


def _arrays(items: Iterable[Any]) -> list[NDArray[Any]]:
    return [own for own in items if isinstance(own, np.ndarray)]
