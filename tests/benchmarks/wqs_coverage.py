"""How often wqs's 95% interval for beta_total covers the truth.

    python tests/benchmarks/wqs_coverage.py [SCENARIO ...]

Each data set has 400 rows and 10 correlated features, of which three raise the outcome and one lowers it.
The method runs with its defaults unless `--repeats` or `--bootstrap` lowers them. Monte Carlo errors stand in brackets.
"""

import argparse
from dataclasses import replace

import numpy as np
from wqs_data import MIXED, cohort, covers, fit, share

from mixfw.numerics.threads import one_blas_thread
from mixfw_wqs import Wqs

SCENARIOS = {"gaussian": {}, "binary": {"family": "binomial"}, "clustered": {"clusters": 50}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", help=f"default: all of {', '.join(SCENARIOS)}")
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--bootstrap", type=int, default=100)
    arguments = parser.parse_args()
    one_blas_thread()
    method, truth = Wqs(repeats=arguments.repeats, bootstrap=arguments.bootstrap), sum(MIXED)
    for number, (name, design) in enumerate(SCENARIOS.items()):
        if arguments.scenarios and name not in arguments.scenarios:
            continue
        found = []
        for seed in range(arguments.sets):
            problem = cohort(np.random.default_rng([number, seed]), MIXED, **design)
            result = fit(method, replace(problem, robust=True, firth=True), seed)
            found.append((covers(result, truth), float(result["beta_total"]), float(result["beta_total_se"])))
        covered, value, se = np.transpose(found)
        print(
            f"{name}: coverage {share(covered)}; truth {truth:.3f}, mean {value.mean():.3f}, "
            f"sd {value.std(ddof=1):.3f}, mean se {se.mean():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
