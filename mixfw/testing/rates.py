"""A rule's error rate and power, on simulated features of which some only go with those that act."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixfw.numerics.threads import one_blas_thread
from mixfw.study.performance import discovery_measures, selection_measures
from mixfw.testing.trial import OUTCOME, Trial

SCENARIOS = {"none acts": (0.8, 0.0), "pairs at 0.8": (0.8, 0.5), "pairs at 0.97": (0.97, 0.5)}
"""The correlation within each of three pairs of features, and the slope of one feature in each of the first two."""
ACTS = np.array([True, False, True, False, False, False])
BETWEEN_PAIRS = 0.3
MEASURES = ("fdr", "sensitivity", "signal_fdr", "signal_power")
ERRORS = 2.5


def error_rates(entry: str | Mapping[str, Any], sets: int = 100, rows: int = 150, seed: int = 0) -> pd.DataFrame:
    """A study's measures of selection, each with its Monte Carlo error, for a method's entry as a spec states it.

    Each of the `sets` data sets of a scenario has a positive, continuous outcome, and six features in three pairs.
    """
    table = {}
    for name, (correlation, slope) in SCENARIOS.items():
        results = []
        for number in range(sets):
            trial = Trial(entry, _table(np.random.default_rng([seed, number]), rows, correlation, slope), {})
            with one_blas_thread():
                results.append(trial.fit(trial.problem(), number))
        score, selected, signal = (np.array([own[key] for own in results]) for key in ("score", "selected", "signal"))
        acts = np.tile(ACTS & bool(slope), (sets, 1))
        found = selection_measures(score, selected, acts, ~acts) | discovery_measures(signal, acts, ~acts)
        table[name] = {key + end: float(found[key][part]) for key in MEASURES for part, end in enumerate(("", "_mcse"))}
    return pd.DataFrame.from_dict(table, orient="index")


def check_error_rate(entry: str | Mapping[str, Any], level: float = 0.05, sets: int = 100, rows: int = 150) -> None:
    """Raise `AssertionError` if `error_rates` finds a false discovery rate 2.5 Monte Carlo errors above `level`."""
    rates = error_rates(entry, sets, rows)
    for measure in ("fdr", "signal_fdr"):
        is_too_high = rates[measure] > level + ERRORS * rates[f"{measure}_mcse"]
        assert not is_too_high.any(), f"`{measure}` exceeds {level:g}:\n{rates[is_too_high].round(3).to_string()}"


def _table(rng: np.random.Generator, rows: int, correlation: float, slope: float) -> pd.DataFrame:
    shares = np.sqrt([BETWEEN_PAIRS, correlation - BETWEEN_PAIRS, 1 - correlation])
    shared, of_pair, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, 3)), rng.normal(size=(rows, len(ACTS)))
    features = shares[0] * shared + shares[1] * of_pair.repeat(2, axis=1) + shares[2] * own
    age, sex = rng.uniform(20, 70, rows), rng.choice(["F", "M"], rows)
    outcome = 10 + slope * features @ ACTS + 0.02 * age + rng.normal(size=rows)
    return pd.DataFrame(features).add_prefix("x").assign(age=age, sex=sex, **{OUTCOME: outcome})
