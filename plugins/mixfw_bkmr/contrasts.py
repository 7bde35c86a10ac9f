"""Differences h(a) - h(b): their law given one draw, and its mixture over the draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.likelihood import Conditional


def contrast_moments(
    fit: Conditional, r: Floats, lambda_h: float, ends: Floats, starts: Floats
) -> tuple[Floats, Floats]:
    """The mean, and the variance over sigma2, of h(ends) - h(starts). One start may serve all ends."""
    distance = r @ (ends - starts) ** 2
    mean, variance = np.zeros((2, len(distance)))
    if (moved := distance > 0).any():
        own_starts = starts[:, moved] if starts.shape[1] > 1 else starts
        count = moved.sum()
        at_points = fit.surface(np.hstack([ends[:, moved], own_starts]))
        mean[moved], explained, uncertain = (part[..., :count] - part[..., count:] for part in at_points)
        prior = -2 * lambda_h * np.expm1(-distance[moved])
        variance[moved] = np.maximum(prior - (explained**2).sum(axis=0) + (uncertain**2).sum(axis=0), 0)
    return mean, variance


@dataclass(frozen=True)
class Summary:
    value: Floats
    sd: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of_draws(cls, draws: Floats) -> Self:
        """Of (chain, draw, ...)."""
        pooled = np.concatenate(draws)
        return cls(pooled.mean(axis=0), pooled.std(axis=0, ddof=1), *np.quantile(pooled, [0.025, 0.975], axis=0))


@dataclass(frozen=True)
class Mixture:
    """Normal laws in equal parts along the first axis. One with an sd of 0 is a point."""

    means: Floats
    sds: Floats

    def summary(self) -> Summary:
        sd = np.sqrt(np.mean(self.sds**2, axis=0) + self.means.var(axis=0))
        return Summary(self.means.mean(axis=0), sd, self._quantile(0.025, sd), self._quantile(0.975, sd))

    def below(self, limit: Floats | float) -> Floats:
        """For each part, the probability of `limit` or less."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.sds > 0, special.ndtr((limit - self.means) / self.sds), self.means <= limit)

    def _quantile(self, share: float, sd: Floats) -> Floats:
        # By Cantelli's inequality it lies within 6.3 sd of the mean.
        low, high = self.means.mean(axis=0) - 6.3 * sd, self.means.mean(axis=0) + 6.3 * sd
        for _ in range(16):
            middle = (low + high) / 2
            reached = self.below(middle).mean(axis=0) >= share
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        on_point_mass = (low <= 0) & (high >= 0)  # the draws that leave a feature out put exactly 0
        return np.where(on_point_mass, 0, (low + high) / 2)
