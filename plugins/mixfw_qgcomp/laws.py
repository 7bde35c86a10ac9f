"""The distributions that only this method's options ask for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from mixfw.numerics import distributions
from mixfw.numerics.arrays import Floats
from mixfw.numerics.distributions import Role, RowTerms
from mixfw.plugin import LINK_SCALES
from mixfw_qgcomp.options import Censor

LOG_ODDS_RATIO = LINK_SCALES["binomial"]
LOG_RISK_RATIO = "log risk ratio"
LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Tobit(distributions.Gaussian):
    """A normal outcome that is seen only between two limits. Its mean is that of the uncensored outcome."""

    left: float
    right: float
    quadratic = False
    dispersion_name = "sigma"

    @classmethod
    def within(cls, censor: Censor) -> "Tobit":
        return cls(-np.inf if censor.left is None else censor.left, np.inf if censor.right is None else censor.right)

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("mean", "dispersion")

    def coded(self, outcome: Floats) -> Floats:
        return np.clip(outcome, self.left, self.right)

    def seen(self, outcome: Floats) -> Floats:
        return 1.0 * ((outcome > self.left) & (outcome < self.right))

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        seen = self.seen(outcome)
        rate = np.where(outcome <= self.left, -1, 1) * np.exp(-eta[1])
        z = (eta[0] - outcome) * rate
        density, tail = -0.5 * z**2 - LOG_ROOT_TWO_PI, special.log_ndtr(z)
        slope = np.where(seen, -z, np.exp(density - tail))
        curvature = np.where(seen, 1, slope * (z + slope))
        mixed = slope - curvature * z
        return RowTerms(
            np.where(seen, density - eta[1], tail),
            [slope * rate, -slope * z - seen],
            [[curvature * rate**2], [mixed * rate, -mixed * z]],
        )

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [outcome, np.log(outcome.std())]

    def censored_mean(self, eta: Sequence[Floats]) -> Floats:
        """The mean of the outcome as it is seen."""

        def excess(over: Floats) -> Floats:
            """The mean of max(over + noise, 0)."""
            z = over / np.exp(eta[1])
            return over * special.ndtr(z) + np.exp(eta[1] - 0.5 * z**2 - LOG_ROOT_TWO_PI)

        raised = excess(self.left - eta[0]) if np.isfinite(self.left) else 0
        lowered = excess(eta[0] - self.right) if np.isfinite(self.right) else 0
        return eta[0] + raised - lowered


class LogBinomial(distributions.Poisson):
    """Risks with a log link. Beyond a risk of 1 the likelihood is NaN, which the optimiser steps back from."""

    def terms(self, outcome: Floats, eta: Sequence[Floats]) -> RowTerms:
        risk, rest = np.exp(eta[0]), -np.expm1(eta[0])
        value = outcome * eta[0] + (1 - outcome) * np.log(rest)
        return RowTerms(value, [(outcome - risk) / rest], [[(1 - outcome) * risk / rest**2]])

    def start(self, outcome: Floats) -> Sequence[Floats | float]:
        return [np.log(outcome.mean())]
