"""How often the 95% intervals of single and qgcomp cover the truth, under calibrated and published defaults.

    python tests/benchmarks/default_coverage.py [DATA_SETS]

Four normal features correlate 0.5. The outcome follows the model that is fitted: for single it is linear in the first
feature, and for qgcomp in the sum of the quartile scores. So the true effect, or psi, is known exactly.
"""

import sys

import numpy as np
from scipy import special, stats
from threadpoolctl import threadpool_limits

from mixfw.plugin import Block, Column, Context, FitError, Problem
from mixfw_baselines.method import Single
from mixfw_qgcomp.method import Qgcomp

EFFECT = 0.5


def features(rng, rows):
    return (rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1))) / np.sqrt(2)


def first_feature(x):
    return EFFECT * x[:, 0]


def mean_score(x):
    return EFFECT * ((stats.rankdata(x, axis=0) - 1) * 4 // len(x) - 1.5).mean(axis=1)


def well_behaved(rng, signal):
    x = features(rng, 200)
    return "gaussian", x, signal(x) + rng.normal(size=200), {}


def overdispersed(rng, signal):
    x = features(rng, 300)
    return "poisson", x, rng.negative_binomial(np.exp(signal(x)), 1 / 4), {}


def uneven_noise(rng, signal):
    x = features(rng, 300)
    return "gaussian", np.exp(x), signal(np.exp(x)) + np.exp(0.6 * x.mean(axis=1)) * rng.normal(size=300), {}


def clustered(clusters):
    """The largest cluster has 10 times the rows of the smallest. Clusters hold half of all variance."""
    site = np.repeat(np.arange(clusters), np.geomspace(5, 50, clusters).astype(int))

    def draw(rng, signal):
        x = (features(rng, clusters)[site] + features(rng, len(site))) / np.sqrt(2)
        noise = rng.normal(size=clusters)[site] + rng.normal(size=len(site))
        return "gaussian", x, signal(x) + noise, {"cluster": site}

    return draw


def uneven_weights(rng, signal):
    return *well_behaved(rng, signal)[:3], {"weights": rng.lognormal(0, 1.2, 200)}


def few_events(rng, signal):
    x = features(rng, 100)
    return "binomial", x, rng.random(100) < special.expit(signal(x) - 2.3), {}


def level_without_events(rng, signal):
    x, rare = features(rng, 300), np.arange(300) < 12
    return "binomial", x, (rng.random(300) < special.expit(signal(x) - 0.5)) & ~rare, {"codes": rare}


def coded_confounder(rng, signal):
    codes = rng.integers(5, size=300)
    shift = np.array([0, 1, -0.5, 0.8, -0.2])[codes]
    x = features(rng, 300) + shift[:, None]
    return "gaussian", x, signal(x) + shift + rng.normal(size=300), {"codes": codes}


SCENARIOS = {
    "normal noise, 200 rows": well_behaved,
    "counts with 4 times the Poisson variance, 300 rows": overdispersed,
    "noise that grows with skewed features, 300 rows": uneven_noise,
    "10 uneven clusters": clustered(10),
    "40 uneven clusters": clustered(40),
    "weights with a log sd of 1.2, 200 rows": uneven_weights,
    "about 10 events in 100 rows": few_events,
    "a covariate's level with no events, 300 rows": level_without_events,
    "a confounder coded 0 to 4, 300 rows": coded_confounder,
}
METHODS = ((Single(), first_feature, "effect"), (Qgcomp(), mean_score, "psi"))


def problem_of(family, x, outcome, design, calibrated):
    """As a spec's `defaults` would make it, without the time that reading and checking take."""
    columns = {key: Column(key, 1.0 * values) for key, values in design.items()}
    codes = columns.pop("codes", None)
    covariates = () if codes is None else (codes.as_factor() if calibrated else codes,)
    block = Block.of(Column(f"x{place}", values) for place, values in enumerate(x.T))
    options = {"robust": calibrated, "firth": calibrated, **columns}
    return Problem(family, Column("y", 1.0 * outcome), block, covariates, np.arange(len(x)), **options)


def summary(method, name, problems):
    found = []
    for problem in problems:
        try:
            result = method.fit(problem, Context(0))
        except FitError:
            continue
        found.append([result[name + part].values.flat[0] for part in ("", "_lower", "_upper")])
    if not found:
        return "all fail"
    value, lower, upper = np.transpose(found)
    failed = f", {len(problems) - len(found)} fail" * (len(found) < len(problems))
    return f"{np.mean((lower <= EFFECT) & (upper >= EFFECT)):.2f} ({value.mean():.2f}{failed})"


def main(data_sets):
    print("coverage (mean estimate): single, calibrated | published | qgcomp, calibrated | published")
    for index, (title, scenario) in enumerate(SCENARIOS.items()):
        cells = []
        for method, signal, name in METHODS:
            drawn = [scenario(np.random.default_rng([index, each]), signal) for each in range(data_sets)]
            cells += [summary(method, name, [problem_of(*own, default) for own in drawn]) for default in (True, False)]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
