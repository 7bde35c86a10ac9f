"""Wall time of a study of cheap fits with one worker and with two. It needs two idle cores, and takes six minutes.

    python tests/benchmarks/study_workers.py

Planning and starting the workers count. No report is written. The peer is the machine itself: two
processes, already started, that each run half of the study on their own.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import xarray as xr
import yaml

import mixfw

SPECS = Path(__file__).parents[2] / "specs"
REPLICATES, ROUNDS = 250, 3


def timed(replicates, jobs):
    spec = yaml.safe_load((SPECS / "study_power.yaml").read_text())
    spec["data"]["simulate"]["like"] = SPECS / "metals.csv"
    spec["study"]["replicates"] = replicates
    started = time.perf_counter()
    tree = mixfw.run(spec, jobs=jobs)
    return time.perf_counter() - started, tree["replicates"].to_dataset().drop_vars("seconds")


def one_round():
    """Seconds with one worker, with two, and for two separate halves."""
    (one, alone), (two, shared) = timed(REPLICATES, jobs=1), timed(REPLICATES, jobs=2)
    xr.testing.assert_identical(alone, shared)
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(timed, [1, 1], [1, 1]))
        apart = max(seconds for seconds, _ in pool.map(timed, [REPLICATES // 2] * 2, [1, 1]))
    print(f"{alone['failed'].size:,} fits, identical: one worker {one:.1f} s, two {two:.1f} s, halves {apart:.1f} s")
    return one, two, apart


if __name__ == "__main__":
    timed(1, jobs=1)
    one, *others = np.transpose([one_round() for _ in range(ROUNDS)])
    for name, seconds in zip(("two workers", "two separate halves"), others, strict=True):
        least, median, most = np.percentile(one / seconds, [0, 50, 100])
        print(f"{name}: {median:.2f} times as fast as one worker ({least:.2f} to {most:.2f})")
