"""Writes a simulated table to a file that reads back as the same table."""

import tempfile
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path

import pandas as pd

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.data.assembly.files import Files
from mixfw.data.sources import Simulated, data_origin
from mixfw.plugin.columns import as_text
from mixfw.plugin.options import File
from mixfw.spec.entries import MethodEntry, method_entries
from mixfw.spec.models import Spec
from mixfw.spec.registry import Registry
from mixfw.spec.source import Source

SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}


def export_table(source: Source, registry: Registry, out: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Returns the table and the warnings. `out` is replaced only once the new file is whole."""
    ending = next((ending for ending in SEPARATORS if out.name.lower().endswith(ending)), None)
    if ending is None:
        raise InputError(f"cannot write {out}. End the name of `--out` with one of {listing(SEPARATORS)}.")
    with source.located():
        spec, files = source.spec, Files(source.folder)
        registry = registry.with_defaults(spec.defaults)
        entries = method_entries(spec.methods, registry)
        with at_key("data"):
            simulated = spec.data.simulate and data_origin(spec.data, spec.seed, files, registry, None).simulated
            if not simulated:
                raise InputError("there is nothing to draw. State a simulator under `simulate`.")
    for path in _files_read(source, spec, simulated, entries):
        if out.exists() and path.exists() and out.samefile(path):
            raise InputError(f"the spec reads {out}, so it must not be replaced. Choose another `--out`.")
    # Whole numbers lose their ".0", and the others keep every digit.
    frame = pd.DataFrame({name: as_text(values) for name, values in simulated.simulation.table.items()})
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".writing-") as staging:
            frame.to_csv(Path(staging, out.name), sep=SEPARATORS[ending], index=False)
            Path(staging, out.name).replace(out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another `--out`.") from None
    return frame, simulated.warnings


def _files_read(source: Source, spec: Spec, simulated: Simulated, entries: list[MethodEntry]) -> Iterator[Path]:
    wanted = [asked for entry in entries for asked in entry.method.inputs().values()]
    parts = [part for asked in wanted if is_dataclass(asked) for part in vars(asked).values()]
    for file in (*simulated.simulator.inputs().values(), *spec.data.join, spec.data.features, *parts):
        if isinstance(file, File):
            yield source.folder / file.path
    if source.path:
        yield source.path
