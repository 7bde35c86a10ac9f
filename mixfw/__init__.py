"""Which of many correlated variables matter, and how much together?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixfw.base.errors import AnalysisWarning, FitError, InputError

if TYPE_CHECKING:
    from mixfw.api import fit, load, one_outcome, run, select
    from mixfw.report.notebook import overview

__all__ = ["AnalysisWarning", "FitError", "InputError", "fit", "load", "one_outcome", "overview", "run", "select"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `mixfw --help` imports no numerical library.
    if name in __all__:
        return getattr(import_module("mixfw.report.notebook" if name == "overview" else "mixfw.api"), name)
    raise AttributeError(f"module 'mixfw' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
