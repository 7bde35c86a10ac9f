"""The JSON Schema of a spec, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from mixfw.commands.plugins import KINDS
from mixfw.plugin import Method, Options, Rule, Simulator, Transform
from mixfw.plugin.options import help_of
from mixfw.spec.models import EntryKeys, Spec
from mixfw.spec.registry import Registry


class _Lenient(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> JsonSchemaValue:
        """A spec may give a number for any text, as in a missing code or a level."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """With each option's help."""
        model, described = schema["cls"], super().model_schema(schema)
        for name, text in help_of(model).items():
            if text and (key := model.model_fields[name].alias or name) in described.get("properties", ()):
                described["properties"][key]["description"] = text
        return described

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        """One plugin's odd option, such as a function, must not cost the others their completion."""
        return {}


def spec_schema(registry: Registry) -> dict[str, Any]:
    """The schema, with the entries of all the installed plugins."""
    plugins = [plugin for kind in KINDS.values() for plugin in registry.classes(kind)]
    models: list[type[Options]] = [Spec, EntryKeys, *plugins]
    references, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_Lenient)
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
    root, data, variant = definitions.pop(key_of(Spec)), definitions["DataSpec"]["properties"], definitions["Variant"]
    data["simulate"]["anyOf"] = [{"$ref": "#/$defs/simulator"}, {"type": "null"}]
    _holds_entries(data["transform"], {"$ref": "#/$defs/transform"})
    _holds_entries(root["properties"]["methods"], {"$ref": "#/$defs/method"})
    _holds_entries(variant["properties"]["methods"], {"anyOf": [{"$ref": "#/$defs/method"}, {"type": "string"}]})
    variant |= {"properties": variant["properties"] | data, "additionalProperties": False}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _holds_entries(key: dict[str, Any], entry: dict[str, Any]) -> None:
    """One entry, or a list of them."""
    key.pop("type", None)
    key.pop("items", None)
    key["anyOf"] = [{"type": "array", "items": entry}, entry]
