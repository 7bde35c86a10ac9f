"""Where a spec's table comes from: files, a data frame or a simulator."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import spelling, tidy
from mixfw.data.assembly.codes import table_without
from mixfw.data.assembly.combining import joined, open_main
from mixfw.data.assembly.files import Files
from mixfw.data.assembly.suspects import refuse_suspects
from mixfw.data.readers.frame import read_frame
from mixfw.data.table import Table
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Simulator
from mixfw.plugin.columns import count_rows
from mixfw.plugin.context import Context
from mixfw.plugin.family import family_for
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.simulator import Request, Simulation, WantedOutcome
from mixfw.spec.models import DataSpec, outcome_columns
from mixfw.spec.registry import Registry, naming_plugin_on_error

DRAWN = {"values_are_real": True}


@dataclass(frozen=True)
class Simulated:
    """A simulator, with what it drew."""

    simulator: Simulator
    simulation: Simulation
    entry: dict[str, object]
    """As the resolved spec states it."""
    warnings: tuple[str, ...]
    files: tuple[Table, ...] = ()
    """Those that the simulator read, with the spec's `missing` codes as gaps."""

    def refuse_suspects(self, analysed: Collection[str]) -> None:
        """Refuse a value such as -999 in its files, in a column that is analysed or that acts on an outcome."""
        truths = self.simulation.truths
        acting = (name for truth in truths.values() for name in (*truth.active, *truth.sources))
        names = {*analysed, *acting} - truths.keys()
        for file in self.files:
            refuse_suspects((file.cells(name) for name in file.names if name in names), np.arange(len(file)))


@dataclass(frozen=True)
class Origin:
    """A spec's table before any recoding, and the simulation that it came from, if any."""

    table: Table
    simulated: Simulated | None = None


def data_origin(data: DataSpec, seed: int, files: Files, registry: Registry, frame: pd.DataFrame | None) -> Origin:
    """Read or draw the table, and join the files under `join` to it."""
    origin = _main_table(data, seed, files, registry, frame)
    table = origin.table
    stated = data.id or (data.cluster if table.is_nonmem else None)
    if data.join and stated is None:
        raise InputError("files are joined on `id`. Name the column that they share.", "join")
    for index, file in enumerate(data.join):
        with at_key("id"):
            key = table.name_of(stated or "")
        with at_key("join", index):
            table = joined(table, file, key, files, has_records=spelling(data.cluster or "", table.names) == key)
    return Origin(table, origin.simulated)


def _main_table(data: DataSpec, seed: int, files: Files, registry: Registry, frame: pd.DataFrame | None) -> Origin:
    if data.simulate is not None:
        with at_key("simulate"):
            if frame is not None or data.path or data.sheet:
                other = "a data frame" if frame is not None else "`path`" if data.path else "`sheet`"
                raise InputError(f"the table comes from {other} or from `simulate`, not both. Remove one.")
            return _simulated(registry.create(Simulator, data.simulate), data, files, Context(seed, ("data",)))
    with at_key("path"):
        if frame is not None:
            table = read_frame(frame)
            files.record({table.source: table.sha256})
            return Origin(table)
        if data.file is None:
            raise InputError("this key is required. Name the data file, or state `simulate`.")
        holding = outcome_columns(data.outcomes[0])[0]
        return Origin(open_main(data.file, files, holding))


def _simulated(simulator: Simulator, data: DataSpec, files: Files, ctx: Context) -> Origin:
    tables = {}
    for option, file in simulator.inputs().items():
        with at_key(option):
            tables[option] = table_without(files.table(file), data.missing, data.id)
            tables[option].refuse_doubtful_rows()
    design = {key: tidy(name) for key in DESIGN_KEYS if (name := getattr(data, key, None))}
    request = Request(_wanted(data), files=tables, **design)
    unused = simulator.unused(request)
    for option, reason in unused.items():
        if option in simulator.model_fields_set and getattr(simulator, option) is not None:
            raise InputError(f"`{option}` has no use here: {reason}. Remove it.", option)
    with naming_plugin_on_error(simulator), one_blas_thread():
        try:
            simulation = simulator.draw(request, ctx)
        except MemoryError:
            raise InputError("this table does not fit in memory. Draw fewer rows or columns.", "rows") from None
    source, drawn = f"the simulated table ({simulator.use})", simulation.table
    table = Table.of(source, list(drawn), list(drawn.values()), range(count_rows(drawn)), about=lambda _: DRAWN)
    table = table.with_notes(*(note for file in tables.values() for note in file.notes), *ctx.warnings)
    entry = {key: value for key, value in simulator.entry().items() if key not in unused and value is not None}
    return Origin(table, Simulated(simulator, simulation, entry, table.notes, tuple(tables.values())))


def _wanted(data: DataSpec) -> tuple[WantedOutcome, ...]:
    wanted = []
    for outcome in data.outcomes:
        name, *event = map(tidy, outcome_columns(outcome))
        entry = None if isinstance(outcome, str) else outcome.entry and tidy(outcome.entry)
        wanted.append(WantedOutcome(name, family_for(data.family, bool(event)), event[0] if event else None, entry))
    return tuple(wanted)
