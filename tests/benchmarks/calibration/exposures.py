"""Writes exposures.csv, the table that the calibration study resamples.

Each exposure is a sum of skewed sources with an error in proportion, so their dependence is no normal copula, which
is what the rule permutation assumes. Values have two digits, and a quarter of x6 lies below a detection limit.
"""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 200
LOADINGS = [[1, 0.1, 0.1], [1, 0.3, 0], [0.3, 1, 0.1], [0.4, 1, 0], [0.4, 0.2, 1], [0.3, 0.3, 1]]
ERROR_SD, NON_DETECTS = 0.33, 0.25

rng = np.random.default_rng(0)
age, male = rng.integers(20, 70, ROWS), rng.integers(2, size=ROWS)
sources = np.exp(rng.normal(0, 0.9, (ROWS, 3)) + np.outer(age - 45, [0.03, 0.01, 0]) + np.outer(male, [0, 0.5, 0.2]))
exposures = sources @ np.transpose(LOADINGS) * rng.lognormal(0, ERROR_SD, (ROWS, len(LOADINGS)))
limit = np.quantile(exposures[:, -1], NON_DETECTS)
exposures[exposures[:, -1] < limit, -1] = limit / np.sqrt(2)
table = pd.DataFrame(exposures).rename(columns=lambda index: f"x{index + 1}").assign(age=age, male=male)
table.to_csv(Path(__file__).with_suffix(".csv"), index=False, float_format="%.2g")
