"""Peak memory of default fits to 100,000 rows and 50 features.

    python tests/benchmarks/wqs_memory.py

Each fit runs in a process of its own, whose peak includes Python and the table. Splits run one after another and
leave only their coefficients, and a chain leaves only its draws, so a few of each show the peak.
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from peers import peak_bytes
from wqs_data import MIXED, cohort

import mixfw

FITS = [
    ("wqs", "gaussian", {"repeats": 2}),
    ("wqs", "binomial", {"repeats": 2}),
    ("bwqs", "gaussian", {}),
    ("bwqs", "binomial", {"draws": 10, "warmup": 10, "chains": 1}),
]


def measure(method, family, options):
    problem = cohort(np.random.default_rng(0), MIXED, family, rows=100_000, features=50)
    frame = pd.DataFrame({one.name: one.values for one in (problem.outcome, *problem.features, *problem.covariates)})
    del problem
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        mixfw.fit(method, frame, outcome="y", features="x*", covariates=["age"], jobs=1, **options)
    return peak_bytes() / 1e9, time.process_time() - started


if __name__ == "__main__":
    for method, family, options in FITS:
        with ProcessPoolExecutor(1) as pool:
            peak, seconds = pool.submit(measure, method, family, options).result()
        print(f"{method}, {family}, {options}: peak {peak:.2f} GB, {seconds:.0f} CPU s", flush=True)
