"""The level of the rule permutation on awkward features, under the statistic that is hardest on it.

The tested feature does nothing, but goes closely with one that acts strongly. Its score is its plain correlation with
the outcome, which adjusts for nothing, so any fault in the redrawing shows as false selections.

    python tests/benchmarks/permutation_level.py [DATA_SETS]
"""

import sys
from dataclasses import replace

import numpy as np

from mixfw.numerics.ranks import standardised
from mixfw.plugin import Block, Column, Context, Method, Problem
from mixfw_rules.conditioning import rank_terms
from mixfw_rules.permutation import Permutation, PermutationRefits, RefitBatch, Tally, refits_to_reach

ROWS, FEATURES, CORRELATION = 200, 6, 0.8
LEVEL, EFFECT = 0.05, 0.5


class Marginal:
    redrawn_score = Method.redrawn_score

    def rough_scores(self, problem, ctx):
        terms = problem.features[0].design
        return [np.square((terms - terms.mean(axis=0)).T @ problem.outcome.values).sum()]


def noise(rng, cluster, serial):
    """With clusters, half of the variance lies between them; or each has a random walk of its own."""
    if cluster is None:
        return rng.normal(size=ROWS)
    if serial:
        steps = rng.normal(size=(cluster.max() + 1, ROWS // (cluster.max() + 1)))
        return steps.cumsum(axis=1).ravel() / np.sqrt(steps.shape[1] / 2)
    return (rng.normal(size=cluster.max() + 1)[cluster] + rng.normal(size=ROWS)) / np.sqrt(2)


def problem_of(rng, effect, shape=np.exp, levels=None, clusters=0, uneven=False, serial=False, shared=False, sex=0.0):
    cluster = np.arange(ROWS) * clusters // ROWS if clusters else None
    if uneven:
        cluster = np.unique((clusters * rng.random(ROWS) ** 2).astype(int), return_inverse=True)[1]

    def draw():
        return rng.normal(size=clusters)[cluster] if shared else noise(rng, cluster, serial)

    common, male = draw(), rng.integers(2, size=ROWS) * 1.0
    logs = [np.sqrt(CORRELATION) * common + np.sqrt(1 - CORRELATION) * draw() + sex * male for _ in range(FEATURES)]
    tested = Column("x0", shape(logs[0]) * 1.0, levels)
    outcome = logs[1] + sex * male + effect * standardised(rank_terms(tested))[:, -1] + noise(rng, cluster, serial)
    return Problem(
        "gaussian",
        Column("y", outcome),
        Block.of([tested, *(Column(f"x{j}", np.exp(logs[j])) for j in range(1, FEATURES))]),
        (Column("male", male),),
        np.arange(ROWS),
        cluster=None if cluster is None else Column("cluster", cluster * 1.0),
    )


def drawn(rng, effect, resampled=0, **setting):
    """With `resampled`, that many rows are drawn from the table, and each copy gets noise of its own."""
    problem = problem_of(rng, effect, **setting)
    if not resampled:
        return problem
    copies = problem.take(rng.integers(ROWS, size=resampled))
    signal = np.log(copies.features[1].values) + effect * standardised(rank_terms(copies.features[0]))[:, -1]
    return replace(copies, outcome=Column("y", signal + rng.normal(size=resampled)))


def non_detects(logs):
    return np.exp(np.maximum(logs, np.quantile(logs, 0.6)))


SETTINGS = {
    "log-normal": {},
    "two modes, by sex": {"sex": 3.0},
    "60% non-detects": {"shape": non_detects},
    "two values": {"shape": lambda logs: logs > 0.5},
    "three levels": {
        "shape": lambda logs: np.choose(np.digitize(logs, [-0.5, 0.7]), [1, 0, 2]),
        "levels": ("a", "b", "c"),
    },
    "40 clusters": {"clusters": 40},
    "40 clusters, 60% non-detects": {"clusters": 40, "shape": non_detects},
    "40 clusters, serial correlation": {"clusters": 40, "serial": True},
    "40 clusters, features constant within": {"clusters": 40, "shared": True},
    "25 uneven clusters": {"clusters": 25, "uneven": True},
    "5 clusters": {"clusters": 5},
    "resampled to 2,000 rows": {"resampled": 2000},
}


def selects_first(problem, seed):
    """The rule's own test, of the first feature only."""
    enough, ctx = Permutation().matches, Context(seed)
    refitter = PermutationRefits(Marginal(), problem, ctx)
    refits = range(refits_to_reach(LEVEL, enough) + enough - 1)
    batch = RefitBatch(refitter.prepared(0, ctx), refits, enough)
    return not Tally(enough).after(refitter.run(batch, ctx)).finished


def rate(count, effect, setting):
    share = np.mean([selects_first(drawn(np.random.default_rng(i), effect, **setting), i) for i in range(count)])
    return f"{share:.3f} ({np.sqrt(share * (1 - share) / count):.3f})"


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 800
    print("| tested feature | false selections | power |\n| --- | --- | --- |")
    for name, setting in SETTINGS.items():
        print(f"| {name} | {rate(count, 0, setting)} | {rate(count // 8, EFFECT, setting)} |", flush=True)
