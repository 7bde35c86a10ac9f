import json

import pytest
import xarray as xr

import mixfw


@pytest.fixture
def simulate():
    """Runs a simulator, and gives the table and the group `simulation`. The resolved spec must give the same."""

    def run(simulator, out=None, **data):
        spec = {"data": {"simulate": simulator, "outcome": "y", "features": "z1"} | data, "methods": []}
        tree = mixfw.run(spec, out=out)
        xr.testing.assert_identical(mixfw.run(json.loads(tree.attrs["spec"])), tree)
        return tree["data"].to_dataset().to_pandas(), tree["simulation"].to_dataset()

    return run


@pytest.fixture
def like(tmp_path, cohort):
    def write(frame=cohort):
        frame.to_csv(tmp_path / "like.csv", index=False)
        return str(tmp_path / "like.csv")

    return write
