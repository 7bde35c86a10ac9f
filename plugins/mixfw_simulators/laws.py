"""An outcome's draws, given its linear predictor."""

import numpy as np
from scipy.special import expit, ndtr

from mixfw.numerics.arrays import Bools, Floats, Ints

# NumPy draws no Poisson count much above exp(43), and a float holds whole numbers only up to exp(36).
LARGEST_LOG_COUNT = 30
LARGEST_LOG = 300


def binary(eta: Floats, link: str, rng: np.random.Generator) -> Bools:
    return rng.random(len(eta)) < (ndtr(eta) if link == "probit" else expit(eta))


def counts(eta: Floats, theta: float | None, rng: np.random.Generator) -> Ints:
    """Poisson or, with `theta`, negative binomial of variance mu + mu^2 / theta."""
    mean = np.exp(eta)
    return rng.poisson(mean if theta is None else rng.gamma(theta, mean / theta))


def categories(eta: Floats, rng: np.random.Generator) -> Ints:
    """From (row, category), by the softmax: the largest of eta plus Gumbel noise."""
    return np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)


def survival(eta: Floats, shape: float, censored: float, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """Follow-up times, and whether each ended in the event."""
    times = (rng.exponential(size=len(eta)) / np.exp(eta)) ** (1 / shape)
    if censored == 0:
        return times, np.ones(len(eta), dtype=bool)
    ends = rng.exponential(size=len(eta)) / _censoring_rate(times, censored)
    return np.minimum(times, ends), times <= ends


def _censoring_rate(times: Floats, censored: float) -> float:
    from scipy.optimize import brentq  # slow to import, and seldom needed

    def excess(log_rate: float) -> float:
        return float(np.mean(-np.expm1(-np.exp(log_rate) * times)) - censored)

    # The rates that would give this share if all times were the longest, or all the shortest.
    longest, shortest = np.log(-np.log1p(-censored) / np.array([times.max(), times.min()]))
    with np.errstate(over="ignore"):
        return float(np.exp(brentq(excess, longest - 1, shortest + 1)))


def shrunken(values: Floats, shrinkage: float, rng: np.random.Generator) -> Floats:
    """As empirical Bayes estimates are: noisy, and with an sd of (1 - shrinkage) times the true one."""
    weight, mean = (1 - shrinkage) ** 2, values.mean()
    noise = rng.normal(0, values.std(ddof=1) * np.sqrt((1 - weight) / weight), len(values))
    return mean + weight * (values - mean + noise)
