"""A spec's `methods` as plugins, each with its selection rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.plugin import Method, Rule
from mixfw.plugin.problem import DesignKey
from mixfw.plugin.results import ScoreKind
from mixfw.spec.models import (
    EntryKeys,
)
from mixfw.spec.registry import Registry, naming_plugin_on_error


@dataclass(frozen=True)
class MethodEntry:
    """One item of a spec's `methods`."""

    name: str
    method: Method
    rule: Rule
    ignore: tuple[DesignKey, ...]

    def resolved(self) -> dict[str, Any]:
        """As a spec would state it, with every default filled in."""
        ignore = {"ignore": list(self.ignore)} if self.ignore else {}
        return {**self.method.entry(), "name": self.name, "select": self.rule.entry(), **ignore}


def method_entries(stated: Sequence[Any], registry: Registry) -> list[MethodEntry]:
    """The plugins for a spec's `methods`. No two may have the same name."""
    entries: list[MethodEntry] = []
    for index, given in enumerate(stated):
        with at_key("methods", index):
            entry = _method_entry(given, registry)
            if entry.name in (earlier.name for earlier in entries):
                raise InputError(f"two methods are labelled {entry.name!r}. Give this one a `name` of its own.")
            entries.append(entry)
    return entries


def _method_entry(given: Any, registry: Registry) -> MethodEntry:
    method = registry.create(Method, given, list(EntryKeys.model_fields))
    stated = given if isinstance(given, Mapping) else {}
    keys = EntryKeys.parse({key: stated[key] for key in EntryKeys.model_fields if key in stated})
    with naming_plugin_on_error(method):
        kind = method.capabilities().score_kind
        default = method.published_rule() if registry.published else method.default_rule()
    with at_key("select"):
        rule = rule_for(method.use, kind, default if keys.select is None else keys.select, registry, default)
    return MethodEntry(keys.name or method.use, method, rule, tuple(keys.ignore))


def rule_for(use: str, kind: ScoreKind, entry: Any, registry: Registry, default: Any = None) -> Rule:
    """`default` is the method's own rule, which a stored result does not know."""
    rule = registry.create(Rule, entry)
    if rule.methods is not None and use not in rule.methods:
        raise InputError(f"the rule {rule.use} is for {listing(rule.methods)} only. Choose another rule.")
    if kind not in rule.kinds:
        fitting = listing(cls.use for cls in registry.classes(Rule) if kind in cls.kinds and not cls.methods)
        raise InputError(
            f"the rule {rule.use} is for scores of kind {' or '.join(rule.kinds)}, "
            f"and this method's are of kind {kind}. Choose from: {fitting}."
        )
    if default is None:
        return rule
    return rule.with_nested(lambda nested: rule_for(use, kind, default if nested is None else nested, registry))
