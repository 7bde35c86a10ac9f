"""The installed factor analyses. One that fails to load, or shares its name, harms only the specs that use it."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from mixfw.plugin import InputError
from mixfw.plugin.hooks import call_hook, choose, hookspec
from mixfw_backwash.factors import FactorAnalysis


@hookspec
def mixfw_factor_analyses() -> Mapping[str, FactorAnalysis]:
    """Return the package's factor analyses, by the names that a spec calls them."""
    raise NotImplementedError


@cache
def installed() -> tuple[list[tuple[str, str, FactorAnalysis]], dict[str, str]]:
    """Each factor analysis with its name and its module, and why any module failed to load."""
    answers, broken = call_hook(mixfw_factor_analyses, dict)
    return [(str(name), module, own) for module, answer in answers.items() for name, own in answer.items()], broken


def factor_analysis(use: str | FactorAnalysis, options: Mapping[str, Any]) -> FactorAnalysis:
    """The function that `use` stands for, provided that it takes these options."""
    function = choose("factor analysis", use, *installed()) if isinstance(use, str) else use
    try:
        inspect.signature(function).bind("residuals", "n_factors", **options)
    except TypeError as error:
        raise InputError(f"the factor analysis {use!r} cannot be called as stated: {error}.") from None
    except ValueError:
        pass  # compiled functions may have no signature to check
    return function
