"""BKMR's time and memory on large cohorts: the whole default fit, summaries included, on one thread.

    python tests/benchmarks/bkmr_scaling.py

There are 10 correlated features, of which three act. No peer runs: one of R's n by n matrices takes 800 MB at
10,000 rows. Each fit has a process of its own, whose peak resident memory is reported.
"""

import argparse
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import mixfw

WORKLOADS = {"10k": (10_000, False), "100k": (100_000, False), "million": (1_000_000, False), "binary": (40_000, True)}


def cohort(rows, binary):
    rng = np.random.default_rng(0)
    z = (rng.normal(size=(rows, 10)) + 0.6 * rng.normal(size=(rows, 1))) / np.hypot(1, 0.6)
    frame = pd.DataFrame(z, columns=[f"z{number}" for number in range(1, 11)]).assign(x=rng.normal(size=rows))
    surface = 0.5 * np.tanh(z[:, 0]) + 0.15 * z[:, 1] ** 2 + (0.2 + 0.15 * z[:, 0]) * z[:, 2]
    frame["y"] = surface + 0.3 * frame["x"] + rng.normal(size=rows)
    if binary:
        frame["home"] = np.arange(rows) // 4
        frame["y"] = 1 * (frame["y"] + rng.normal(0, 0.7, rows // 4)[frame["home"]] > 0.8)
    return frame


def measure(rows, binary):
    keys = {"outcome": "y", "features": "z*", "covariates": "x", "cluster": "home" if binary else None, "jobs": 1}
    with warnings.catch_warnings(action="ignore"):  # this run only compiles
        mixfw.fit("bkmr", cohort(100, binary), **keys, draws=10, warmup=8, chains=1)
    frame, started = cohort(rows, binary), time.process_time()
    result = mixfw.fit("bkmr", frame, **keys)
    seconds, megabytes = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"{rows:,} {'binary rows in clusters of 4' if binary else 'rows'}: {seconds:.0f} CPU s, {megabytes:.0f} MB; "
        f"converged: {bool(result['converged'])}; PIPs {result['pip'].values.round(2)}",
        flush=True,
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    seconds = {}
    for name in parser.parse_args().only:
        with ProcessPoolExecutor(1) as process:
            seconds[name] = process.submit(measure, *WORKLOADS[name]).result()
    if {"100k", "million"} <= seconds.keys():
        print(f"A million rows took {seconds['million'] / seconds['100k']:.1f} times as long as 100,000.")


if __name__ == "__main__":
    main()
