"""`single` beside a loop of R's regressions, `elastic_net` beside cv.glmnet, and `single` on 100,000 markers.

python tests/benchmarks/baselines_speed.py
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from peers import has_r_package, run_r

from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Block, Column, Context, Problem
from mixfw_baselines import ElasticNet, Single

READ = """
suppressMessages(library({package}))
d <- as.matrix(read.csv("table.csv", header = FALSE))
y <- d[, 1]; event <- d[, 2]; fold <- d[, 3]; z <- d[, 4:6]; x <- d[, -(1:6)]
work <- function() {work}
if ({warm_up}) invisible(work())
took <- system.time(found <- work())
write(found, "found.txt", ncolumns = 1)
"""
REGRESSIONS = {
    "gaussian": "lm(y ~ v + z)",
    "binomial": "glm(y ~ v + z, family = binomial)",
    "survival": "coxph(Surv(y, event) ~ v + z)",
}
GLMNET = """tail(as.numeric(coef(cv.glmnet(cbind(z, x), {outcome}, family = "{family}", alpha = 0.5, foldid = fold,
    penalty.factor = rep(0:1, c(3, ncol(x)))), s = "lambda.min")), ncol(x))"""


def simulated(family, rows, features):
    """Three covariates, and features that correlate 0.5, of which three act."""
    rng = np.random.default_rng(0)
    x, z = (rng.normal(size=(features, rows)) + rng.normal(size=rows)) / np.sqrt(2), rng.normal(size=(3, rows))
    eta = 0.5 * (x[0] + x[1] - x[2] + z[0])
    outcome = {
        "gaussian": eta + rng.normal(size=rows),
        "binomial": 1.0 * (eta > rng.logistic(size=rows)),
        "survival": rng.exponential(np.exp(-eta)),
    }[family]
    return Problem(
        family,
        Column("y", outcome),
        Block([f"x{index}" for index in range(features)], x),
        tuple(Column(f"z{index}", values) for index, values in enumerate(z)),
        np.arange(rows),
        event=Column("event", 1.0 * (rng.random(rows) < 0.7)) if family == "survival" else None,
        inputs={"folds": Block(["fold"], 1 + np.arange(rows)[None] % 10.0)},
    )


def timed(method, problem):
    start = time.process_time()
    return method.fit(problem, Context(0))["effect"].values, time.process_time() - start


def compare(method, problem, package, work, warm_up):
    ours, seconds = timed(method, problem)
    line = f"{method.use}, {problem.family}, {problem.n_rows} x {len(problem.features)}: {seconds:.3f} s"
    if not has_r_package(package):
        print(f"{line}; R's {package} is not installed")
        return
    columns = [problem.outcome, problem.event or problem.outcome, problem.inputs["folds"][0], *problem.covariates]
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([*(column.values for column in columns), problem.feature_matrix])
        np.savetxt(Path(folder, "table.csv"), table, delimiter=",", fmt="%.12g")
        theirs = run_r(READ.format(package=package, work=work, warm_up=str(warm_up).upper()), folder)
        gap = np.abs(np.loadtxt(Path(folder, "found.txt")) - ours).max()
    print(f"{line}; R {theirs:.3f} s ({theirs / seconds:.2g} times); effects differ by {gap:.1g}", flush=True)


def markers(rows=1000, count=100_000):
    calls = np.random.default_rng(0).integers(-1, 3, (count, rows), dtype=np.int8)
    small = simulated("gaussian", rows, 3)
    block = Block([f"m{index}" for index in range(count)], calls, means=np.ones(count))
    problem = Problem("gaussian", small.outcome, block, small.covariates, small.rows)
    seconds = timed(Single(), problem)[1]
    tracemalloc.start()
    timed(Single(), problem)
    extra = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"single, {rows} x {count} calls ({calls.nbytes / 1e6:.0f} MB): {seconds:.1f} s, {extra:.0f} MB more")


if __name__ == "__main__":
    one_blas_thread()
    net = ElasticNet(folds="fold")
    for method in (Single(), net):
        timed(method, simulated("gaussian", 100, 3))  # imports and compiles
    for family, call in REGRESSIONS.items():
        work = f'apply(x, 2, function(v) coef(summary({call}))["v", 1])'
        compare(Single(), simulated(family, 1000, 300), "survival", work, warm_up=False)
    small = [(family, 1000, 20) for family in REGRESSIONS]
    for family, rows, features in [*small, ("binomial", 2000, 300), ("gaussian", 200, 5000)]:
        outcome, name = ("survival::Surv(y, event)", "cox") if family == "survival" else ("y", family)
        work = GLMNET.format(outcome=outcome, family=name)
        compare(net, simulated(family, rows, features), "glmnet", work, warm_up=True)
    markers()
