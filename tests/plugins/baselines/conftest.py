from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def study():
    """480 rows with an outcome of every family."""
    return pd.read_csv(Path(__file__).parents[2] / "data/synthetic/qgcomp_cohort.csv")
