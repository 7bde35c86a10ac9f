"""Reads the surface given one draw at a time. Each summary is normal given a draw, and a mixture over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import Summary
from mixfw_bkmr.model.readout import Readings

SIGN_PROBABILITY = 0.9

VALUES_PER_CHUNK = 500_000
BRACKET_SDS = 6.3
"""By Cantelli's inequality, any law has its 95% limits within so many standard deviations of its mean."""
SECANT_STEPS, MOST_STEPS = 5, 40
TOLERANCE = 1e-3
"""Of a quantile, in standard deviations."""


@dataclass(frozen=True)
class Summaries:
    estimates: dict[str, Summary]
    surface: Floats
    sign: Floats


def combine(batches: Sequence[Readings]) -> Summaries:
    by_name = {name: [batch.normals[name] for batch in batches] for name in batches[0].normals}
    medians = np.concatenate(by_name.pop("single_at_medians"))
    estimates = {name: mixture_summary(normals) for name, normals in by_name.items()}
    if risks := [risk for batch in batches for risk in batch.risks]:
        estimates["overall_risk"] = Summary.of(np.array([risks]))
        if "new_prediction" in estimates:
            estimates["risk"] = probit_risk(np.concatenate(by_name["new_prediction"]), estimates["new_prediction"])
    negative = share_negative(medians)
    sign = 1.0 * (negative <= 1 - SIGN_PROBABILITY) - (negative >= SIGN_PROBABILITY)
    return Summaries(estimates, np.sum([batch.surface_sum for batch in batches], axis=0) / len(medians), sign)


def mixture_summary(batches: Sequence[Floats]) -> Summary:
    """Each batch is (draw, 2, ...): a mean and an sd for each draw. An sd of 0 is a point."""
    shape, n_draws = batches[0].shape[2:], sum(map(len, batches))
    flat = [batch.reshape(len(batch), 2, -1) for batch in batches]
    parts, width = np.empty((4, flat[0].shape[2])), VALUES_PER_CHUNK // n_draws + 1
    for first in range(0, parts.shape[1], width):
        chunk = np.concatenate([batch[..., first : first + width] for batch in flat], dtype=float)
        parts[:, first : first + width] = _mixture(chunk[:, 0], chunk[:, 1])
    return Summary(*parts.reshape(4, *shape))


def probit_risk(normals: Floats, linear: Summary) -> Summary:
    """Of Phi(x), where x is the mixture (draw, 2, ...) that `linear` summarises."""
    variance = np.square(normals[:, 1], dtype=float)
    standardised = normals[:, 0] / np.sqrt(1 + variance)
    mean = special.ndtr(standardised).mean(axis=0)
    square = mean - 2 * special.owens_t(standardised, 1 / np.sqrt(1 + 2 * variance)).mean(axis=0)
    sd = np.sqrt(np.maximum(square - mean**2, 0))
    return Summary(mean, sd, special.ndtr(linear.lower), special.ndtr(linear.upper))


def share_negative(normals: Floats) -> Floats:
    """The probability of a value below 0, among the draws (draw, 2, ...) where it is not exactly 0."""
    means, sds = normals[:, 0], normals[:, 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sum(special.ndtr(-means / sds), axis=0, where=sds > 0) / np.sum(sds > 0, axis=0)


def _mixture(means: Floats, sds: Floats) -> list[Floats]:
    mean, sd = means.mean(axis=0), np.sqrt(np.mean(sds**2, axis=0) + means.var(axis=0))
    return [mean, sd, *(_quantile(means, sds, mean, sd, share) for share in (0.025, 0.975))]


def _quantile(means: Floats, sds: Floats, mean: Floats, sd: Floats, share: float) -> Floats:
    """Secant steps on the probit of the distribution function, which is a line for one normal law.

    A step that leaves the bracket gives way to bisection, as at a point mass.
    """
    low, high = mean - BRACKET_SDS * sd, mean + BRACKET_SDS * sd
    here, slope, goal = mean + special.ndtri(share) * sd, sd.copy(), special.ndtri(share)
    before, miss_before = here.copy(), np.zeros_like(here)
    open_ = np.flatnonzero(sd > 0)
    for step in range(MOST_STEPS):
        if not open_.size:
            break
        at = here[open_]
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.nan_to_num(special.ndtr((at - means[:, open_]) / sds[:, open_]), nan=1).mean(axis=0)
            miss = special.ndtri(below) - goal
            if step:
                slope[open_] = (at - before[open_]) / (miss - miss_before[open_])
            guess = at - miss * slope[open_]
        low[open_], high[open_] = np.where(miss < 0, at, low[open_]), np.where(miss < 0, high[open_], at)
        inside = (guess > low[open_]) & (guess < high[open_]) & (step < SECANT_STEPS)
        before[open_], miss_before[open_] = at, miss
        arrived = np.abs(miss) < TOLERANCE
        here[open_] = np.where(inside, guess, np.where(arrived, at, (low[open_] + high[open_]) / 2))
        open_ = open_[~arrived & (high[open_] - low[open_] > TOLERANCE * sd[open_])]
    return np.where(np.abs(here) < TOLERANCE * sd, 0, here)  # the draws that leave a feature out put exactly 0
