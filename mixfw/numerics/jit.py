"""numba's settings, in one place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk.

    Sums are not reordered: the run that compiles and the runs that load the cache would reorder them differently.
    Keep a compiled function in the file of its compiled callers: the cache notices no change elsewhere.
    """
    jitted = numba.njit(error_model="numpy", fastmath={"contract"})(function)
    with suppress(RuntimeError):  # where neither the installation nor the home is writable, each process compiles
        jitted.enable_caching()
    return jitted
