import numpy as np
import pandas as pd
import pytest

import mixfw


@pytest.fixture
def genes():
    """Two hidden factors follow x, and the first 24 of 120 genes respond to it."""
    rng = np.random.default_rng(0)
    x, age = np.arange(30) % 2, rng.normal(size=30)
    hidden = rng.normal(size=(30, 2)) + x[:, None]
    effects = np.append(rng.normal(0, 2, 24), np.zeros(96))
    noise = rng.normal(size=(30, 120)) * rng.uniform(0.4, 1.2, 120)
    levels = 5 + np.outer(x, effects) + np.outer(age, rng.normal(size=120)) + hidden @ rng.normal(size=(2, 120)) + noise
    frame = pd.DataFrame(levels, columns=[f"g{j}" for j in range(120)])
    return pd.concat([frame, pd.DataFrame({"x": x, "age": age, "sample": [f"s{i}" for i in range(30)]})], axis=1)


@pytest.fixture
def wash(genes):
    def fit(frame=genes, use="backwash", **options):
        stated = {"outcome": "x", "features": "g*", "covariates": ["age"], "n_factors": 2, "tol": 1e-5, **options}
        return mixfw.fit(use, frame, jobs=1, **stated)

    return fit
