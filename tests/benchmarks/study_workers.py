"""Wall time of a study of cheap fits with one worker and with two. It needs two idle cores, and takes two minutes.

    python tests/benchmarks/study_workers.py

Planning and starting the workers count. No report is written. The peer is the machine itself: two
processes, already started, that each run half of the study on their own.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import xarray as xr
import yaml

import mixfw

SPECS = Path(__file__).parents[2] / "specs"
SECONDS_WITH_ONE = 48
PILOT_REPLICATES = 15


def timed(replicates, jobs):
    spec = yaml.safe_load((SPECS / "study_power.yaml").read_text())
    spec["data"]["simulate"]["like"] = SPECS / "metals.csv"
    spec["study"]["replicates"] = replicates
    started = time.perf_counter()
    tree = mixfw.run(spec, jobs=jobs)
    return time.perf_counter() - started, tree["replicates"].to_dataset().drop_vars("seconds")


if __name__ == "__main__":
    timed(1, jobs=1)
    replicates = round(PILOT_REPLICATES * SECONDS_WITH_ONE / timed(PILOT_REPLICATES, jobs=1)[0])
    (one, alone), (two, shared) = timed(replicates, jobs=1), timed(replicates, jobs=2)
    xr.testing.assert_identical(alone, shared)
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(timed, [1, 1], [1, 1]))
        apart = max(seconds for seconds, _ in pool.map(timed, [replicates // 2] * 2, [1, 1]))
    fits = alone["failed"].size
    print(f"{fits:,} fits: one worker {one:.1f} s ({1000 * one / fits:.1f} ms a fit), two {two:.1f} s")
    print(f"{one / two:.2f} times as fast, with identical numbers")
    print(f"two separate halves at once: {apart:.1f} s, {one / apart:.2f} times as fast")
