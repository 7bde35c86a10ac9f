"""Peak memory and CPU time of a default fit on 100 rows, as the features grow in number.

    python tests/benchmarks/backwash_scaling.py [FEATURES ...]

Five hidden factors follow the outcome, and a tenth of the features respond to it. The number of factors is estimated.
Each size has a process of its own, whose peak includes Python, the libraries and the table.
"""

import multiprocessing
import resource
import sys
import time

import numpy as np
import pandas as pd

import mixfw

ROWS, FACTORS, NOISE_DF = 100, 5, 8
SIZES = (5_000, 20_000, 80_000)


def table(features):
    rng = np.random.default_rng(0)
    x = np.arange(ROWS) % 2
    effects = rng.normal(size=features) * (np.arange(features) < features // 10)
    levels = rng.normal(size=(ROWS, features)) * np.sqrt(NOISE_DF / rng.chisquare(NOISE_DF, features))
    levels += np.outer(x, effects) + rng.normal(0.5 * x, size=(FACTORS, ROWS)).T @ rng.normal(size=(FACTORS, features))
    return pd.DataFrame(levels, columns=[f"g{j + 1}" for j in range(features)]).assign(x=x)


def fit(frame):
    return mixfw.fit("backwash", frame, outcome="x", features="g*", jobs=1)


def measure(features):
    fit(table(200))  # loads the code
    frame, start = table(features), time.process_time()
    result = fit(frame)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{features:7} features {peak / 1e9:5.2f} GB {seconds:6.2f} s {1e3 * seconds / features:6.3f} ms each   "
        f"{int(result['n_factors'])} factors, converged: {bool(result['converged'])}",
        flush=True,
    )


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or SIZES):
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(size,))
        process.start()
        process.join()
