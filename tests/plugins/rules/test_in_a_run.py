import numpy as np
import pytest
import xarray as xr

import mixfw
from mixfw.engine.fitting import select_in_run
from mixfw.engine.workers import LocalWorkers
from mixfw.plugin import Context, Fitted
from mixfw_qgcomp import Qgcomp
from mixfw_rules import Fdr, Permutation, Stability
from problems import problem_of

QUICK = {"use": "permutation", "matches": 2, "resolution": 1}


@pytest.mark.usefixtures("stranger")
def test_a_strangers_method_needs_nothing_but_its_fit(exposures):
    result = mixfw.fit("correlation", exposures, outcome="y", features="a:c", transform="log", select=QUICK, jobs=1)
    assert (result["score"] > 0.5).all()
    assert result["selected"].values.tolist() == [True, False, False]


def test_check_tells_the_cost(write_spec, command):
    output = command("check", write_spec("[{use: qgcomp, select: permutation}]")).output
    assert "up to 999 for one that acts" in " ".join(output.split())


@pytest.mark.slow
def test_no_number_depends_on_the_workers(exposures):
    problem, method = problem_of(exposures, "abcd"), Qgcomp()
    result = method.fit(problem, Context(0))
    with LocalWorkers(2, patience=0) as workers:
        for rule in (Permutation(matches=2), Stability(base=Fdr(), refits=6)):
            alone, shared = (
                select_in_run(rule, Fitted(method, [problem], xr.DataTree(result)), ctx)
                for ctx in (Context(1), Context(1, (), workers))
            )
            xr.testing.assert_identical(alone, shared)
            assert np.flatnonzero(alone["selected"]).tolist() == [0]
