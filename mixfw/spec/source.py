"""YAML 1.2 as plain data, with the line of every key.

PyYAML's own loaders follow YAML 1.1, where the pollutant NO is false, 1e-5 is text and 1:20 is 80. So PyYAML
only parses here, and nothing that a file says can construct an object.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from mixfw.base.errors import InputError, Key
from mixfw.base.files import decode, read_bytes
from mixfw.spec.models import (
    Spec,
)

MOST_CHARACTERS = 2_000_000
MOST_VALUES = 200_000
MOST_DEPTH = 32

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
# Text that was copied from a web page has no-break spaces in its indentation, and after its keys.
_LINE_OPENING = re.compile(r"^[- \xa0]*(\w+:[ \xa0]*)?", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """A spec as plain data, with the line on which each key stands."""

    content: Any
    lines: dict[Key, int]

    def line_of(self, key: Key) -> int:
        """The line of the key, or of the nearest key above it that the file holds."""
        return next((self.lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self.lines), 1)


def parse_yaml(text: str, name: str) -> Document:
    """Read a spec's text. `name` is what messages call it."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"{name}: a spec may hold {MOST_CHARACTERS:,} characters. Is this the data file?")
    text = _LINE_OPENING.sub(lambda opening: opening[0].replace("\N{NO-BREAK SPACE}", " "), text)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(error, text, name)) from None
    except yaml.YAMLError as error:
        raise InputError(f"{name}: this is not YAML text: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise InputError(f"{name}: a spec may nest {MOST_DEPTH} levels deep.") from None
    if root is None:
        raise InputError(f"{name} is empty. A spec needs the keys `data` and `methods`.")
    lines: dict[Key, int] = {}
    return Document(_plain(root, (), lines, name), lines)


def _plain(node: yaml.Node, key: Key, lines: dict[Key, int], name: str) -> Any:
    where = f"{name}:{node.start_mark.line + 1}"
    if len(lines) > MOST_VALUES or len(key) > MOST_DEPTH:
        raise InputError(
            f"{where}: with its aliases expanded, a spec may hold {MOST_VALUES:,} values "
            f"and nest {MOST_DEPTH} levels deep."
        )
    if node.tag not in (f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")):
        raise InputError(f"{where}: a spec has no use for the tag {node.tag}. If this is text, quote it.")
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _unquoted(node.value)
    if isinstance(node, yaml.SequenceNode):
        lines.update({(*key, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
        return [_plain(item, (*key, index), lines, name) for index, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for label, value in node.value:
        line = label.start_mark.line + 1
        if not isinstance(label, yaml.ScalarNode):
            raise InputError(f"{name}:{line}: a key must be a plain name.")
        if label.value in mapping:
            first = lines[(*key, label.value)]
            raise InputError(f"{name}:{line}: the key {label.value!r} is also on line {first}. Keep one.")
        lines[(*key, label.value)] = line
        mapping[label.value] = _plain(value, (*key, label.value), lines, name)
    if isinstance(mapping.get("<<"), dict):
        return mapping.pop("<<") | mapping
    return mapping


class _TypedNumber(float):
    """Keeps its spelling, for where it names a column or a level: 250.10 is not 250.1."""

    text: str

    def __str__(self) -> str:
        return self.text


def _unquoted(text: str) -> Any:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if not _DECIMAL.fullmatch(text):
        return text
    number = _TypedNumber(text)
    number.text = text
    return number


def _syntax_message(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    said = ", ".join(part for part in (error.context, error.problem) if part)
    mark = error.context_mark if "flow" in said or "quoted" in said else error.problem_mark
    line = mark.line if mark else 0
    shown = "".join(text.splitlines()[line : line + 1]).strip()
    if "alias" in said:
        remedy = 'A value that starts with * needs quotes: quote it, as in "*LA".'
    elif "'\\t'" in said:
        remedy = "Use spaces, not tabs."
    elif "escape" in said:
        remedy = "In a path, write / for \\, or use single quotes."
    else:
        remedy = "Check the indentation and the brackets, and quote any value that holds : ? [ ] { } or #."
    return f"{name}:{line + 1}: this is not valid YAML ({said}): {shown:.80}\n{remedy}"


@dataclass(frozen=True)
class Source:
    """A spec as the user gave it, from a file or as a mapping."""

    document: Document
    path: Path | None = None

    @cached_property
    def spec(self) -> Spec:
        """Its keys, validated."""
        return Spec.parse(self.document.content)

    @property
    def folder(self) -> Path:
        """The folder from which its paths start."""
        return self.path.parent if self.path else Path()

    @contextmanager
    def located(self) -> Iterator[None]:
        """Begin the refusals raised inside with the file, the line and the key at fault."""
        try:
            yield
        except InputError as error:
            place = [f"{self.path}:{self.document.line_of(error.key)}"] if self.path else []
            if keys := [step for step in error.key if isinstance(step, str) and step != "use"]:
                place.append(".".join(keys))
            raise InputError(": ".join([*place, str(error)]), *error.key) from None


def open_spec(spec: str | Path | Mapping[str, Any]) -> Source:
    """A spec from its file, or from a mapping of its keys."""
    if isinstance(spec, Mapping):
        return Source(Document(dict(spec), {}))
    path = Path(spec)
    return Source(parse_yaml(decode(read_bytes(path)), str(path)), path)
