"""How often psi's default 95% interval covers the truth.

    python tests/benchmarks/qgcomp_coverage.py [DATA_SETS]

There are 400 rows, a covariate, and six log-normal features whose logs correlate 0.5. The linear predictor is linear
in each sample's quartile scores, so that psi is known exactly. In the clustered scenarios, 50 clusters of 8 share half
the variance of the features and half that of the (latent) noise, and the binary outcome's psi is population-averaged.
"""

import sys

import numpy as np
from scipy import special, stats
from threadpoolctl import threadpool_limits

from mixfw.plugin import Block, Column, Context, Problem
from mixfw_qgcomp.method import Qgcomp

ROWS, CLUSTER_SIZE = 400, 8
EFFECTS = np.array([0.3, 0.2, -0.15, 0, 0, 0])
SCENARIOS = {
    "Gaussian": ("gaussian", False),
    "binary": ("binomial", False),
    "Gaussian, clustered": ("gaussian", True),
    "binary, clustered": ("binomial", True),
}


def simulate(family, clustered, rng):
    cluster = np.arange(ROWS) // CLUSTER_SIZE

    def normal(columns):
        own = rng.normal(size=(ROWS, columns))
        return (own + rng.normal(size=(ROWS, columns))[cluster]) / np.sqrt(2) if clustered else own

    features, age, noise = np.exp((normal(len(EFFECTS)) + normal(1)) / np.sqrt(2)), normal(1)[:, 0], normal(1)[:, 0]
    scores = (stats.rankdata(features, axis=0) - 1) * 4 // ROWS
    eta = (scores - 1.5) @ EFFECTS + 0.4 * age - 0.5
    outcome = eta + noise if family == "gaussian" else 1.0 * (special.ndtr(noise) < special.expit(eta))
    return Problem(
        family,
        Column("y", outcome),
        features=Block.of(Column(f"x{j + 1}", column) for j, column in enumerate(features.T)),
        covariates=(Column("age", age),),
        rows=np.arange(ROWS),
        cluster=Column("cluster", 1.0 * cluster) if clustered else None,
    )


def main(data_sets):
    print(f"{'scenario':20} coverage  its error     bias  empirical se  mean se")
    for index, (name, scenario) in enumerate(SCENARIOS.items()):
        problems = (simulate(*scenario, np.random.default_rng([index, each])) for each in range(data_sets))
        fits = (Qgcomp().fit(problem, Context(0)) for problem in problems)
        psi, se, lower, upper = np.transpose(
            [[fit[f"psi{x}"].item() for x in ("", "_se", "_lower", "_upper")] for fit in fits]
        )
        covered = np.mean((lower <= EFFECTS.sum()) & (EFFECTS.sum() <= upper))
        error = np.sqrt(covered * (1 - covered) / data_sets)
        bias = psi.mean() - EFFECTS.sum()
        print(
            f"{name:20} {covered:8.3f} {error:10.3f} {bias:8.3f} {psi.std(ddof=1):13.3f} {se.mean():8.3f}", flush=True
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
