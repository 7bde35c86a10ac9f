"""Resamples rows, or whole clusters, as matrices of counts."""

from functools import partial

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Context, FitError
from mixfw_qgcomp.estimators import CoxEstimator, GlmEstimator

# Numbers in each array of a batch: few enough to stay in the processor's cache.
BATCH = 2**15
MOST_FAILED = 0.1


def bootstrap(estimator: GlmEstimator | CoxEstimator, replicates: int, ctx: Context, label: str) -> list[Floats]:
    """Each model's coefficients (replicate, parameter), without the replicates in which any model failed."""
    tasks = ctx.map(label, partial(_replicate, estimator), _portions(replicates, estimator.replicates_per_task))
    batches = [batch for task in tasks for batch in task]
    draws = [np.vstack(of_model) for of_model in zip(*batches, strict=True)]
    kept = np.isfinite(np.hstack(draws)).all(axis=1)
    if failed := int(replicates - kept.sum()):
        count = f"{failed} of {replicates} {label} replicates had no estimate"
        if failed > MOST_FAILED * replicates:
            raise FitError(
                f"{count}, and at most {MOST_FAILED:.0%} may fail. A resample fails when it loses a rare level, or "
                "all the events of one. Merge rare levels, fit fewer terms, or do without the bootstrap."
            )
        ctx.warn(f"{count} and were dropped, so the intervals may be too narrow.")
    return [draw[kept] for draw in draws]


def _replicate(estimator: GlmEstimator | CoxEstimator, count: int, ctx: Context) -> list[list[Floats]]:
    rng, sampling = ctx.rng(), estimator.model.regression.sampling
    batch = max(1, BATCH // max(len(sampling.weights), len(estimator.fit.coef) ** 2 // 16))
    with np.errstate(all="ignore"):  # what overflows is dropped and counted
        return [estimator.refit(sampling.resample(size, rng)) for size in _portions(count, batch)]


def _portions(total: int, most: int) -> list[int]:
    return [min(most, total - done) for done in range(0, total, most)]
