"""Writes a run's folder. It replaces only files that mixfw wrote, and only once the new ones are whole."""

import errno
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from mixfw.base.errors import InputError
from mixfw.engine import store
from mixfw.report.study_summary import StudySummary
from mixfw.report.summary import RunSummary
from mixfw.report.swapping import clear_leftovers, listed_in, replace_files
from mixfw.report.tables import CsvTable, as_csv

if TYPE_CHECKING:
    from mixfw.report.images import Image

REPORT = "report.html"
ORIGINAL_REPORT = "report-original.html"
"""Keeps the page of a run from before 0.3, whose Table 1 and methods text cannot be made again."""
SUBFOLDERS = ("tables", "figures")
LONGEST_STEM_BYTES = 100
SIGN_WORDS = {"<": "lt", "<=": "le", "≤": "le", ">": "gt", ">=": "ge", "≥": "ge", "+": "plus"}
"""So that the files of the subgroups `<60` and `>=60` have names of their own."""
WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def check_folder(folder: Path, with_results: bool = True) -> None:
    """Refuse, before any fitting, a folder that the results could not go to. Mend what a killed run left in it."""
    with _writing_to(folder):
        for path in (folder, *(folder / name for name in SUBFOLDERS)):
            existing = next(place for place in (path, *path.absolute().parents) if place.exists())
            if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
                raise InputError(
                    f"cannot write to {path}: {existing} is not a writable folder. Choose another `--out`."
                )
        clear_leftovers(folder)
        to_write = {REPORT, store.FILE_NAME} if with_results else {REPORT}
        for name in sorted(to_write & _files_in(folder) - listed_in(folder)):
            raise InputError(f"{folder / name} was not written there by mixfw. Move it, or choose another `--out`.")


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Free some space, or choose another `--out`."
        else:
            remedy = "If another program, such as Excel, has a file there open, close it. Or choose another `--out`."
        raise InputError(
            f"cannot write {error.filename or folder}: {error.strerror or error}. The earlier results are as they "
            f"were. {remedy}"
        ) from None


def refuse_replacing(inputs: Iterable[Path], folder: Path) -> None:
    """An earlier run's table may be this run's data."""
    written = {(folder / name).resolve() for name in listed_in(folder) & _files_in(folder)}
    for path in sorted(path for path in inputs if path.resolve() in written):
        raise InputError(f"the spec reads {path}, which this run would replace. Move it, or choose another `--out`.")


def write_folder(folder: Path, summary: RunSummary | StudySummary, with_results: bool = True) -> None:
    """Write the page, its tables and its figures. Without `with_results`, results.nc stays and no file is removed."""
    # matplotlib is slow to import, and many runs write no folder
    from mixfw.report.page import render_html, run_page, study_page

    page = study_page(summary) if isinstance(summary, StudySummary) else run_page(summary)

    taken = {name.casefold() for name in _files_in(folder) - listed_in(folder)}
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
    if page.paper:
        from mixfw.report.office import as_docx, as_xlsx

        names["tables"] = add("", "tables", docx=as_docx(page.paper), xlsx=as_xlsx(page.paper))
    files[REPORT] = render_html(page, summary.tree, names).encode()
    if with_results:
        files[store.FILE_NAME] = store.as_bytes(summary.tree)
    with _writing_to(folder):
        earlier = listed_in(folder) & _files_in(folder)
        is_undescribed = not isinstance(summary, StudySummary) and "samples" not in summary.tree.attrs
        if is_undescribed and REPORT in earlier and ORIGINAL_REPORT not in _files_in(folder):
            files[ORIGINAL_REPORT] = (folder / REPORT).read_bytes()
        replace_files(folder, files, earlier if with_results else earlier & files.keys(), earlier)


def digest_of_files(folder: Path) -> str:
    """Changes with the name or the content of any file that mixfw wrote there."""
    digest = hashlib.sha256()
    with _writing_to(folder):
        for name in sorted(listed_in(folder) & _files_in(folder)):
            digest.update(name.encode() + hashlib.sha256((folder / name).read_bytes()).digest())
    return digest.hexdigest()


def _files_in(folder: Path) -> set[str]:
    return {str(PurePosixPath(sub, path.name)) for sub in ("", *SUBFOLDERS) for path in (folder / sub).glob("*")}


def _free_name(subfolder: str, stem: str, suffixes: Collection[str], taken: set[str]) -> str:
    """One that any file system accepts, that stays within the subfolder, and that no file has with these suffixes."""
    spelt = re.sub(r"[<>]=?|[≤≥+]", lambda sign: SIGN_WORDS[sign[0]], stem)
    safe = re.sub(r"[^\w-]+", "_", spelt).encode()[:LONGEST_STEM_BYTES].decode(errors="ignore")
    safe += "_" if WINDOWS_DEVICES.fullmatch(safe) else ""
    names = (str(PurePosixPath(subfolder, f"{safe}-{copy}" if copy > 1 else safe)) for copy in count(1))
    name = next(name for name in names if taken.isdisjoint(f"{name}.{suffix}".casefold() for suffix in suffixes))
    taken.update(f"{name}.{suffix}".casefold() for suffix in suffixes)
    return name
