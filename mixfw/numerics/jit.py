"""numba's settings, in one place. numba is slow to import, so that waits until a compiled function is first called."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk.

    Sums are not reordered: the run that compiles and the runs that load the cache would reorder them differently.
    Keep a compiled function in the file of its compiled callers: the cache notices no change elsewhere.
    """
    return cast(Function, update_wrapper(_Compiled(function), function))


class _Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """What lets one compiled function call another."""
        return self._jitted._numba_type_

    @cached_property
    def _jitted(self) -> Any:
        import numba

        jitted = numba.njit(error_model="numpy", fastmath={"contract"})(self._function)
        with suppress(RuntimeError):  # where neither the installation nor the home is writable, each process compiles
            jitted.enable_caching()
        return jitted
