"""Simulators."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping

import xarray as xr

from mixfw.context import Context
from mixfw.figures import Plot
from mixfw.kinds.base import Plugin
from mixfw.options import File
from mixfw.simulation import Request, Simulation


class Simulator(Plugin):
    def inputs(self) -> Mapping[str, File]:
        """The file that each option names. They arrive in `request.files`."""
        return {}

    def unused(self, request: Request) -> Mapping[str, str]:
        """The options that would do nothing here, each with the reason. The core refuses any that a spec states."""
        return {}

    @abstractmethod
    def draw(self, request: Request, ctx: Context) -> Simulation:
        """Draw the table, outcomes included, or raise `InputError(message, option)`."""

    def plots(self, simulation: Simulation, result: xr.Dataset) -> Iterable[Plot]:
        """`result` is the group `simulation`."""
        return ()
