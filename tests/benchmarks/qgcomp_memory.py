"""Peak memory and CPU time of a default fit of each family, at 100,000 rows by 50 features.

    python tests/benchmarks/qgcomp_memory.py [FAMILY ...]

Each fit has a process of its own, whose peak includes Python, the libraries and the table.
"""

import multiprocessing
import sys
import time

import numpy as np
import pandas as pd
from peers import peak_bytes
from scipy import special

import mixfw

ROWS, FEATURES = 100_000, 50
FITS = {
    "gaussian": {"outcome": "number"},
    "binomial": {"outcome": "case"},
    "poisson": {"outcome": "count", "family": "poisson"},
    "negative_binomial": {"outcome": "count", "family": "negative_binomial"},
    "multinomial": {"outcome": "grade", "family": "multinomial"},
    "survival": {"outcome": {"time": "time", "event": "case"}},
    "tobit": {"outcome": "number", "censor": {"left": 0}},
    "inflated": {"outcome": "sparse_count", "family": "negative_binomial", "zeros": "inflated"},
    "hurdle": {"outcome": "sparse_count", "family": "negative_binomial", "zeros": "hurdle"},
}


def table():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(ROWS, FEATURES)) + rng.normal(size=(ROWS, 1))
    age = rng.normal(size=ROWS)
    eta = logs[:, :3] @ [0.3, 0.2, -0.1] + 0.2 * age
    count = rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, ROWS))
    return pd.DataFrame(np.exp(logs), columns=[f"x{j + 1}" for j in range(FEATURES)]).assign(
        age=age,
        sex=rng.choice(["F", "M"], ROWS),
        number=eta + rng.normal(size=ROWS),
        case=rng.binomial(1, special.expit(eta)),
        count=count,
        sparse_count=count * rng.binomial(1, 0.7, ROWS),
        grade=np.digitize(eta + rng.logistic(size=ROWS), [-1, 0, 1]),
        time=rng.exponential(np.exp(-eta)),
    )


def measure(name):
    frame, start = table(), time.process_time()
    mixfw.fit("qgcomp", frame, features="x*", covariates=["age", "sex"], jobs=1, **FITS[name])
    peak = peak_bytes()
    print(f"{name:18} {peak / 1e9:5.2f} GB {time.process_time() - start:6.1f} s", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or FITS:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name,))
        process.start()
        process.join()
