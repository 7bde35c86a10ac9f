"""Which code computes a result: a digest of the core's and the plugins' files, and the libraries' versions."""

import hashlib
import os
import platform
import re
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from mixfw.plugin import Plugin

CORE = "mixfw"
COMPUTING = ("base", "numerics", "plugin", "spec", "data", "plan", "engine", "study")
"""The packages below the report, whose changes could change a number."""
NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "pandas", "xarray")
INSTALLED_UNDER = {"site-packages", "dist-packages"}
DIGEST_CHARACTERS = 16
IMPORT = re.compile(r"(?:^|[:;])[ \t]*(?:from +(\w+)[\w.]* +import\b|import +(.+))", re.MULTILINE)
"""Matches Python's import statements. Parsing the files whole would add half a second to every run."""
LOADED_AT = time.time()


@cache
def numerical_versions() -> dict[str, str]:
    """The versions of Python and of the libraries that all results rest on."""
    libraries = {package: metadata.version(package) for package in NUMERICAL_PACKAGES}
    return {"python": platform.python_version(), **libraries}


def core_versions() -> dict[str, str]:
    """The digest of the core's packages that compute results, and the versions of Python and the libraries."""
    files = [path for package in COMPUTING for path in _files(f"{CORE}.{package}") if path.suffix == ".py"]
    return {CORE: _digest(files), **numerical_versions()}


def report_versions() -> dict[str, str]:
    """The digest of the code that writes a report, and the version of the library that draws it."""
    return {CORE: _digest(_files(f"{CORE}.report")), "matplotlib": metadata.version("matplotlib")}


def plugin_versions(packages: Iterable[str]) -> dict[str, str]:
    """The digests of these packages and of the editable ones that they import, and the versions of the others."""
    found: dict[str, str] = {}
    waiting = set(packages)
    while waiting:
        files = _files(package := waiting.pop())
        found[package] = _digest(files) if files else f"without files in {_this_process()}"
        for name in {*_imports(files)} - {*found, *waiting, CORE, *NUMERICAL_PACKAGES, *sys.stdlib_module_names}:
            if places := _places(name):
                if INSTALLED_UNDER & {*places[0].parts} and (version := _library_version(name)):
                    found[name] = version
                else:
                    waiting.add(name)
    return dict(sorted(found.items()))


def packages_of(plugin: Plugin) -> set[str]:
    """Those that define it, its base classes, and the plugins among its options."""
    own = {cls.__module__.partition(".")[0] for cls in type(plugin).__mro__ if issubclass(cls, Plugin)}
    nested = [packages_of(option) for _, option in plugin if isinstance(option, Plugin)]
    return own.union(*nested) - {CORE}


def extension_packages() -> set[str]:
    """Those that implement a plugin's own hook. The core cannot tell which fits call them, so they count for all."""
    modules = {entry_point.module for entry_point in metadata.entry_points(group=CORE)} & {*sys.modules}
    return {
        module.partition(".")[0]
        for module in modules
        for name, member in vars(sys.modules[module]).items()
        if name.startswith("mixfw_") and name != "mixfw_plugins" and callable(member)
    }


def _places(package: str) -> list[Path]:
    spec = find_spec(package) if package != "__main__" else None
    if spec is None:
        return []
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]


def _files(package: str) -> list[Path]:
    files = []
    for place in _places(package):
        inside = (path for path in place.rglob("*") if not path.name.startswith("."))
        files += [place] if place.is_file() else sorted(path for path in inside if "__pycache__" not in path.parts)
    return [path for path in files if path.is_file()]


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    # A notebook may still be running what the file held before, so such a digest holds for this process alone.
    is_edited = any(LOADED_AT < path.stat().st_mtime <= time.time() for path in files)
    return digest.hexdigest()[:DIGEST_CHARACTERS] + (f", edited during {_this_process()}" if is_edited else "")


def _this_process() -> str:
    return f"process {os.getpid()} of {time.ctime(LOADED_AT)}"


def _imports(files: list[Path]) -> Iterator[str]:
    """The top-level packages that the files import, also within functions."""
    for path in (path for path in files if path.suffix == ".py"):
        for source, modules in IMPORT.findall(path.read_text("utf-8", "replace")):
            yield from [source] if source else re.findall(r"(?:^|,)\s*(\w+)", modules)


@cache
def _library_version(package: str) -> str:
    """Empty for a module that came with a plugin, whose author may reinstall it under the same version."""
    try:
        owners = [metadata.distribution(package)]
    except metadata.PackageNotFoundError:  # it is installed under another name, which takes long to find
        owners = list(map(metadata.distribution, metadata.packages_distributions().get(package, [])))
    if any(owner.entry_points.select(group=CORE) for owner in owners):
        return ""
    return " ".join(owner.version for owner in owners)
