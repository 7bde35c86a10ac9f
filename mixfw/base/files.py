"""A file's bytes and text, or a refusal."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4 import UnicodeDammit

from mixfw.base.errors import InputError
from mixfw.base.wording import suggestion


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """The file, open for reading bytes. One that is absent or unreadable is refused."""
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
    """The file's content. One that is absent or unreadable is refused."""
    with opened(path) as file:
        return file.read()


def decode(content: bytes) -> str:
    """The text of a file in UTF-8, in UTF-16 with its mark, or in Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def plain_text(content: bytes, encoding: str | None = None) -> bytes:
    """UTF-8, with a line feed for every kind of line end."""
    text = content.decode(encoding, "replace").removeprefix("\N{BYTE ORDER MARK}") if encoding else decode(content)
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).encode(errors="replace")
