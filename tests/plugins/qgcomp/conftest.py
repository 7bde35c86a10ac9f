from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mixfw


@pytest.fixture(scope="session")
def study():
    """480 rows with an outcome of every family, a time without ties, and six large clusters."""
    frame = pd.read_csv(Path(__file__).parents[2] / "data/synthetic/qgcomp_cohort.csv")
    return frame.assign(days=frame["months"] + np.random.default_rng(0).random(480), region=frame["household"] % 6)


@pytest.fixture(scope="session")
def scored(study):
    return study.assign(**{name: pd.qcut(study[name], 4, labels=False) for name in ("x1", "x2", "x3")})


@pytest.fixture
def fit(study):
    def fitted(frame=study, **options):
        defaults = {"outcome": "y_linear", "features": "x1:x3", "covariates": ["age", "sex"], "jobs": 1}
        return mixfw.fit("qgcomp", frame, **defaults | options)

    return fitted
