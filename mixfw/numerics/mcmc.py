"""Summaries of draws of shape (chain, draw), and the convergence diagnostics of Vehtari and others (2021)."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats


@dataclass(frozen=True)
class Summary:
    """A posterior's mean, standard deviation and 95% limits."""

    value: Floats
    sd: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, draws: Floats) -> Self:
        """Of (chain, draw, ...)."""
        pooled = np.concatenate(draws)
        return cls(pooled.mean(axis=0), pooled.std(axis=0, ddof=1), *np.quantile(pooled, [0.025, 0.975], axis=0))

    def rescaled(self, unit: float, origin: Floats | float = 0) -> Self:
        """The summary of `origin + unit * draws`, for a positive unit."""
        value, lower, upper = (origin + unit * each for each in (self.value, self.lower, self.upper))
        return type(self)(value, unit * self.sd, lower, upper)


@dataclass(frozen=True)
class Convergence:
    """`rhat`, `ess_bulk` and `ess_tail` of several parameters."""

    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @classmethod
    def of(cls, parameters: Collection[Floats]) -> Self:
        """From each parameter's draws (chain, draw)."""
        return cls(*(np.array(list(map(measure, parameters))) for measure in (rhat, ess_bulk, ess_tail)))

    @property
    def ess(self) -> Floats:
        """The smaller of each parameter's two effective sizes."""
        return np.minimum(self.ess_bulk, self.ess_tail)


def rhat(draws: Floats) -> float:
    """Rank-normalised split R-hat: the worse of that for location and that for spread."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves))
    return float(np.fmax(_variance_ratio(_normal_scores(halves)), _variance_ratio(_normal_scores(folded))))


def ess_bulk(draws: Floats) -> float:
    """The effective number of draws for the centre of a distribution, from the normal scores of their ranks."""
    return _effective_size(_normal_scores(_split(draws)))


def ess_tail(draws: Floats) -> float:
    """The effective number of draws for the 5th or the 95th percentile, whichever is smaller."""
    return min(ess_mean((draws <= limit).astype(float)) for limit in np.quantile(draws, [0.05, 0.95]))


def ess_mean(draws: Floats) -> float:
    """The effective number of draws for their mean: N / (1 + 2 sum of the autocorrelations)."""
    return _effective_size(_split(draws))


def mcse_mean(draws: Floats) -> float:
    """The Monte Carlo standard error of the draws' mean: sd / sqrt(`ess_mean`)."""
    return float(np.std(draws, ddof=1) / np.sqrt(ess_mean(draws)))


def _split(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Floats) -> Floats:
    _, position, counts = np.unique(draws, return_inverse=True, return_counts=True)
    mid_ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((mid_ranks - 0.375) / (draws.size + 0.25))[position].reshape(draws.shape)


def _variances(draws: Floats) -> tuple[float, float]:
    """The variance within chains, and the estimate of the posterior's that adds their disagreement."""
    length = draws.shape[1]
    within = draws.var(axis=1, ddof=1).mean()
    return within, within * (length - 1) / length + draws.mean(axis=1).var(ddof=1)


def _variance_ratio(draws: Floats) -> float:
    within, total = _variances(draws)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt(total / within)


def _effective_size(draws: Floats) -> float:
    if np.ptp(draws) == 0:
        return float(draws.size)
    length = draws.shape[1]
    within, total = _variances(draws)
    spectrum = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length)
    autocovariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
    correlation = 1 - (within - autocovariance) / total
    correlation[0] = 1
    # Geyer: sums of neighbouring lags are positive and fall, so what follows the first negative one is noise.
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    kept = min(int(np.cumprod(pairs > 0).sum()), len(pairs) - 1)
    time = 2 * np.minimum.accumulate(pairs[:kept]).sum() - 1 + max(correlation[2 * kept], 0)
    return float(draws.size / max(time, 1 / np.log10(draws.size)))
