"""What all the simulators share."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated

import xarray as xr
from pydantic import Field

from mixfw.plugin import InputError, Plot, Request, Simulation, Simulator, labels_of, listing
from mixfw.plugin.columns import Columns, Values
from mixfw_simulators.plots import DrawnTable, correlation_maps, histograms, real_summaries

FEWEST_ROWS, DEFAULT_ROWS = 3, 500

Rows = Annotated[int, Field(ge=FEWEST_ROWS, le=10**8)]
Share = Annotated[float, Field(ge=0, le=1)]


class Plotted(Simulator):
    def describe(self, simulation: Simulation) -> xr.Dataset:
        return real_summaries(simulation)

    def plots(self, table: Columns, result: xr.Dataset) -> Iterator[Plot]:
        labels, about = labels_of(result), result["group"].attrs
        outcomes = list(map(labels, json.loads(about.get("outcomes", "[]"))))
        drawn = DrawnTable(table, labels(about.get("by", "")), outcomes)
        yield from histograms(drawn, result)
        yield from correlation_maps(drawn, result)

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
