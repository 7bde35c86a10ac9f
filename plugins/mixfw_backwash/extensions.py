"""The installed factor analyses. One that fails to load, or shares its name, harms only the specs that use it."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from mixfw.plugin import InputError, listing, suggestion
from mixfw_backwash.factors import FactorAnalysis


@pluggy.HookspecMarker("mixfw")
def mixfw_factor_analyses() -> Mapping[str, FactorAnalysis]:
    """Return the package's factor analyses, by the names that a spec calls them."""
    raise NotImplementedError


@dataclass(frozen=True)
class Installed:
    offers: Mapping[str, Mapping[str, FactorAnalysis]]
    """By name, then by the module that offers it."""
    broken: Mapping[str, str]

    def find(self, name: str) -> FactorAnalysis:
        if name not in self.offers:
            failures = "".join(f" The plugin {module} failed to load: {why}." for module, why in self.broken.items())
            raise InputError(f"no factor analysis {name!r} is installed. {suggestion(name, self.offers)}{failures}")
        function, *others = self.offers[name].values()
        if others:
            modules = listing(self.offers[name])
            raise InputError(f"the factor analysis {name!r} is offered by each of {modules}. Keep one installed.")
        return function


@cache
def installed() -> Installed:
    offers: dict[str, dict[str, FactorAnalysis]] = defaultdict(dict)
    broken = {}
    for entry_point in entry_points(group="mixfw"):
        manager = pluggy.PluginManager("mixfw")
        manager.add_hookspecs(sys.modules[__name__])
        try:
            manager.register(entry_point.load())
            for offered in manager.hook.mixfw_factor_analyses():
                for name, function in offered.items():
                    offers[str(name)][entry_point.value] = function
        except Exception as error:
            broken[entry_point.value] = f"{type(error).__name__}: {error}"
    return Installed(dict(offers), broken)


def factor_analysis(use: str | FactorAnalysis, options: Mapping[str, Any]) -> FactorAnalysis:
    """The function that `use` stands for, provided that it takes these options."""
    function = installed().find(use) if isinstance(use, str) else use
    try:
        inspect.signature(function).bind("residuals", "n_factors", **options)
    except TypeError as error:
        raise InputError(f"the factor analysis {use!r} cannot be called as stated: {error}.") from None
    except ValueError:
        pass  # compiled functions may have no signature to check
    return function
