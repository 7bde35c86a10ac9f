"""What the default variance costs beside `variance: classical`, at 100,000 rows by 50 features.

    python tests/benchmarks/default_speed.py [CASE ...]

Each case has a process of its own, whose peak includes Python, the libraries and the table.
"""

import multiprocessing
import sys
import time

from peers import peak_bytes
from qgcomp_memory import ROWS, table

import mixfw

CASES = {
    "gaussian": {"outcome": "number"},
    "poisson": {"outcome": "count", "family": "poisson"},
    "negative_binomial": {"outcome": "count", "family": "negative_binomial"},
    "50_clusters": {"outcome": "number", "cluster": "site"},
    "25000_clusters": {"outcome": "number", "cluster": "household"},
    "binomial_clusters": {"outcome": "case", "cluster": "site"},
}


def measure(name):
    frame = table().assign(site=lambda own: own.index % 50, household=lambda own: own.index // (ROWS // 25_000))
    options = {"features": "x*", "covariates": ["age", "sex"], "select": "fdr", "jobs": 1, **CASES[name]}
    for method in ("single", "qgcomp"):
        mixfw.fit(method, frame[:2000], **options)  # imports are no part of the time
        seconds = []
        for variance in ("classical", "robust"):
            start = time.process_time()
            mixfw.fit(method, frame, variance=variance, **options)
            seconds.append(time.process_time() - start)
        peak = peak_bytes()
        classical, robust = seconds
        print(f"{name:18} {method:7} {classical:7.1f} s {robust:5.1f} s {robust / classical:6.2f} {peak / 1e9:5.2f} GB")


if __name__ == "__main__":
    print(f"{'':26} classical default  ratio     peak", flush=True)
    for name in sys.argv[1:] or CASES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name,))
        process.start()
        process.join()
