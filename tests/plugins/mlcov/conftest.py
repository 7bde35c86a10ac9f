import numpy as np
import pandas as pd
import pytest

import mixfw


@pytest.fixture(scope="session")
def population():
    """CL rises with WT and is higher in the second STAGE; AGE and SEX do nothing."""
    rng, count = np.random.default_rng(3), 90
    frame = pd.DataFrame(
        {
            "ID": rng.permutation(count) + 1,
            "WT": rng.normal(70, 12, count),
            "STAGE": rng.choice(["I", "II", "III"], count),
            "AGE": rng.uniform(20, 80, count),
            "SEX": rng.choice(["F", "M"], count),
        }
    )
    eta = 0.025 * (frame["WT"] - 70) + 0.6 * (frame["STAGE"] == "II") + rng.normal(0, 0.1, count)
    return frame.assign(ETA=eta, CL=5 * np.exp(eta), KA=rng.lognormal(0, 0.3, count))


@pytest.fixture(scope="session")
def run(population):
    """The group of one quick mlcov run. `data` replaces keys of the spec's."""

    def run(frame=population, data=(), defaults="calibrated", **options):
        method = {"use": "mlcov", "folds": 2, "final_model": {"trees": 20, "learning_rate": 0.3}} | options
        data = {"outcome": "CL", "features": ["WT", "STAGE", "AGE", "SEX"]} | dict(data)
        return mixfw.run({"defaults": defaults, "data": data, "methods": [method]}, frame, jobs=1)["mlcov"]

    return run
