"""A model's options in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from mixfw.plugin import Method, Options, Rule, Simulator, Transform
from mixfw.wording import as_stated

KINDS: dict[str, type[Any]] = {
    "Methods": Method,
    "Selection rules": Rule,
    "Transforms": Transform,
    "Simulators": Simulator,
}


class Option(NamedTuple):
    name: str
    default: str
    meaning: str
    nested: list[type[Options]]
    """The mappings that it may hold."""


def options_of(model: type[Options]) -> Iterator[Option]:
    for name, field in model.model_fields.items():
        meaning = " ".join((field.description or "").split())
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
