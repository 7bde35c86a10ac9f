"""Writes a run's folder. It replaces only files that mixfw wrote, and only once the new ones are whole."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from mixfw.base.errors import InputError
from mixfw.engine import cache, store
from mixfw.report.study_summary import StudySummary
from mixfw.report.summary import RunSummary
from mixfw.report.tables import CsvTable, as_csv

if TYPE_CHECKING:
    from mixfw.report.images import Image

MANIFEST = ".mixfw-files"
REPORT = "report.html"
SUBFOLDERS = ("tables", "figures")
LONGEST_STEM_BYTES = 100
WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def check_folder(folder: Path, with_results: bool = True) -> None:
    """Refuse, before any fitting, a folder that the results could not go to."""
    for path in (folder, *(folder / name for name in (*SUBFOLDERS, cache.FOLDER))):
        existing = next(place for place in (path, *path.absolute().parents) if place.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"cannot write to {path}: {existing} is not a writable folder. Choose another `--out`.")
    for name in sorted({REPORT, *[store.FILE_NAME] * with_results} & _files_in(folder) - _listed(folder)):
        raise InputError(f"{folder / name} was not written there by mixfw. Move it, or choose another `--out`.")


def refuse_replacing(inputs: Iterable[Path], folder: Path) -> None:
    """An earlier run's table may be this run's data."""
    written = {(folder / name).resolve() for name in _listed(folder) & _files_in(folder)}
    for path in sorted(path for path in inputs if path.resolve() in written):
        raise InputError(f"the spec reads {path}, which this run would replace. Move it, or choose another `--out`.")


def write_folder(folder: Path, summary: RunSummary | StudySummary, with_results: bool = True) -> None:
    """Write the page, its tables and its figures. Without `with_results`, results.nc stays and no file is removed."""
    # matplotlib is slow to import, and many runs write no folder
    from mixfw.report.page import render_html, run_page, study_page

    page = study_page(summary) if isinstance(summary, StudySummary) else run_page(summary)

    taken = {name.casefold() for name in _files_in(folder) - _listed(folder)}
    files: dict[str, bytes] = {}

    def add(subfolder: str, stem: str, **by_suffix: bytes) -> str:
        name = _free_name(subfolder, stem, by_suffix, taken)
        files.update({f"{name}.{suffix}": content for suffix, content in by_suffix.items()})
        return name

    names: dict[CsvTable | Image | str, str] = {}
    for table in page.tables:
        if table.frame is not None:
            names[table] = add("tables", table.stem, csv=as_csv(table.frame))
    for image in page.images:
        data = {} if image.data is None else {"csv": as_csv(image.data)}
        names[image] = add("figures", image.stem, png=image.png, pdf=image.pdf, **data)
    for stem, text in page.texts.items():
        names[stem] = add("", stem, txt=text.encode())
    files[REPORT] = render_html(page, summary.tree, names).encode()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        _stage(Path(staging), files)
        if with_results:
            store.save(summary.tree, Path(staging, store.FILE_NAME))
        staged = {*files, *[store.FILE_NAME] * with_results}
        _swap_in(Path(staging), folder, staged, remove_others=with_results)


def _stage(staging: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (staging / name).parent.mkdir(exist_ok=True)
        (staging / name).write_bytes(content)


def _swap_in(staging: Path, folder: Path, names: set[str], remove_others: bool) -> None:
    def record(listed: set[str]) -> None:
        (staging / MANIFEST).write_text("\n".join(sorted(listed)), encoding="utf-8")
        (staging / MANIFEST).replace(folder / MANIFEST)

    earlier = _listed(folder) & _files_in(folder)
    record(earlier | names)  # so that a run stopped midway leaves no file that the next takes for the user's
    for name in earlier - names if remove_others else ():
        (folder / name).unlink()
    for name in sorted(names):
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)
    if remove_others:
        record(names)


def _listed(folder: Path) -> set[str]:
    manifest = folder / MANIFEST
    return set(manifest.read_text("utf-8", "replace").splitlines()) if manifest.is_file() else set()


def _files_in(folder: Path) -> set[str]:
    return {str(PurePosixPath(sub, path.name)) for sub in ("", *SUBFOLDERS) for path in (folder / sub).glob("*")}


def _free_name(subfolder: str, stem: str, suffixes: Collection[str], taken: set[str]) -> str:
    """One that any file system accepts, that stays within the subfolder, and that no file has with these suffixes."""
    safe = re.sub(r"[^\w-]+", "_", stem).encode()[:LONGEST_STEM_BYTES].decode(errors="ignore")
    safe += "_" * bool(WINDOWS_DEVICES.fullmatch(safe))
    names = (str(PurePosixPath(subfolder, f"{safe}-{copy}" if copy > 1 else safe)) for copy in count(1))
    name = next(name for name in names if taken.isdisjoint(f"{name}.{suffix}".casefold() for suffix in suffixes))
    taken.update(f"{name}.{suffix}".casefold() for suffix in suffixes)
    return name
