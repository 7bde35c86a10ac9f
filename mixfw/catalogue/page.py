"""The manual's reference page."""

from collections.abc import Iterator

from mixfw.catalogue.declarations import KINDS, options_of
from mixfw.options import File, Options
from mixfw.registry import Registry
from mixfw.spec import EntryKeys, Spec

OPENING = """# Reference

Every key of a spec and every option of the plugins, from their own declarations. `mixfw plugins --markdown` writes this
page. A dot marks a key within a mapping, or within each mapping of a list. An option that names a file takes a path or
`{path: FILE, sheet: NAME}`."""


def reference_page(registry: Registry) -> str:
    parts = [OPENING, "## The spec", _table(Spec), "## Any method's entry", _table(EntryKeys)]
    for heading, kind in KINDS.items():
        parts.append(f"## {heading}")
        for plugin in registry.classes(kind):
            parts += [f"### {plugin.use}", plugin.summary(), *([_table(plugin)] if plugin.model_fields else [])]
    return "\n\n".join(parts) + "\n"


def _table(model: type[Options]) -> str:
    return "\n".join(["| key | default | meaning |", "| --- | --- | --- |", *dict.fromkeys(_rows(model))])


def _rows(model: type[Options], prefix: str = "") -> Iterator[str]:
    for option in options_of(model):
        key = f"{prefix}{option.name}"
        within = [row for inner in option.nested if inner is not File for row in _rows(inner, f"{key}.")]
        default = "" if within and option.default.startswith("{") else f"`{option.default}`"
        if option.meaning or not prefix:  # else the mapping's own row explains it
            yield " | ".join([f"| `{key}`", default, option.meaning.replace("|", r"\|") + " |"])
        yield from within
