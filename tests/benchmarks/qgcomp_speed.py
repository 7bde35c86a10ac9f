"""The bootstrap's CPU time beside R's qgcomp and quantilemix, on the same rows.

    python tests/benchmarks/qgcomp_speed.py [REPLICATES]

Each figure is for a table in memory, after a first call that loads the code; those of Python are medians. mixfw's
"fit" does what the peers do: scores, fit, bootstrap and results. Its "run" adds the checks of the spec and the data,
the selection, the comparison and the record of versions.
"""

import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from peers import has_r_package, run_r
from threadpoolctl import threadpool_limits

import mixfw
from mixfw.plan import make_plan
from mixfw.plugin.context import Context
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

ROUNDS = 3


def wide_table(rows=500, features=14):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1))
    frame = pd.DataFrame(np.exp(logs), columns=[f"x{j + 1}" for j in range(features)])
    frame[["z1", "z2", "z3"]] = rng.normal(size=(rows, 3))
    return frame.assign(y=logs[:, :3] @ [0.3, 0.2, -0.1] + frame["z1"] + rng.normal(size=rows))


def cohort_table():
    frame = pd.read_csv(Path(__file__).parents[1] / "data/synthetic/qgcomp_cohort.csv")
    return frame.loc[:, "x1":"x5"].assign(z1=frame["age"], z2=1 * (frame["sex"] == "M"), y=frame["case"])


def columns(frame, prefix):
    return [name for name in frame if name.startswith(prefix)]


def timed(call, repeats):
    """The median CPU seconds, and the last value."""
    call()
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        value = call()
        seconds.append(time.process_time() - start)
    return np.median(seconds), value


def spec_for(binary, replicates):
    method = {"use": "qgcomp", "marginal": True, "risk_ratio": binary, "bootstrap": replicates}
    data = {"outcome": "y", "features": "x*", "covariates": "z*"}
    return {"defaults": "published", "data": data, "methods": [method]}


def with_the_method(frame, binary, replicates):
    (planned,) = make_plan(open_spec(spec_for(binary, replicates)), installed(), frame).outcomes[0].fits
    seconds, fit = timed(lambda: planned.entry.method.fit(planned.problem, Context(0)), 25)
    return seconds, float(fit["psi"]), float(fit["psi_se"])


def with_a_whole_run(frame, binary, replicates):
    seconds, tree = timed(lambda: mixfw.run(spec_for(binary, replicates), frame, jobs=1), 9)
    return seconds, float(tree["qgcomp/psi"]), float(tree["qgcomp/psi_se"])


def with_quantilemix(frame, binary, replicates):
    import quantilemix

    method = quantilemix.fit_binomial_risk_ratio if binary else quantilemix.fit_bootstrap
    arrays = frame["y"].to_numpy(), frame[columns(frame, "x")].to_numpy(), frame[columns(frame, "z")].to_numpy()
    seconds, fit = timed(lambda: method(*arrays, q=4, B=replicates, seed=1), 3)
    return seconds, fit.psi, fit.se


def with_r(frame, binary, replicates):
    family = "family = binomial(), rr = TRUE" if binary else "family = gaussian()"
    script = f"""
        library(qgcomp)
        rows <- read.csv("rows.csv")
        features <- grep("^x", names(rows), value = TRUE)
        model <- reformulate(setdiff(names(rows), "y"), "y")
        boot <- function(B) qgcomp.glm.boot(model, data = rows, expnms = features, {family}, B = B, seed = 1)
        invisible(boot(3))
        took <- system.time(fit <- boot({replicates}))
        write(c(fit$psi, sqrt(fit$var.psi)), "psi.txt")
    """
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "rows.csv"), index=False)
        return run_r(script, folder), *np.loadtxt(Path(folder, "psi.txt"))


def main(replicates):
    peers = {
        "R qgcomp": has_r_package("qgcomp") and with_r,
        "quantilemix": find_spec("quantilemix") and with_quantilemix,
    }
    for name in (name for name, peer in peers.items() if not peer):
        print(f"{name} is not installed, and is left out.")
    programs = {"mixfw, fit": with_the_method, "mixfw, run": with_a_whole_run}
    programs |= {name: peer for name, peer in peers.items() if peer}
    workloads = {"Gaussian, 500 x 14": (wide_table(), False), "risk ratio, 480 x 5": (cohort_table(), True)}
    for workload, (frame, binary) in workloads.items():
        print(f"{workload}, {replicates} replicates")
        results = {name: [] for name in programs}
        for _ in range(ROUNDS):  # in turns, so that a busy spell of the machine slows all alike
            for name, program in programs.items():
                results[name].append(program(frame, binary, replicates))
        medians = {name: np.median(rounds, axis=0) for name, rounds in results.items()}
        for name, (seconds, psi, se) in medians.items():
            ratio = seconds / medians["mixfw, fit"][0]
            print(f"  {name:12} {seconds:7.3f} s {ratio:6.1f} x   psi {psi:.6f}  se {se:.4f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mixfw.AnalysisWarning)
    with threadpool_limits(1):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
