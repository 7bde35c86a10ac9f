"""How installed packages offer things: through hooks, in modules of the entry-point group `mixfw`."""

from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from types import SimpleNamespace
from typing import Any, TypeVar

import pluggy

from mixfw.base.errors import InputError, Key
from mixfw.base.wording import listing, suggestion
from mixfw.plugin.options import Plugin

Offered = TypeVar("Offered")

hookimpl = pluggy.HookimplMarker("mixfw")
"""Marks a function that answers the hook of its name, such as `mixfw_plugins`."""
hookspec = pluggy.HookspecMarker("mixfw")
"""Marks a function as a hook that other packages may answer."""


@hookspec
def mixfw_plugins() -> Iterable[type[Plugin]]:
    """Return the classes of the package's methods, rules, transforms and simulators."""
    raise NotImplementedError


def call_hook(hook: Callable[[], Any], gather: Callable[[Any], Offered]) -> tuple[dict[str, Offered], dict[str, str]]:
    """Each installed module's answer to a hook, passed through `gather`; and why any module failed. Both by module."""
    answers, broken, name = {}, {}, hook.__name__
    for entry_point in entry_points(group="mixfw"):
        manager = pluggy.PluginManager("mixfw")
        manager.add_hookspecs(SimpleNamespace(**{name: hook}))  # type: ignore[arg-type]
        try:
            manager.register(module := entry_point.load())
            if hasattr(module, name) and not manager.parse_hookimpl_opts(module, name):
                raise TypeError(f"its function {name} lacks the decorator @hookimpl")
            for answer in getattr(manager.hook, name)():
                answers[entry_point.value] = gather(answer)
        except (Exception, SystemExit) as error:
            broken[entry_point.value] = f"{type(error).__name__}: {error}"
    return answers, broken


def choose(
    noun: str, name: str, offers: Iterable[tuple[str, str, Offered]], broken: Mapping[str, str], key: Key = ()
) -> Offered:
    """The one offer (name, module, thing) that has this name. Refuses none, or several, at the spec's `key`."""
    offers = list(offers)
    matches = [(module, thing) for own, module, thing in offers if own == name]
    if len(matches) > 1:
        modules = listing(module for module, _ in matches)
        raise InputError(f"the {noun} {name!r} is offered by each of {modules}. Keep one installed.", *key)
    if not matches:
        hint = suggestion(name, (own for own, _, _ in offers))
        failures = "".join(f" The plugin {module} failed to load: {why}." for module, why in broken.items())
        raise InputError(f"no {noun} {name!r} is installed. {hint}{failures}", *key)
    return matches[0][1]
