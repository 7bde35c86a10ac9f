"""Bias and coverage of `single` and `qgcomp` with non-detects, for each way of filling them in.

    python tests/benchmarks/non_detect_coverage.py [DATA SETS] [FILL ...]

There are 500 rows and three log-normal features that correlate at 0.7. The outcome follows the logarithm of the first,
with noise of SD 1. Of the first two, 60% lies under the limit. The truth is that of the uncensored values.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

from mixfw.engine.fitting import context_for, fit_and_pool
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.numerics.threads import one_blas_thread
from mixfw.plan import make_plan
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

LOD = {"use": "lod", "columns": ["a", "b"], "limit": float(np.exp(special.ndtri(0.6)))}
FILLS = {
    "substitution": {"transform": [LOD | {"fill": "substitution"}, "log"]},
    "regression": {"transform": [LOD, "log"]},
    "impute": {"transform": [LOD, "log"], "impute": 5},
}
ESTIMATES = {"single": "effect", "qgcomp": "psi"}


def logged_features(rows, rng):
    return 0.7**0.5 * rng.normal(size=(rows, 1)) + 0.3**0.5 * rng.normal(size=(rows, 3))


def truths_per_unit_of_slope():
    logs = logged_features(1_000_000, np.random.default_rng(1))
    scores = quantile_scores(logs, quantile_cuts(logs, 4)) - 1.5
    return np.array([1, np.linalg.lstsq(scores, logs[:, 0])[0].sum()])


def intervals(slope, keys, seed):
    """(method, 3): the estimate and its limits."""
    rng = np.random.default_rng([2, seed])
    logs = logged_features(500, rng)
    frame = pd.DataFrame(np.exp(logs), columns=list("abc")).assign(y=slope * logs[:, 0] + rng.normal(size=500))
    spec = {"seed": seed, "data": {"outcome": "y", "features": "a:c", **keys}, "methods": list(ESTIMATES)}
    fits = make_plan(open_spec(spec), installed(), frame).outcomes[0].fits
    results = zip((fit_and_pool(fit, context_for(fit, seed)) for fit in fits), ESTIMATES.values(), strict=True)
    return [[result[name + part].values.flat[0] for part in ("", "_lower", "_upper")] for result, name in results]


def main(data_sets, fills):
    unit_truths = truths_per_unit_of_slope()
    for slope in (0.4, 1):
        truths = slope * unit_truths
        for fill in fills:
            estimates, lower, upper = np.array([intervals(slope, FILLS[fill], seed) for seed in range(data_sets)]).T
            for place, method in enumerate(ESTIMATES):
                covered = (lower[place] < truths[place]) & (truths[place] < upper[place])
                ratio = estimates[place].mean() / truths[place]
                print(
                    f"slope {slope:3} {fill:12} {method:6} estimate / truth {ratio:.3f}  coverage {covered.mean():.3f}"
                )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with one_blas_thread():
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, sys.argv[2:] or list(FILLS))
