"""What all the simulators share."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import xarray as xr
from pydantic import Field

from mixfw.plugin import InputError, Plot, Request, Simulation, Simulator, Values, listing
from mixfw_simulators.plots import correlation_maps, histograms

FEWEST_ROWS, DEFAULT_ROWS = 3, 500

Rows = Annotated[int, Field(ge=FEWEST_ROWS, le=10**8)]
Share = Annotated[float, Field(ge=0, le=1)]


class Plotted(Simulator):
    def plots(self, simulation: Simulation, result: xr.Dataset) -> Iterator[Plot]:
        yield from histograms(simulation, result)
        yield from correlation_maps(simulation, result)

    def refuse_other_families(self, request: Request, families: Iterable[str]) -> None:
        for outcome in request.outcomes:
            if outcome.family not in families:
                raise InputError(
                    f"{self.use} draws the families {listing(families)}, not {outcome.family}. "
                    "State one of those under `data.family`."
                )


def add_column(table: dict[str, Values], name: str, values: Values, asked_by: str) -> None:
    if name in table:
        raise InputError(f"the table already has a column {name}, which {asked_by} would replace. Choose another name.")
    table[name] = values


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]
