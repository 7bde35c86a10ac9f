"""The number of threads that linear algebra may use."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[Any]:
    """Results differ in their last bits between BLAS thread counts, so every fit gets one thread."""
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, which is limited only if already loaded
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding them takes longer than a quick fit, and only an import can add one."""
    return ThreadpoolController()
