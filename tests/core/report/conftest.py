import pytest

import mixfw
from mixfw.report.summary import RunSummary


@pytest.fixture
def summary_of(stranger, cohort):
    """Runs a spec on a frame, and writes nothing."""

    def run(frame=cohort, methods=("correlation",), spec=(), **data):
        data = {"outcome": "y", "features": ["a", "b", "c"], "covariates": ["age", "sex"], **data}
        whole = {"data": data, "methods": list(methods), **dict(spec)}
        return RunSummary(mixfw.run(whole, frame, jobs=1))

    return run
