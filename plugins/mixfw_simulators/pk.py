"""The simulator `pk`."""

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Context, Request, Simulation
from mixfw_simulators.base import DEFAULT_ROWS, RowCount
from mixfw_simulators.outcomes import LARGEST_LOG, DrawnOutcome, StatedSignal, WithOutcomes, refuse_beyond

DEFAULT_SIGNALS: dict[str, StatedSignal] = {
    "CL": "log(5) + 0.75*log(WT/70) + 0.5*log(CRCL/90)",
    "V": "log(50) + log(WT/70) - log(ALB/4.2)",
    "KA": "log(1.2)",
}


class Pk(WithOutcomes):
    """A population's covariates, and its log-normal pharmacokinetic parameters: by default CL, V and KA."""

    use = "pk"

    rows: RowCount = DEFAULT_ROWS
    """Subjects."""
    noise: float = 1
    """Not for this simulator: see `omega`."""
    omega: float = Field(default=0.3, ge=0, le=10)
    """The standard deviation of a parameter's logarithm about its signal."""
    shrinkage: float = Field(default=0, ge=0, lt=1)
    """The share of each log parameter's standard deviation that is lost, as in empirical Bayes estimates."""

    def signals(self, request: Request) -> dict[str, StatedSignal]:
        """The stated signals, and the default for any of CL, V and KA that has none."""
        names = [outcome.name for outcome in request.outcomes]
        return {name: DEFAULT_SIGNALS[name] for name in names if name in DEFAULT_SIGNALS} | super().signals(request)

    def unused(self, request: Request) -> dict[str, str]:
        unused = super().unused(request)
        if "noise" in unused:
            unused["omega"] = unused["noise"]
        if "r2" in unused:
            unused["shrinkage"] = unused["r2"]
        return unused | {"noise": "`omega` sets the noise"}

    def draw_columns(self, request: Request, ctx: Context) -> Simulation:
        """The subjects' covariates."""
        rng, rows = ctx.rng("population"), self.rows

        def log_normal(median: float | Floats, sd: float) -> Floats:
            return median * np.exp(rng.normal(0, sd, rows))

        sex = rng.choice(["F", "M"], rows)
        age, weight = rng.uniform(20, 80, rows), log_normal(np.where(sex == "F", 65.0, 78.0), 0.18)
        table = {
            "SEX": sex,
            "FORM": rng.choice(["capsule", "tablet"], rows),
            "RACE": rng.choice(["A", "B", "C"], rows, p=[0.6, 0.25, 0.15]),
            "AGE": age,
            "WT": weight,
            "ALB": log_normal(4.2, 0.1),
            # Cockcroft and Gault's formula, on a log-normal serum creatinine.
            "CRCL": (140 - age) * weight / (72 * log_normal(0.9, 0.2)) * np.where(sex == "F", 0.85, 1),
        }
        return Simulation(table)

    def gaussian(self, eta: Floats, noise: float | None, rng: np.random.Generator) -> DrawnOutcome:
        """A log-normal parameter, as an empirical Bayes estimate of it would be.

        With w = (1 - shrinkage)², a centred logarithm d becomes w (d + N(0, var(d) (1 - w) / w)).
        """
        true, weight = rng.normal(eta, self.omega if noise is None else noise), (1 - self.shrinkage) ** 2
        error = rng.normal(0, true.std(ddof=1) * np.sqrt((1 - weight) / weight), len(true))
        logs = true.mean() + weight * (true - true.mean() + error)
        refuse_beyond(np.abs(logs), LARGEST_LOG, "a parameter")
        return DrawnOutcome([np.exp(logs)], "log outcome", logs)
