"""The installed plugins with their options, in the terminal and as a page of the manual."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from rich.table import Table
from rich.text import Text

from mixfw.base.wording import as_stated
from mixfw.plugin import Method, Options, Rule, Simulator, Transform
from mixfw.plugin.options import File, help_of
from mixfw.report import terminal
from mixfw.spec.models import EntryKeys, Spec
from mixfw.spec.registry import Registry

KINDS: dict[str, type[Any]] = {
    "Methods": Method,
    "Selection rules": Rule,
    "Transforms": Transform,
    "Simulators": Simulator,
}

OPENING = """# Reference

Every key of a spec and every option of the plugins, from their own declarations. `mixfw plugins --markdown` writes this
page. A dot marks a key within a mapping, or within each mapping of a list. An option that names a file takes a path, or
a mapping with the keys of `data.path`."""


class Option(NamedTuple):
    """One key of a spec or a plugin, as the catalogue lists it."""

    name: str
    default: str
    meaning: str
    nested: list[type[Options]]
    """The mappings that it may hold."""


def options_of(model: type[Options]) -> Iterator[Option]:
    """The model's keys, in the order of their declaration."""
    for name, meaning in help_of(model).items():
        field = model.model_fields[name]
        yield Option(field.alias or name, _default(field), meaning, list(dict.fromkeys(_models(field.annotation))))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "(required)"
    default = to_jsonable_python(field.get_default(call_default_factory=True, validated_data={}), fallback=repr)
    return as_stated(default)


def _models(annotation: Any) -> Iterator[type[Options]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, Options):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def reference_page(registry: Registry) -> str:
    """The manual's page that lists every key and option, in Markdown."""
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
        if issubclass(model, File) and option.name in File.model_fields and prefix != "data.path.":
            continue
        within = [
            row for inner in option.nested if inner is not File or key == "data.path" for row in _rows(inner, f"{key}.")
        ]
        default = "" if within and option.default.startswith("{") else f"`{option.default}`"
        if option.meaning or not prefix:  # else the mapping's own row explains it
            yield " | ".join([f"| `{key}`", default, option.meaning.replace("|", r"\|") + " |"])
        yield from within


def show_catalogue(registry: Registry) -> None:
    """Print the installed plugins with their options."""
    screen = terminal.console()
    for heading, kind in KINDS.items():
        screen.rule(heading, align="left")
        for plugin in registry.classes(kind):
            screen.print(Text.assemble((plugin.use, "bold"), ": ", plugin.summary()))
            options = Table.grid(padding=(0, 2))
            options.add_column(no_wrap=True, style="cyan")
            options.add_column(max_width=26, overflow="fold")
            for option in options_of(plugin):
                options.add_row(f"  {option.name}", option.default, option.meaning)
            screen.print(options, "")
    terminal.show_warnings([f"{name} failed to load: {why}" for name, why in registry.broken.items()])
