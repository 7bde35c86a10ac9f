"""What is installed, as text and as a JSON Schema. Both come from the plugins' own declarations."""

import json
from typing import Any

from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema
from pydantic_core import to_jsonable_python
from rich.table import Table
from rich.text import Text

from mixfw.plugin import Method, Options, Rule, Simulator, Transform
from mixfw.registry import Registry
from mixfw.report import terminal
from mixfw.spec import EntryKeys, Spec

KINDS: dict[str, type[Any]] = {
    "Methods": Method,
    "Selection rules": Rule,
    "Transforms": Transform,
    "Simulators": Simulator,
}


def show_catalogue(registry: Registry) -> None:
    screen = terminal.console()
    for heading, kind in KINDS.items():
        screen.rule(heading, align="left")
        for plugin in registry.classes(kind):
            screen.print(Text.assemble((plugin.use, "bold"), ": ", plugin.summary()))
            options = Table.grid(padding=(0, 2))
            options.add_column(no_wrap=True, style="cyan")
            options.add_column(max_width=26, overflow="fold")
            for name, field in plugin.model_fields.items():
                options.add_row(f"  {name}", _default(field), " ".join((field.description or "").split()))
            screen.print(options, "")
    terminal.show_warnings([f"{name} failed to load: {why}" for name, why in registry.broken.items()])


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "(required)"
    return json.dumps(to_jsonable_python(field.get_default(call_default_factory=True))).replace('"', "")


def spec_schema(registry: Registry) -> dict[str, Any]:
    plugins = [plugin for kind in KINDS.values() for plugin in registry.classes(kind)]
    models: list[type[Options]] = [Spec, EntryKeys, *plugins]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]

    def key_of(model: type) -> str:
        return references[model, "validation"]["$ref"].removeprefix("#/$defs/")

    def any_entry(kind: type[Any], other_keys: dict[str, Any]) -> dict[str, Any]:
        forms: list[dict[str, Any]] = []
        for plugin in registry.classes(kind):
            own = definitions.pop(key_of(plugin))
            if "required" not in own:
                forms.append({"const": plugin.use, "description": plugin.summary()})
            properties = {"use": {"const": plugin.use}, **own["properties"], **other_keys}
            forms.append(own | {"properties": properties, "required": ["use", *own.get("required", [])]})
        return {"anyOf": forms}

    entry_keys = definitions.pop(key_of(EntryKeys))["properties"]
    entry_keys["select"]["$ref"] = "#/$defs/rule"
    definitions |= {
        "rule": any_entry(Rule, {}),
        "method": any_entry(Method, entry_keys),
        "transform": any_entry(Transform, {}),
        "simulator": any_entry(Simulator, {}),
    }
    definitions["DataSpec"]["properties"]["simulate"]["$ref"] = "#/$defs/simulator"
    definitions["DataSpec"]["properties"]["transform"]["items"] = {"$ref": "#/$defs/transform"}
    root = definitions.pop(key_of(Spec))
    root["properties"]["methods"]["items"] = {"$ref": "#/$defs/method"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
