"""A normal linear model for a column of which only the order is trusted.

Each value stands for a latent score, which is linear in the predictors with normal noise. Tied values, such as
non-detects, have different scores, and the predictors say which are likely to be the higher. Giving them one score
would make the column seem less tied to the predictors than it is, and a test that redraws it too liberal.
"""

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats
from mixfw_rules.predictors import normal_scores, standardised
from mixfw_rules.regressions import Regression

SWEEPS = 6
MORE_SWEEPS_IF_ALL_TIED = 100
GRID_STEPS = 256
GRID_MARGIN_SDS = 5


def latent_scores(values: Floats, known: Bools, regression: Regression, rng: np.random.Generator) -> Floats:
    """One draw of the scores, given that they are in the order of the `known` values, by data augmentation."""
    _, position, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    shares = counts.cumsum()[:-1] / counts.sum()
    scores, lower, upper = np.zeros(len(values)), np.full(len(values), -np.inf), np.full(len(values), np.inf)
    scores[known] = normal_scores(values[known])
    for _ in range(SWEEPS + round(MORE_SWEEPS_IF_ALL_TIED * np.square(counts / counts.sum()).sum() ** 0.5)):
        mean, sd = regression.draw_law(standardised(scores), rng)
        cuts = np.concatenate([[-np.inf], _pooled_quantiles(mean[known], sd, shares), [np.inf]])
        lower[known], upper[known] = cuts[position], cuts[position + 1]
        scores = mean + sd * _truncated_normal((lower - mean) / sd, (upper - mean) / sd, rng)
    return scores


def _pooled_quantiles(means: Floats, sd: float, shares: Floats) -> Floats:
    """Of the mixture of the rows' laws. Unlike normal scores, they allow for predictors that are far from normal."""
    lowest = means.min() - GRID_MARGIN_SDS * sd
    step = (means.max() + GRID_MARGIN_SDS * sd - lowest) / GRID_STEPS
    counts = np.bincount(np.rint((means - lowest) / step).astype(np.intp), minlength=GRID_STEPS + 1)
    one_row = special.ndtr(np.arange(-GRID_STEPS, GRID_STEPS + 1) * step / sd)
    below = np.convolve(one_row, counts, "valid") / len(means)
    return lowest + step * np.interp(shares, below, np.arange(GRID_STEPS + 1))


def _truncated_normal(lower: Floats, upper: Floats, rng: np.random.Generator) -> Floats:
    """Mirrored into the lower tail, and in logarithms, so that bounds far out lose no digits."""
    mirrored = lower > 0
    log_low, log_high = special.log_ndtr(np.where(mirrored, [-upper, -lower], [lower, upper]))
    drawn = special.ndtri_exp(log_high + np.log1p(rng.random(len(lower)) * np.expm1(log_low - log_high)))
    return np.where(mirrored, -drawn, drawn)
