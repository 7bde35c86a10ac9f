"""The false discovery rate and the power of the default rule, on the simulator `expression`.

    python tests/benchmarks/backwash_error_rates.py [REPLICATES]

The outcome is binary, the two known covariates are adjusted for, and the number of factors is estimated. Each figure
is a mean over data sets, with its Monte Carlo error. "published" is backwash with the published defaults. Coverage
is that of the selected features' 95% intervals.
"""

import sys
import warnings

import numpy as np

import mixfw
from mixfw_backwash import Backwash

SPARSE = {"genes": 500, "null_share": 0.9}
SCENARIOS = (
    {"rows": 100, **SPARSE},
    {"rows": 40, **SPARSE},
    {"rows": 13, **SPARSE},
    {"rows": 40, "genes": 500, "null_share": 0.5},
    {"rows": 40, "genes": 500, "null_share": 1},
    {"rows": 40, "genes": 30, "null_share": 0.8},
)
METHODS = [
    "backwash",
    "mouthwash",
    {"use": "backwash", "name": "published", **Backwash.published},
    "moderated_t",
]


def replicate(scenario, seed):
    """By method: the false discovery proportion, the power, the coverage, and whether the search converged."""
    data = {"family": "binomial", "outcome": "x", "features": "g*", "covariates": ["c1", "c2"]}
    spec = {"seed": seed, "data": data | {"simulate": {"use": "expression", **scenario}}, "methods": METHODS}
    tree = mixfw.run(spec, jobs=1)
    effect = tree["simulation/effect"].values
    rates = {}
    for name in tree["comparison/model"].values.tolist():
        selected, acts = tree[name]["selected"].values, effect != 0
        power = selected[acts].mean() if acts.any() else np.nan
        covered = ((tree[name]["effect_lower"] <= effect) & (effect <= tree[name]["effect_upper"])).values[selected]
        false, converged = (selected & ~acts).sum() / max(selected.sum(), 1), bool(tree[name].get("converged", True))
        rates[name] = false, power, covered.mean() if covered.size else np.nan, converged
    return rates


def main(replicates):
    for scenario in SCENARIOS:
        print(scenario)
        runs = [replicate(scenario, seed) for seed in range(replicates)]
        for name in runs[0]:
            rates = np.array([run[name] for run in runs])
            fdr, power, coverage, converged = np.ma.masked_invalid(rates).mean(axis=0).filled(np.nan)
            errors = rates.std(axis=0, ddof=1) / np.sqrt(replicates)
            print(
                f"  {name:11} FDR {fdr:.3f} ({errors[0]:.3f})   power {power:.3f} ({errors[1]:.3f})   "
                f"coverage {coverage:.2f}   converged {converged:.0%}",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mixfw.AnalysisWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
