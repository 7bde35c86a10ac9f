"""The installed plugins, by kind and name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Self, TypeVar

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.plugin import Plugin
from mixfw.plugin.hooks import call_hook, choose, mixfw_plugins
from mixfw.plugin.options import refuse_unknown_keys

Kind = TypeVar("Kind", bound=Plugin)


class Registry:
    """A plugin that fails to load, or shares its name, harms only the specs that use it."""

    def __init__(self) -> None:
        answers, self.broken = call_hook(mixfw_plugins, list)
        self.versions = {own.dist.name: own.dist.version for own in entry_points(group="mixfw") if own.dist}
        self.published = False
        """Whether the options that an entry leaves out take their `published` values."""
        self._classes: list[type[Plugin]] = []
        for offered in answers.values():
            self.add(offered)

    def add(self, offered: Iterable[Any]) -> None:
        """Take a package's plugin classes. One that is incomplete goes into `broken`, with its fault."""
        for plugin_class in offered:
            if fault := _fault(plugin_class):
                self.broken[getattr(plugin_class, "__name__", repr(plugin_class))] = fault
            else:
                self._classes.append(plugin_class)

    def with_defaults(self, defaults: str) -> Self:
        """The same plugins, under a spec's `defaults`."""
        registry = copy(self)
        registry.published = defaults == "published"
        return registry

    def classes(self, kind: type[Kind]) -> list[type[Kind]]:
        """The plugins of one kind, such as `Method`, in the order of their names."""
        return sorted((cls for cls in self._classes if issubclass(cls, kind)), key=lambda cls: cls.use)

    def create(self, kind: type[Kind], entry: Any, other_keys: Sequence[str] = ()) -> Kind:
        """The plugin that an entry states: a bare name, or a mapping of `use` and options."""
        if isinstance(entry, str):
            entry = {"use": entry}
        if not isinstance(entry, Mapping) or not isinstance(entry.get("use"), str):
            raise InputError(f"write a {kind.__name__.lower()} as a bare name, or as {{use: NAME, option: value}}.")
        offers = ((cls.use, cls.__module__, cls) for cls in self.classes(kind))
        plugin_class = choose(kind.__name__.lower(), entry["use"], offers, self.broken, ("use",))
        refuse_unknown_keys(entry, [*plugin_class.model_fields, "use", *other_keys])
        stated = {key: entry[key] for key in entry if key not in ("use", *other_keys)}
        return plugin_class.parse({**(plugin_class.published if self.published else {}), **stated})


def _fault(offered: Any) -> str | None:
    if not isinstance(offered, type) or not issubclass(offered, Plugin):
        return "it is no subclass of Method, Rule, Transform or Simulator"
    if not isinstance(getattr(offered, "use", None), str):
        return "it has no name in `use`"
    if lacking := sorted(offered.__abstractmethods__):
        return f"it does not define {listing(lacking)}"
    if not offered.__pydantic_fields_complete__ and offered.model_rebuild(raise_errors=False) is False:
        return "the type of an option names something that its module has not imported"
    return None


@contextmanager
def naming_plugin_on_error(plugin: Plugin) -> Iterator[None]:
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
    """The registry of this process, which is filled on first use."""
    return Registry()
