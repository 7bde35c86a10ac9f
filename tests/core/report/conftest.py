import pytest

import mixfw
from mixfw.plan import make_plan
from mixfw.report.summary import summarise
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec


@pytest.fixture
def summary_of(stranger, cohort):
    """Runs a spec on a frame, and writes nothing."""

    def run(frame=cohort, methods=("correlation",), spec=(), **data):
        data = {"outcome": "y", "features": ["a", "b", "c"], "covariates": ["age", "sex"], **data}
        whole = {"data": data, "methods": list(methods), **dict(spec)}
        return summarise(mixfw.run(whole, frame, jobs=1), make_plan(open_spec(whole), installed(), frame))

    return run
