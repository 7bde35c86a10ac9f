"""The simulator `resample`."""

from mixfw.plugin import Context, File, Request, Simulation, at_key
from mixfw.plugin.columns import count_rows
from mixfw.plugin.options import FileOrPath
from mixfw_simulators.base import Rows
from mixfw_simulators.outcomes import WithOutcomes


class Resample(WithOutcomes):
    """Whole rows of a real table, with the ties, gaps and detection limits that no copula keeps."""

    use = "resample"
    replaces_outcomes = True

    like: FileOrPath
    """The real table."""
    rows: Rows | None = None
    """How many to draw, with replacement. Default: the table as it is."""

    def inputs(self) -> dict[str, File]:
        return {"like": self.like}

    def draw_columns(self, request: Request, ctx: Context) -> Simulation:
        file = request.files["like"]
        with at_key("like"):
            real = {name: file.values(name) for name in file.names}
        rows = slice(None) if self.rows is None else ctx.rng("rows").integers(count_rows(real), size=self.rows)
        return Simulation({name: values[rows] for name, values in real.items()}, real=real)
