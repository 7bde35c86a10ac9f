"""What the baselines select where the truth is known.

python tests/benchmarks/baselines_rules.py
"""

import numpy as np

from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Block, Column, Context, Problem
from mixfw_baselines import ElasticNet, Single
from mixfw_rules import Fdr

SETS, ROWS, FEATURES, ACTIVE, EFFECT = 200, 400, 12, 3, 0.15


def selections(seed):
    """The features correlate 0.5, and the noise has sd 1."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(FEATURES, ROWS)) + rng.normal(size=ROWS)) / np.sqrt(2)
    outcome = Column("y", EFFECT * x[:ACTIVE].sum(axis=0) + rng.normal(size=ROWS))
    problem = Problem("gaussian", outcome, Block([f"x{j}" for j in range(FEATURES)], x), (), np.arange(ROWS))
    single = Single().fit(problem, Context(seed))
    single["score"].attrs["kind"] = "abs_z"
    nets = (ElasticNet(penalty=penalty).fit(problem, Context(seed)) for penalty in ("min", "one_se"))
    return [Fdr().select(single).selected, *(net["score"].values > 0 for net in nets)]


if __name__ == "__main__":
    one_blas_thread()
    by_method = np.array([selections(seed) for seed in range(SETS)]).swapaxes(0, 1)
    for name, selected in zip(["single", "elastic_net, min", "elastic_net, one_se"], by_method, strict=True):
        false = selected[:, ACTIVE:].sum(axis=1) / np.maximum(selected.sum(axis=1), 1)
        for measure, values in {"sensitivity": selected[:, :ACTIVE].mean(axis=1), "fdr": false}.items():
            print(f"{name}: {measure} {values.mean():.2f} (Monte Carlo error {values.std() / np.sqrt(SETS):.3f})")
