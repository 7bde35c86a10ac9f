"""Whether the chains have run long enough and, if not, how much longer they need."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import ess_bulk, ess_tail, mcse_mean, rhat

USUAL_PRECISION = 0.01
USUAL_ESS = 400
USUAL_RHAT_EXCESS = 0.01


@dataclass(frozen=True)
class Diagnostics:
    parameters: list[str]
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats
    pip_mcse: Floats
    precision: float

    @property
    def shortage(self) -> float:
        """The factor by which the chains should grow. They have converged where it is 1 or less."""
        return max(ratio for _, ratio in self._criteria())

    @property
    def converged(self) -> bool:
        return self.shortage <= 1

    def failures(self) -> list[str]:
        return [text for text, ratio in self._criteria() if ratio > 1]

    def _criteria(self) -> list[tuple[str, float]]:
        looseness = max(self.precision / USUAL_PRECISION, 1)
        wanted_ess = max(USUAL_ESS / looseness**2, 50)
        excess = min(USUAL_RHAT_EXCESS * looseness**2, 0.1)
        ess = np.minimum(self.ess_bulk, self.ess_tail)
        worst, fewest, mcse = self.rhat.argmax(), ess.argmin(), self.pip_mcse.max()
        return [
            (
                f"a PIP has the Monte Carlo error {mcse:.3f}, over {self.precision:g}",
                (mcse / self.precision) ** 2,
            ),
            (f"R-hat of {self.parameters[worst]} is {self.rhat[worst]:.3f}", (self.rhat[worst] - 1) / excess),
            (f"{self.parameters[fewest]} has {ess[fewest]:.0f} effective draws", wanted_ess / ess[fewest]),
        ]


def diagnose(parameters: Mapping[str, Floats], included: Floats, precision: float) -> Diagnostics:
    """Parameters are (chain, draw), and those that never vary are left out. `included` adds the axis `feature`."""
    varying = {name: draws for name, draws in parameters.items() if np.ptp(draws) > 0}
    return Diagnostics(
        parameters=list(varying),
        rhat=np.array([rhat(draws) for draws in varying.values()]),
        ess_bulk=np.array([ess_bulk(draws) for draws in varying.values()]),
        ess_tail=np.array([ess_tail(draws) for draws in varying.values()]),
        pip_mcse=np.array([mcse_mean(draws) for draws in np.moveaxis(included, -1, 0)]),
        precision=precision,
    )
