"""Writes a run's folder. It replaces only files that mixfw wrote, and only once the new ones are whole."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path, PurePosixPath

import xarray as xr

from mixfw import store
from mixfw.errors import InputError
from mixfw.plan import Plan
from mixfw.report.html import render_html
from mixfw.report.images import Image, draw_images
from mixfw.report.summary import Summary
from mixfw.report.tables import csv_tables

MANIFEST = ".mixfw-files"
REPORT = "report.html"
SUBFOLDERS = ("tables", "figures")


def check_folder(folder: Path) -> None:
    """Refuse, before any fitting, a folder that the results could not go to."""
    for path in (folder, *(folder / name for name in SUBFOLDERS)):
        existing = next(place for place in (path, *path.absolute().parents) if place.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"cannot write to {path}: {existing} is not a writable folder. Choose another `--out`.")
    for name in sorted({store.FILE_NAME, REPORT} & _files_in(folder) - _listed(folder)):
        raise InputError(f"{folder / name} was not written there by mixfw. Move it, or choose another `--out`.")


def write_folder(folder: Path, tree: xr.DataTree, plan: Plan, summary: Summary) -> None:
    images = draw_images(tree, plan, summary)
    write_files(folder, tree, render_html(tree, summary, images), csv_tables(tree), images)


def write_files(
    folder: Path, tree: xr.DataTree, html: str, tables: Iterable[tuple[str, bytes]], images: list[Image]
) -> None:
    foreign = _files_in(folder) - _listed(folder)
    taken = {name.casefold() for name in foreign}
    files = {
        REPORT: html.encode(),
        **{_free_name("tables", stem, ".csv", taken): table for stem, table in tables},
        **{_free_name("figures", image.stem, ".png", taken): image.png for image in images},
    }
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        _stage(Path(staging), tree, files)
        _swap_in(Path(staging), folder, {store.FILE_NAME, *files})


def _stage(staging: Path, tree: xr.DataTree, files: Mapping[str, bytes]) -> None:
    store.save(tree, staging / store.FILE_NAME)
    for name, content in files.items():
        (staging / name).parent.mkdir(exist_ok=True)
        (staging / name).write_bytes(content)


def _swap_in(staging: Path, folder: Path, names: set[str]) -> None:
    def record(listed: set[str]) -> None:
        (staging / MANIFEST).write_text("\n".join(sorted(listed)), encoding="utf-8")
        (staging / MANIFEST).replace(folder / MANIFEST)

    earlier = _listed(folder) & _files_in(folder)
    record(earlier | names)  # so that a run stopped midway leaves no file that the next takes for the user's
    for name in earlier - names:
        (folder / name).unlink()
    for name in sorted(names):
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)
    record(names)


def _listed(folder: Path) -> set[str]:
    manifest = folder / MANIFEST
    return set(manifest.read_text(encoding="utf-8").splitlines()) if manifest.is_file() else set()


def _files_in(folder: Path) -> set[str]:
    return {str(PurePosixPath(sub, path.name)) for sub in ("", *SUBFOLDERS) for path in (folder / sub).glob("*")}


def _free_name(subfolder: str, stem: str, suffix: str, taken: set[str]) -> str:
    """A name that any file system accepts, that stays within the subfolder, and that no other file has."""
    safe = re.sub(r"[^\w-]+", "_", stem)[:60]
    names = (f"{subfolder}/{safe}{f'-{copy}' if copy > 1 else ''}{suffix}" for copy in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
