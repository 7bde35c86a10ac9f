"""Probabilities from t statistics, under a prior that takes effects too small to be seen for none.

The prior of Gerard and Stephens is highest at zero, so it holds many tiny effects that look just like noise. With the
variance inflation estimated, real effects then pass for inflation; with it fixed, noise passes for effects. Here the
noise is known, as Student's t, and the prior's components keep away from zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from mixfw.numerics.arrays import Floats
from mixfw_backwash.model.counting import FactorCount
from mixfw_backwash.model.prior import TAIL, EffectPosterior, EffectPrior, best_weights, first_weights

LEAST_MEAN = 2
"""In standard errors."""
STEP = 1.4
RELATIVE_SD = 0.2


def most_chance_inflation(count: FactorCount, df: int, features: int) -> float:
    """1 plus the standard deviation of the statistics' variance, were there no effect at all.

    That deviation is √2 times the root mean square of the features' correlation matrix (Efron, 2007). This comes from
    the principal components that are no factors, in residuals on `df` degrees of freedom. The matrix's diagonal counts
    only beside factors, which fit some of the noise and so leave the variances a little too small.
    """
    shares = count.shares[count.n_factors :]
    mean_square = np.sum((shares / shares.sum()) ** 2) - 1 / (df - count.n_factors)
    if not count.n_factors:
        mean_square -= 1 / features
    return 1 + float(np.sqrt(2 * max(mean_square, 0)))


def observed_inflation(statistics: Floats, df: Floats) -> float:
    """The statistics' median square, over that of Student's t."""
    return float(np.median(statistics**2) / special.stdtrit(np.median(df), 0.75) ** 2)


class Shrinkage(NamedTuple):
    """A prior that was fitted to all the features, and the posterior of each."""

    prior: EffectPrior
    posterior: EffectPosterior
    converged: bool


def shrink_t_statistics(statistics: Floats, df: Floats, null_weight: float) -> Shrinkage:
    """Fit the prior of the effects over their standard errors, by penalised maximum likelihood.

    Beside the point mass it has pairs of normal components of equal weight, with the means ±2, ±2.8, ... and standard
    deviations a fifth as large. Given a component of mean m and variance v, (statistic - m) / sqrt(1 + v) follows
    Student's t on the feature's `df`. The penalty is (`null_weight` - 1) log pi0.
    """
    pairs = 2 + int(np.log(max(np.abs(statistics).max() / LEAST_MEAN, 1)) / np.log(STEP))
    sizes = LEAST_MEAN * STEP ** np.arange(pairs)
    means = np.concatenate([[0], sizes, -sizes])
    variances = (RELATIVE_SD * means) ** 2
    deviations, df = statistics[:, None] - means, df[:, None]
    squares = deviations**2 / (1 + variances)
    densities = special.softmax(-((df + 1) * np.log1p(squares / df) + np.log1p(variances)) / 2, axis=1)

    pairing = linalg.block_diag(1, np.hstack([np.eye(pairs), np.eye(pairs)]) / 2)
    paired, grid = pairing @ densities.T, variances[: pairs + 1]
    weights, converged = best_weights(paired / paired.max(axis=0), (null_weight - 1) * (grid == 0), first_weights(grid))
    prior = EffectPrior(means, variances, weights @ pairing)

    joint, kept = densities * prior.weights, variances / (1 + variances)
    # A few effects can each fit a component of their own, so a posterior is never made narrower than the noise. That
    # is a t on df + 1, for which the normal distribution with the same 95% limits stands in.
    noise = (df + squares) / (df + 1) * (special.stdtrit(df + 1, TAIL) / special.ndtri(TAIL)) ** 2
    posterior = EffectPosterior(
        joint / joint.sum(axis=1, keepdims=True), means + kept * deviations, noise * (variances > 0), variances == 0
    )
    return Shrinkage(prior, posterior, converged)
