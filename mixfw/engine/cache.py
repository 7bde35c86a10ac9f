"""Finished work, kept under the output folder by a digest of all that went into it."""

import hashlib
import json
import os
import platform
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import xarray as xr
from pydantic import BaseModel

from mixfw.data.table import Table
from mixfw.engine.versions import core_versions, extension_packages, packages_of, plugin_versions
from mixfw.plugin import Plugin

FOLDER = ".mixfw-cache"
SUFFIX, UNFINISHED = ".kept", "unfinished-"
CHECKSUM_BYTES = hashlib.sha256().digest_size
MOST_UNUSED_BYTES = 10**9
MOST_UNUSED_SECONDS = 30 * 24 * 3600

LENGTH_BYTES = 8
KIND = "$"


class Cache:
    """One run's view of the entries. Without an output folder it finds nothing and keeps nothing."""

    def __init__(self, out: Path | None) -> None:
        self._folder = out and out / FOLDER
        self._used: set[str] = set()
        self._code_of = cache(lambda package: plugin_versions([package]))

    def __bool__(self) -> bool:
        return self._folder is not None

    def key(self, *inputs: Any) -> str:
        """Changes with any of the inputs, with the code of any plugin among them, and with that of the core."""
        if not self:
            return ""
        digest = hashlib.sha256()
        for piece in self._pieces([self._core, *inputs]):
            digest.update(piece)
        return digest.hexdigest()

    def read(self, key: str) -> Any:
        """None for an entry that is absent, damaged or unreadable."""
        if self._folder is None:
            return None
        try:
            with (self._folder / f"{key}{SUFFIX}").open("rb") as file:
                checksum, packed = file.read(CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        if _checksum(key, packed) != checksum:
            return None
        self.spare(key)
        return unpack(packed)

    def spare(self, key: str) -> None:
        """Count the entry as one that this run used."""
        if self._folder:
            self._used.add(f"{key}{SUFFIX}")
            with suppress(OSError):
                os.utime(self._folder / f"{key}{SUFFIX}")

    def write(self, key: str, value: Any) -> None:
        """Keep a value under its key. A write that fails or is interrupted leaves no entry."""
        if self._folder is None:
            return
        packed, unfinished = pack(value), self._folder / f"{UNFINISHED}{uuid.uuid4().hex}{SUFFIX}"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                with unfinished.open("wb") as file:
                    file.writelines([_checksum(key, packed), packed])
                self._used.add(unfinished.replace(self._folder / f"{key}{SUFFIX}").name)
            finally:
                unfinished.unlink(missing_ok=True)

    def prune(self) -> None:
        """Of the entries that this run did not use, keep the latest few: the next may go back to them."""
        with suppress(OSError):
            entries = self._folder.glob(f"*{SUFFIX}") if self._folder else ()
            unused = {path: path.stat() for path in entries if path.name not in self._used}
            size = 0
            for path, status in sorted(unused.items(), key=lambda entry: -entry[1].st_mtime):
                size += status.st_size
                is_old = time.time() - status.st_mtime > MOST_UNUSED_SECONDS
                if size > MOST_UNUSED_BYTES or is_old or path.name.startswith(UNFINISHED):
                    path.unlink()

    @cached_property
    def _core(self) -> str:
        return repr([core_versions(), plugin_versions(extension_packages()), platform.system(), platform.machine()])

    def _pieces(self, value: Any) -> Iterator[Any]:
        """Bytes that no other value gives."""
        yield f"<{type(value).__qualname__} ".encode()
        if value is None or isinstance(value, str | int | float | PurePath | np.generic):
            yield ascii(value).encode()
        elif isinstance(value, np.ndarray) and value.dtype.kind != "O":
            yield f"{value.dtype.str}{value.shape}".encode()
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        else:
            for part in self._parts(value):
                yield from self._pieces(part)
        yield b">"

    def _parts(self, value: Any) -> Iterator[Any] | Sequence[Any]:
        if isinstance(value, Plugin):
            return [value.use, dict(value), *map(self._code_of, sorted(packages_of(value)))]
        if isinstance(value, BaseModel):
            return [dict(value)]
        if isinstance(value, Table):
            return [value.sha256, value.source, value.sheet, value.names]
        if is_dataclass(value):
            return [getattr(value, field.name) for field in fields(value) if field.compare]
        if isinstance(value, np.ndarray):
            return [ascii(value.tolist())]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, list | tuple) and all(type(item) is str for item in value):
            return [ascii(value)]
        if isinstance(value, Sequence | Iterator):
            return value
        return [uuid.uuid4().hex]  # such as a function given from Python, of which nothing shows a change


def _checksum(key: str, packed: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(packed)
    return digest.digest()


def pack(value: Any) -> bytes:
    """`value` is what JSON holds, with bytes, arrays, Datasets and DataTrees anywhere in it."""
    body = bytearray()

    def placed(content: bytes) -> list[int]:
        body.extend(content)
        return [len(body) - len(content), len(body)]

    def described(item: Any) -> Any:
        match item:
            case bytes():
                return {KIND: "bytes", "at": placed(item)}
            case np.generic():
                return {KIND: "scalar", "array": np.asarray(item)}
            case np.ndarray() if item.dtype.kind == "O":
                return {KIND: "texts", "items": item.ravel().tolist(), "shape": item.shape}
            case np.ndarray():
                return {KIND: "array", "dtype": item.dtype.str, "shape": item.shape, "at": placed(item.tobytes())}
            case xr.Dataset():
                variables = [(name, own.dims, own.values, [*own.attrs.items()]) for name, own in item.variables.items()]
                return {KIND: "dataset", "all": variables, "coords": [*item.coords], "attrs": [*item.attrs.items()]}
            case xr.DataTree():
                return {KIND: "tree", "dataset": item.to_dataset(inherit=False), "children": [*item.children.items()]}
        raise TypeError(f"a {type(item).__name__} cannot be stored. Use numbers or text.")

    header = json.dumps(value, default=described).encode()
    return b"".join([len(header).to_bytes(LENGTH_BYTES), header, body])


def unpack(packed: bytes) -> Any:
    """The value that `pack` was given, with lists in place of its tuples."""
    start = LENGTH_BYTES + int.from_bytes(packed[:LENGTH_BYTES])
    body = memoryview(packed)[start:]

    def restored(item: dict[str, Any]) -> Any:
        match item.get(KIND):
            case "bytes":
                return bytes(body[slice(*item["at"])])
            case "scalar":
                return item["array"][()]
            case "texts":
                return np.array(item["items"], dtype=object).reshape(item["shape"])
            case "array":
                return np.frombuffer(body[slice(*item["at"])], item["dtype"]).reshape(item["shape"]).copy()
            case "dataset":
                variables = {name: (dims, values, dict(attrs)) for name, dims, values, attrs in item["all"]}
                return xr.Dataset(variables, attrs=dict(item["attrs"])).set_coords(item["coords"])
            case "tree":
                return xr.DataTree(item["dataset"], dict(item["children"]))
        return item

    return json.loads(packed[LENGTH_BYTES:start], object_hook=restored)
