"""BayesC and ridge regression beside R's VIGoR: CPU time at equal convergence, and each process's peak memory.

    python tests/benchmarks/vigor_speed.py mice.bed mice_pheno.csv [--outcome weight] [--covariate sex]

The table needs a column `id`. Both programs get R's default hyperparameters and one start, with the genotypes in
memory. For the times, R gets the markers with the covariates projected out, at no charge: it then has mixfw's fixed
points, and converges sooner than on raw counts. Its threshold of 1e-10 is on a squared change, so it matches `tol`.
mixfw's "fit" does what R does: preparation, sweeps, bound and fitted values. Its "results" add the labels and, for
ridge regression, the z of every marker, which R lacks.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import has_r_package, run_r
from threadpoolctl import threadpool_limits

from mixfw.plan import make_plan
from mixfw.plugin.context import Context
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec
from mixfw_vigor.method.ensemble import LearnerEnsemble
from mixfw_vigor.method.folds import tuning_plan
from mixfw_vigor.model.training import FixedProjection, train

MODELS = {"BayesC": {"model": "bayes_c", "s2": 0.1, "kappa": 0.01}, "BRR": {"model": "brr", "s2": 0.01}}
ROUNDS = {"BayesC": 7, "BRR": 5}
R_DATA = """
    library(VIGoR)
    rows <- as.matrix(read.table("rows.txt"))
    y <- rows[, 1]
    Z <- rows[, -1]
    X <- readBin("markers.bin", "double", file.size("markers.bin") / 8)
    dim(X) <- c(length(y), length(X) / length(y))
"""


def whole_process(command, **options):
    """Its CPU seconds, its peak memory in MB, and what it printed."""
    # A child's peak is never below its parent's size when it started, so a small process starts it.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", launcher, *command], env=environment, stdout=subprocess.PIPE, check=True, **options
    )
    printed, _, usage = run.stdout.decode().rstrip().rpartition("\n")
    seconds, peak = map(float, usage.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, printed


def mixfw_run(spec, folder):
    (folder / "spec.yaml").write_text(json.dumps(spec))
    return whole_process([sys.executable, "-m", "mixfw", "run", "spec.yaml", "--out", "out", "--jobs", "1"], cwd=folder)


def with_mixfw(method, problem, seed):
    start = time.process_time()
    ensemble = LearnerEnsemble(method, problem)
    sample = ensemble.sample(problem)
    fit = train(FixedProjection(sample), 0, tuning_plan(ensemble), Context(seed))
    fit.predict(sample)
    seconds = time.process_time() - start
    effect = fit.projection.unit * ensemble.learners[0].features.among_all(fit.state.beliefs[0].effect)
    return seconds, len(fit.state.residual_trace), fit.start_bounds[0], effect


def with_results(method, problem, seed):
    start = time.process_time()
    result = method.fit(problem, Context(seed))
    return time.process_time() - start, result.sizes["iteration"], float(result["elbo"]), result["effect"].values


def with_r(model, folder):
    script = f"""{R_DATA}
        basis <- qr(Z)
        X <- qr.resid(basis, X)
        Z <- qr.Q(basis) %*% diag(diag(qr.R(basis)))
        learners <- list(list(model = "FIXED", X = Z), list(model = "{model}", X = X))
        took <- system.time(fit <- vigor(y, learners, Thresholdvalue = 1e-10, Maxiteration = 2000, Verbose = FALSE))
        write(c(length(fit$ResidualVar), fit$LB, fit$ETA[[2]]$Beta), "fit.txt", 1)
    """
    seconds = run_r(script, folder)
    sweeps, bound, *effect = np.loadtxt(folder / "fit.txt")
    return seconds, sweeps, bound, np.array(effect)


def memory_of_r(model, folder):
    """As users call it, on the raw counts. The peak comes with the first sweep."""
    script = f"""{R_DATA}
        learners <- list(list(model = "FIXED", X = Z), list(model = "{model}", X = X))
        fit <- vigor(y, learners, Maxiteration = 2, Verbose = FALSE)
    """
    return whole_process(["Rscript", "-"], input=script.encode(), cwd=folder)[1]


def compare(model, data, folder, has_r):
    spec = {"defaults": "published", "data": data, "methods": [{"use": "vigor", "starts": 1, **MODELS[model]}]}
    (planned,) = make_plan(open_spec(spec), installed()).outcomes[0].fits
    method, problem = planned.entry.method, planned.problem
    np.savetxt(folder / "rows.txt", np.column_stack([problem.outcome.values, problem.design]))
    problem.features.numbers().astype(float).tofile(folder / "markers.bin")
    limit = with_mixfw(method.model_copy(update={"tol": 1e-9}), problem, 0)[3]

    programs = {
        "mixfw, fit": lambda seed: with_mixfw(method, problem, seed),
        "mixfw, results": lambda seed: with_results(method, problem, seed),
    } | ({"R": lambda _: with_r(model, folder)} if has_r else {})
    # In turns, so that a busy spell of the machine slows all alike.
    rounds = [{name: program(seed) for name, program in programs.items()} for seed in range(ROUNDS[model])]
    print(f"{model}, {problem.n_rows} rows by {len(problem.features)} markers: medians of {len(rounds)} runs")
    ours = np.median([one["mixfw, fit"][0] for one in rounds])
    for name in programs:
        seconds, sweeps, bounds, effects = map(np.array, zip(*(one[name] for one in rounds), strict=True))
        error = np.median(np.linalg.norm(effects - limit, axis=1)) / np.linalg.norm(limit)
        print(
            f"  {name:15} {np.median(seconds):6.3f} s ({seconds.min():.2f} to {seconds.max():.2f}) "
            f"{np.median(seconds) / ours:5.1f} x  {np.median(sweeps):4.0f} sweeps  "
            f"bound {bounds.min():.2f} to {bounds.max():.2f}"
            + (f"  effects {error:.1e} from their limit" if model == "BRR" else "")
        )
    seconds, peak, _ = mixfw_run(spec, folder)
    print(f"  a whole `mixfw run`, with its report: {seconds:.1f} s, {peak:.0f} MB")
    if has_r:
        print(f"  R's process: {(of_r := memory_of_r(model, folder)):.0f} MB, of which that is {peak / of_r:.0%}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("bed", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--outcome", default="weight")
    parser.add_argument("--covariate", default="sex")
    given = parser.parse_args()
    data = {"path": str(given.table.resolve()), "id": "id", "features": {"path": str(given.bed.resolve())}}
    data |= {"outcome": given.outcome, "covariates": given.covariate}
    if not (has_r := has_r_package("VIGoR")):
        print("R's VIGoR is not installed, and is left out.")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for model in MODELS:
            compare(model, data, Path(folder), has_r)


if __name__ == "__main__":
    main()
