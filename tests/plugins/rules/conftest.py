import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def exposures():
    """Skewed features that correlate at 0.8 on the log scale. Only a acts."""
    rng, rows = np.random.default_rng(3), 240
    logs = np.sqrt(0.8) * rng.normal(size=(rows, 1)) + np.sqrt(0.2) * rng.normal(size=(rows, 4))
    frame = pd.DataFrame(np.exp(logs), columns=list("abcd"))
    return frame.assign(
        age=rng.uniform(20, 70, rows), site=np.arange(rows) // 4, y=2 * logs[:, 0] + rng.normal(size=rows)
    )
