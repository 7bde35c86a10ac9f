"""Replaces a folder's files all together, so that it never holds some of one run and some of another.

The new files are written aside. Then all the old ones move out, and only then the new ones move in. An error moves
them back, and so does the next run if this one was killed.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import psutil

MANIFEST = ".mixfw-files"
"""Lists the files that mixfw wrote."""
STAGING = ".writing-"
OLD, NEW = "old", "new"
UNDER_WAY = "moving"
"""While this file exists the swap is unfinished. It lists the new files."""


def listed_in(folder: Path, manifest: str = MANIFEST) -> set[str]:
    """The names in a folder's manifest."""
    path = folder / manifest
    return set(path.read_text("utf-8", "replace").splitlines()) if path.is_file() else set()


def replace_files(
    folder: Path, files: Mapping[str, bytes], outdated: Collection[str], earlier: Collection[str]
) -> None:
    """Put `files` in place of those that are `outdated`. The other `earlier` files stay, and stay listed."""
    folder.mkdir(parents=True, exist_ok=True)
    new = {**files, MANIFEST: "\n".join(sorted({*earlier} - {*outdated} | {*files})).encode()}
    staging = Path(tempfile.mkdtemp(dir=folder, prefix=f"{STAGING}{os.getpid()}-"))
    try:
        for name, content in new.items():
            (staging / NEW / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / NEW / name).write_bytes(content)
        (staging / UNDER_WAY).write_text("\n".join(new), "utf-8")
        for name in sorted({*outdated, *([MANIFEST] if (folder / MANIFEST).exists() else [])}):
            _move(folder, staging / OLD, name)
        for name in new:
            _move(staging / NEW, folder, name)
        (staging / UNDER_WAY).unlink()
    finally:
        _undo_and_remove(staging)


def clear_leftovers(folder: Path) -> None:
    """Undo the swap of any run that was killed, and remove what it had written."""
    for staging in folder.glob(f"{STAGING}*"):
        writer = staging.name.removeprefix(STAGING).partition("-")[0]
        if not (writer.isdecimal() and int(writer) != os.getpid() and psutil.pid_exists(int(writer))):
            _undo_and_remove(staging)


def _undo_and_remove(staging: Path) -> None:
    if (staging / UNDER_WAY).exists():
        for name in listed_in(staging, UNDER_WAY):
            is_within = (staging.parent / name).resolve().is_relative_to(staging.parent.resolve())
            if is_within and not (staging / NEW / name).exists() and (staging.parent / name).is_file():
                _move(staging.parent, staging / NEW, name)
        for path in [path for path in (staging / OLD).rglob("*") if path.is_file()]:
            _move(staging / OLD, staging.parent, path.relative_to(staging / OLD).as_posix())
        (staging / UNDER_WAY).unlink()
    shutil.rmtree(staging, ignore_errors=True)


def _move(source: Path, target: Path, name: str) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)
