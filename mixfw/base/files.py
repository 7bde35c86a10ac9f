"""A file's bytes and text, or a refusal."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from mixfw.base.errors import InputError
from mixfw.base.wording import suggestion

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""By preference. The library's own ranking looks for prose, and would take UTF-8 with many symbols for Windows text."""


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        beside = [file.name for file in path.parent.glob("*") if file.suffix.lower() == path.suffix.lower()]
        hint = suggestion(path.name, beside) if beside else "Paths in a spec start from the spec's folder."
        raise InputError(f"there is no file {path}. {hint}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def decode(content: bytes, name: str) -> str:
    readings = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    text = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(text)


def plain_text(content: bytes, name: str) -> bytes:
    """UTF-8, with a line feed for every kind of line end."""
    return io.IncrementalNewlineDecoder(None, translate=True).decode(decode(content, name), final=True).encode()
