"""Writes counts.csv and samples.csv: simulated RNA-seq of 16 mice, with a batch that the sample sheet does not record.

The genes named de001 to de120 respond to the drug. The treated mice have 70% of the others' depth, and six of the
eight were prepared on the second day, against two of the controls.
"""

from pathlib import Path

import numpy as np
import pandas as pd

GENES, RESPONDING = 1200, 120

rng = np.random.default_rng(1)
treated, male = np.repeat([0, 1], 8), np.tile([0, 1], 8)
second_day = np.array([0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1])
change = rng.choice([-1, 1], GENES) * rng.uniform(0.3, 1.2, GENES) * (np.arange(GENES) < RESPONDING)
logs = rng.normal(4.5, 1.6, GENES) + np.outer(treated, change)
logs += np.outer(second_day, rng.normal(0, 0.6, GENES)) + np.outer(male, rng.normal(0, 0.1, GENES))
depth = np.where(treated, 0.7, 1) * rng.lognormal(0, 0.15, 16)
shape = rng.lognormal(3.5, 0.5, GENES)
counts = rng.poisson(depth[:, None] * np.exp(logs) * rng.gamma(shape, 1 / shape, logs.shape))

mice = pd.Index([f"m{number:02}" for number in range(1, 17)], name="sample")
genes = [f"de{number:03}" if number <= RESPONDING else f"g{number:04}" for number in range(1, GENES + 1)]
samples = pd.DataFrame({"group": np.where(treated, "drug", "vehicle"), "sex": np.where(male, "M", "F")}, mice)
samples.to_csv(Path(__file__).with_name("samples.csv"))
pd.DataFrame(counts.T, genes, mice).to_csv(Path(__file__).with_name("counts.csv"), index_label="gene")
