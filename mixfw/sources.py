"""Where a spec's table comes from: a file, a data frame or a simulator."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mixfw.columns import count_rows
from mixfw.context import Context
from mixfw.errors import InputError, under
from mixfw.executors import one_blas_thread
from mixfw.names import tidy
from mixfw.plugin import Simulator
from mixfw.readers import read_table
from mixfw.readers.frame import read_frame
from mixfw.readers.table import Table
from mixfw.registry import Registry
from mixfw.simulation import Request, Simulation, WantedOutcome
from mixfw.spec import DataSpec, Spec, outcome_columns


@dataclass(frozen=True)
class Simulated:
    simulator: Simulator
    simulation: Simulation
    entry: dict[str, object]
    """As the resolved spec states it."""


@dataclass(frozen=True)
class Origin:
    table: Table
    files: list[Table]
    """All that was read to make it."""
    simulated: Simulated | None = None


def data_origin(spec: Spec, folder: Path, registry: Registry, frame: pd.DataFrame | None = None) -> Origin:
    data = spec.data
    if data.simulate is not None:
        with under("data", "simulate"):
            if frame is not None or data.path or data.sheet:
                other = "a data frame" if frame is not None else "`path`" if data.path else "`sheet`"
                raise InputError(f"the table comes from {other} or from `simulate`, not both. Remove one.")
            return _simulated(registry.create(Simulator, data.simulate), data, folder, Context(spec.seed, ("data",)))
    with under("data", "path"):
        if frame is not None:
            table = read_frame(frame)
        elif data.path is None:
            raise InputError("this key is required. Name the CSV or Excel file, or state `simulate`.")
        else:
            table = read_table(folder / data.path, data.sheet, holding=outcome_columns(data.outcomes[0])[0])
    return Origin(table, [table])


def _simulated(simulator: Simulator, data: DataSpec, folder: Path, ctx: Context) -> Origin:
    files = {}
    for option, file in simulator.inputs().items():
        with under(option):
            files[option] = read_table(folder / file.path, file.sheet)
    request = Request(_wanted(data), data.offset and tidy(data.offset), data.cluster and tidy(data.cluster), files)
    unused = simulator.unused(request)
    for option, reason in unused.items():
        if option in simulator.model_fields_set and getattr(simulator, option) is not None:
            raise InputError(f"`{option}` has no use here: {reason}. Remove it.", option)
    try:
        with one_blas_thread():
            simulation = simulator.draw(request, ctx)
    except MemoryError:
        raise InputError("this table does not fit in memory. Draw fewer rows or columns.", "rows") from None
    table = Table(
        f"the simulated table ({simulator.use})",
        list(simulation.table),
        list(simulation.table.values()),
        range(count_rows(simulation.table)),
        notes=(*(note for file in files.values() for note in file.notes), *ctx.warnings),
    )
    entry = {key: value for key, value in simulator.entry().items() if key not in unused and value is not None}
    return Origin(table, list(files.values()), Simulated(simulator, simulation, entry))


def _wanted(data: DataSpec) -> tuple[WantedOutcome, ...]:
    wanted = []
    for outcome in data.outcomes:
        name, *event = map(tidy, outcome_columns(outcome))
        wanted.append(WantedOutcome(name, data.family or ("survival" if event else "gaussian"), *event))
    return tuple(wanted)
