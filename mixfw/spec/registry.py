"""The installed plugins, by kind and name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from mixfw import plugin
from mixfw.base.errors import InputError
from mixfw.base.wording import listing, suggestion
from mixfw.plugin import Plugin
from mixfw.plugin.options import refuse_unknown_keys

Kind = TypeVar("Kind", bound=Plugin)


class Registry:
    """A plugin that fails to load, or shares its name, harms only the specs that use it."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("mixfw")
        self._manager.add_hookspecs(plugin)
        self._by_name: dict[str, list[type[Plugin]]] = defaultdict(list)
        self.broken: dict[str, str] = {}
        self.versions: dict[str, str] = {}

    def add(self, module: object) -> None:
        earlier = self._manager.get_plugins()
        self._manager.register(module)
        if hasattr(module, "mixfw_plugins") and not self._manager.parse_hookimpl_opts(module, "mixfw_plugins"):
            raise TypeError("its function mixfw_plugins lacks the decorator @hookimpl")
        for offered in self._manager.subset_hook_caller("mixfw_plugins", earlier)():
            for plugin_class in offered:
                if fault := _fault(plugin_class):
                    self.broken[getattr(plugin_class, "__name__", repr(plugin_class))] = fault
                else:
                    self._by_name[plugin_class.use].append(plugin_class)

    def classes(self, kind: type[Kind]) -> list[type[Kind]]:
        return [cls for name in sorted(self._by_name) for cls in self._by_name[name] if issubclass(cls, kind)]

    def create(self, kind: type[Kind], entry: Any, other_keys: Sequence[str] = ()) -> Kind:
        """The plugin that an entry states: a bare name, or a mapping of `use` and options."""
        if isinstance(entry, str):
            entry = {"use": entry}
        if not isinstance(entry, Mapping) or not isinstance(entry.get("use"), str):
            raise InputError(f"write a {kind.__name__.lower()} as a bare name, or as {{use: NAME, option: value}}.")
        plugin_class = self._find(kind, entry["use"])
        refuse_unknown_keys(entry, [*plugin_class.model_fields, "use", *other_keys])
        return plugin_class.parse({key: entry[key] for key in entry if key not in ("use", *other_keys)})

    def _find(self, kind: type[Kind], name: str) -> type[Kind]:
        noun = kind.__name__.lower()
        matches = [cls for cls in self.classes(kind) if cls.use == name]
        if len(matches) > 1:
            modules = listing(cls.__module__ for cls in matches)
            raise InputError(f"the {noun} {name!r} is offered by each of {modules}. Keep one installed.", "use")
        if not matches:
            hint = suggestion(name, (cls.use for cls in self.classes(kind)))
            failures = "".join(f" The plugin {key} failed to load: {why}." for key, why in self.broken.items())
            raise InputError(f"no {noun} {name!r} is installed. {hint}{failures}", "use")
        return matches[0]


def _fault(offered: Any) -> str | None:
    if not isinstance(offered, type) or not issubclass(offered, Plugin):
        return "it is no subclass of Method, Rule, Transform or Simulator"
    if not isinstance(getattr(offered, "use", None), str):
        return "it has no name in `use`"
    if lacking := sorted(offered.__abstractmethods__):
        return f"it does not define {listing(lacking)}"
    if offered.model_rebuild(raise_errors=False) is False:
        return "the type of an option names something that its module has not imported"
    return None


@contextmanager
def blaming(plugin: Plugin) -> Iterator[None]:
    """Name the plugin whose code fails while a spec is being planned."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the plugin {plugin.use} (in {type(plugin).__module__}) failed before any fit, with "
            f"{type(error).__name__}: {error}. Remove it from the spec, and tell its author."
        ) from error


@cache
def installed() -> Registry:
    registry = Registry()
    for entry_point in entry_points(group="mixfw"):
        try:
            registry.add(entry_point.load())
        except (Exception, SystemExit) as error:
            registry.broken[entry_point.value] = f"{type(error).__name__}: {error}"
        if entry_point.dist:
            registry.versions[entry_point.dist.name] = entry_point.dist.version
    return registry
