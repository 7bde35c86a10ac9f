import json

import numpy as np
import pandas as pd
import pytest

import mixfw

ROWS, MARKERS = 90, 70


@pytest.fixture
def lines():
    """Linked markers, of which m5 raises y and m40 lowers it, and two covariates."""
    rng = np.random.default_rng(1)
    latent = rng.normal(size=(2, ROWS, MARKERS))
    calls = (latent + 0.7 * np.roll(latent, 1, axis=2) > 0.3).sum(axis=0)
    frame = pd.DataFrame(calls, columns=[f"m{marker + 1}" for marker in range(MARKERS)])
    site, age = rng.choice(["A", "B", "C"], ROWS), rng.integers(20, 60, ROWS)
    y = 10 + 1.5 * frame["m5"] - 1.5 * frame["m40"] + (site == "B") + 0.03 * age + rng.normal(size=ROWS)
    return frame.assign(id=[f"L{row}" for row in range(ROWS)], site=site, age=age, y=y, fold=np.arange(ROWS) % 3 + 1)


@pytest.fixture
def spec():
    def stating(data=(), **options):
        roles = {"id": "id", "outcome": "y", "features": "m*", "covariates": ["site", "age"]} | dict(data)
        return {"data": {key: value for key, value in roles.items() if value}, "methods": [{"use": "vigor", **options}]}

    return stating


@pytest.fixture
def run(spec):
    """The method's group, which must not have failed."""

    def fitted(frame, data=(), **options):
        group = mixfw.run(spec(data, **options), frame, jobs=1)["vigor"]
        assert "error" not in group.attrs, group.attrs["error"]
        return group

    return fitted


@pytest.fixture
def warned():
    return lambda group: " ".join(json.loads(group.attrs["warnings"]))


@pytest.fixture
def kinship(lines):
    """The kernel that blup forms from the markers."""
    markers = lines.set_index("id").filter(regex=r"^m\d")
    scaled = (markers - markers.mean()) / markers.std()
    return scaled @ scaled.T / MARKERS
