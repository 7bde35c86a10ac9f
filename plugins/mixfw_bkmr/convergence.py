"""Whether the chains have run long enough and, if not, how much longer they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import ess_bulk, ess_mean, ess_tail, mcse_mean, rhat

USUAL_PRECISION = 0.01
USUAL_ESS, LOWEST_ESS = 400, 50
USUAL_RHAT_EXCESS, HIGHEST_RHAT_EXCESS = 0.01, 0.1
GROWTH_IF_STUCK = 3


@dataclass(frozen=True)
class Goal:
    precision: float
    """The PIPs' Monte Carlo error. The other criteria loosen with it, as they would with shorter chains."""

    @property
    def _looseness(self) -> float:
        return max(self.precision / USUAL_PRECISION, 1) ** 2

    @property
    def ess(self) -> float:
        return max(USUAL_ESS / self._looseness, LOWEST_ESS)

    @property
    def rhat_excess(self) -> float:
        return min(USUAL_RHAT_EXCESS * self._looseness, HIGHEST_RHAT_EXCESS)


@dataclass(frozen=True)
class Diagnostics:
    parameters: list[str]
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats
    pip_mcse: Floats
    shortages: Mapping[str, float]
    """Each criterion in words, with the factor by which the chains should grow to meet it."""

    @property
    def converged(self) -> bool:
        return not self.failures()

    def failures(self) -> list[str]:
        return [text for text, factor in self.shortages.items() if not factor <= 1]


def diagnose(
    parameters: Mapping[str, Floats], included: Floats, summarised: Sequence[Floats], goal: Goal
) -> Diagnostics:
    """All are (chain, draw), and `included` adds the axis `feature`. Parameters that never vary are left out.

    `summarised` holds contrasts at only the draws that the summaries use.
    """
    varying = {name: draws for name, draws in parameters.items() if np.ptp(draws) > 0}
    names = list(varying)
    rhats, bulk, tail = (
        np.array([measure(each) for each in varying.values()]) for measure in (rhat, ess_bulk, ess_tail)
    )
    mcse = np.array([mcse_mean(draws) for draws in np.moveaxis(included, -1, 0)])
    ess, thinned = np.minimum(bulk, tail), float(np.median([ess_mean(draws) for draws in summarised]))
    shortages = {
        f"a PIP has the Monte Carlo error {mcse.max():.3f}": (mcse.max() / goal.precision) ** 2,
        f"R-hat of {names[rhats.argmax()]} is {rhats.max():.3f}": (rhats.max() - 1) / goal.rhat_excess,
        f"{names[ess.argmin()]} has {ess.min():.0f} effective draws": goal.ess / ess.min(),
        f"the summaries rest on {thinned:.0f} effective draws": goal.ess / thinned,
    }
    # A chain that stands still has no error in its PIPs, and draws all else afresh, so it would pass the rest.
    if np.ptp(parameters["lambda_h"], axis=1).min() == 0:
        shortages["a chain never moved"] = GROWTH_IF_STUCK
    return Diagnostics(names, rhats, bulk, tail, mcse, shortages)
