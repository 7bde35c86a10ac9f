"""What the omics methods select in a real data set, and how often they select anything once its labels are random.

    python tests/benchmarks/backwash_real_data.py SPEC.yaml [DRAWS]

Only the spec's `data` is used, whose outcome must have one contrast. Each draw takes twelve of the samples,
calls six of them treated at random, and has no covariates.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np

import mixfw
from mixfw.plan import make_plan
from mixfw.plugin import Column, Context
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec
from mixfw_backwash import Backwash, ModeratedT

SAMPLES = 12
METHODS = {"backwash": Backwash(), "published": Backwash(**Backwash.published), "moderated_t": ModeratedT()}


def count_selected(method, problem):
    result = method.fit(problem, Context(0))
    return int((result.get("qvalue", result.get("effect_q")) <= 0.05).sum())


def main(spec, draws):
    problem, rng = make_plan(open_spec(spec), installed()).outcomes[0].prepared[0].problem, np.random.default_rng(0)
    labels = Column("treated", np.arange(SAMPLES) % 2.0)
    rows = [rng.permutation(problem.n_rows)[:SAMPLES] for _ in range(draws)]
    nulls = [replace(problem.take(own), outcome=labels, covariates=()) for own in rows]
    print(f"{problem.n_rows} samples, {len(problem.features):,} features")
    for name, method in METHODS.items():
        false = [count_selected(method, null) for null in nulls]
        print(
            f"{name:12} selects {count_selected(method, problem):6,}   with random labels any in "
            f"{np.count_nonzero(false)} of {draws} draws, and at most {max(false, default=0):,}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mixfw.AnalysisWarning)
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 20)
