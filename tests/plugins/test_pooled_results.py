import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import mixfw
from mixfw_baselines.elastic_net import ElasticNet
from mixfw_baselines.single import Single
from mixfw_qgcomp.method import Qgcomp


@pytest.mark.parametrize(
    ("method", "ratio"),
    [(Qgcomp(modifier="sex"), "psi"), (Qgcomp(q=None), "psi"), (Single(), "effect"), (ElasticNet(folds=3), None)],
)
def test_a_pooled_result_is_worded_and_drawn(cohort, method, ratio):
    rng = np.random.default_rng(0)
    cohort["y"] = 1 * (cohort["y"] > 1)
    stacked = pd.concat([cohort.assign(imp=imp, a=cohort["a"] * rng.lognormal(0, 0.5, 120)) for imp in (1, 2, 3)])
    data = {"outcome": "y", "features": "a:c", "covariates": "age", "imputations": "imp"}
    result = mixfw.fit(method.use, stacked.reset_index(drop=True), jobs=1, **data, **method.model_dump())
    for limit in ("", "_lower", "_upper") if ratio else ():
        assert_allclose(result[f"{ratio}_ratio{limit}"], np.exp(result[ratio + limit]))
    assert "nan" not in next(method.findings(xr.DataTree(result)))
    captions = " ".join(plot.caption for plot in method.plots(xr.DataTree(result)))
    assert "simultaneous" not in captions
    assert ("the first alone" in captions) == (method == Qgcomp(q=None))
