"""What the rule permutation costs beside a method's own fit, with every option at its default.

python tests/benchmarks/selection_speed.py
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Block, Column, Context, Method, Problem
from mixfw.plugin.rule import fit_for_rule
from mixfw.spec.registry import installed
from mixfw_rules import Permutation

table = pd.read_csv(Path(__file__).parent / "calibration/exposures.csv")
logs = np.log(table.filter(like="x"))
outcome = logs["x1"] + logs["x3"] - logs["x5"] + np.random.default_rng(0).normal(size=len(table))
problem = Problem(
    "gaussian",
    Column("y", outcome.to_numpy()),
    Block(list(logs), logs.to_numpy().T.copy()),
    tuple(Column(name, table[name].to_numpy(float)) for name in ("age", "male")),
    np.arange(len(table)),
)


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


one_blas_thread()
print("| method | one fit, s | refits | one refit, ms | the rule, s |\n| --- | --- | --- | --- | --- |")
for use in ("qgcomp", "wqs", "vigor", "bkmr"):
    method = installed().create(Method, use)
    method.fit(problem.subset(np.arange(60)), Context(0))  # compiles, or loads what was compiled
    method.redrawn_score(problem, 0, Context(0))(np.arange(problem.n_rows))
    tree, fit = timed(fit_for_rule, method, problem, Context(0))
    selection, rule = timed(Permutation().select_by_refits, tree.to_dataset(), method, problem, Context(0))
    refits = int(selection.variables["selection_refits"].sum())
    print(f"| `{use}` | {fit:.2g} | {refits:,} | {1000 * rule / refits:.1f} | {rule:.1f} |", flush=True)
