"""The CPU time of a fit beside R's vicar, on the same rows.

    python tests/benchmarks/backwash_speed.py vicar_sim_gtex.csv

The file holds vicar's `sim_gtex`: the column `treatment`, then the genes. All are given three factors. Each figure
is the median of five rounds, for a table in memory, after the code is loaded. mixfw's "fit" does what R does, and adds
the intervals and a second fit without factors. Its "run" adds the checks of the spec and the data, the selection, the
comparison and the record of versions.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers import has_r_package, run_r
from qgcomp_speed import timed
from threadpoolctl import threadpool_limits

import mixfw
from mixfw.plan import make_plan
from mixfw.plugin.context import Context
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

FACTORS = 3
ROUNDS, REPEATS = 5, 15


def spec_for(method):
    data = {"outcome": "treatment", "features": "g*"}
    return {"defaults": "published", "data": data, "methods": [{"use": method, "n_factors": FACTORS}]}


def with_the_method(frame, method):
    (planned,) = make_plan(open_spec(spec_for(method)), installed(), frame).outcomes[0].fits
    seconds, fit = timed(lambda: planned.entry.method.fit(planned.problem, Context(0)), REPEATS)
    return seconds, fit["lfdr"].values


def with_a_whole_run(frame, method):
    seconds, tree = timed(lambda: mixfw.run(spec_for(method), frame, jobs=1), REPEATS)
    return seconds, tree[method]["lfdr"].values


def with_r(frame, method):
    script = f"""
        library(vicar)
        rows <- read.csv("rows.csv")
        Y <- as.matrix(rows[grep("^g", names(rows))])
        wash <- function(Y) {method}(Y, cbind(1, rows$treatment), k = {FACTORS}, cov_of_interest = 2,
                                     include_intercept = FALSE, verbose = FALSE)
        invisible(wash(Y[, 1:50]))
        took <- system.time(fit <- wash(Y))
        write(fit$result$lfdr, "lfdr.txt", ncolumns = 1)
    """
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "rows.csv"), index=False)
        return run_r(script, folder), np.loadtxt(Path(folder, "lfdr.txt"))


def main(path):
    frame = pd.read_csv(path)
    programs = {"mixfw, fit": with_the_method, "mixfw, run": with_a_whole_run}
    if has_r_package("vicar"):
        programs["R vicar"] = with_r
    else:
        print("R's vicar is not installed, and is left out.")
    for method in ("backwash", "mouthwash"):
        print(f"{method}, {len(frame)} rows by {frame.shape[1] - 1} genes")
        # In turns, so that a busy spell of the machine slows all alike.
        rounds = [{name: program(frame, method) for name, program in programs.items()} for _ in range(ROUNDS)]
        results = {name: (np.median([own[name][0] for own in rounds]), rounds[0][name][1]) for name in programs}
        own_seconds, own_lfdr = results["mixfw, fit"]
        for name, (seconds, lfdr) in results.items():
            apart = np.abs(lfdr - own_lfdr).max()
            print(f"  {name:12} {seconds:7.3f} s {seconds / own_seconds:6.1f} x   lfdr within {apart:.3f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
