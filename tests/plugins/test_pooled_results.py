import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import mixfw
from mixfw.numerics.rubin import pooled_wald_p
from mixfw_baselines import ElasticNet, Single
from mixfw_qgcomp.method import Qgcomp


@pytest.mark.parametrize(
    ("method", "ratio"),
    [(Qgcomp(modifier="sex"), "psi"), (Qgcomp(q=None), "psi"), (Single(), "effect"), (ElasticNet(folds=3), None)],
)
@pytest.mark.filterwarnings("ignore:.*differ in the axes")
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


def imputed(frame, count=3, noise=0.3):
    rng = np.random.default_rng(1)
    tables = [frame.assign(imp=imp, a=frame["a"] * rng.lognormal(0, noise, len(frame))) for imp in range(1, count + 1)]
    return pd.concat(tables, ignore_index=True)


@pytest.mark.parametrize("use", ["single", "qgcomp"])
def test_a_score_over_several_categories_is_pooled_as_a_wald_test(cohort, use):
    frame = imputed(cohort.assign(y=pd.qcut(cohort["y"], 3, labels=list("lmh")).astype(str)))
    result = mixfw.fit(use, frame, outcome="y", family="multinomial", features="a:c", imputations="imp", jobs=1)
    each = 2 * stats.norm.sf(result["imputation_score"])
    assert_allclose(2 * stats.norm.sf(result["score"]), pooled_wald_p(each, 2))


@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_bkmrs_curves_share_one_grid_over_the_imputations(cohort):
    frame, brief = imputed(cohort, 2), {"chains": 1, "draws": 10, "warmup": 20, "summaries": {"grid": 3, "pairs": []}}
    result = mixfw.fit("bkmr", frame, outcome="y", features="a:c", imputations="imp", jobs=1, **brief)
    ends = frame.groupby("imp")["a"].agg(["min", "max"])
    assert_allclose(result["grid_value"].sel(feature="a")[[0, -1]], [ends["min"].max(), ends["max"].min()])


def test_an_estimate_that_is_the_first_imputations_says_so(cohort):
    with pytest.warns(mixfw.AnalysisWarning, match="differ in the axes of contrast, curve"):
        result = mixfw.fit("qgcomp", imputed(cohort), outcome="y", features="a:c", imputations="imp", q=None, jobs=1)
    assert result["contrast"].attrs["long_name"].endswith("(the first imputation's)")


def test_subgroups_share_a_modifiers_quartiles(cohort):
    frame = cohort.assign(age=cohort["age"] + 30 * (cohort["sex"] == "M"))
    spec = {"data": {"outcome": "y", "features": "a:c"}, "methods": [{"use": "qgcomp", "modifier": "age"}]}
    men = mixfw.run(spec | {"variants": {"sex": {"by": "sex"}}}, frame, jobs=1)["variants/sex/M/qgcomp"]
    rise = men["stratum_psi"].sel(stratum="p75") - men["stratum_psi"].sel(stratum="p25")
    assert_allclose(rise, men["interaction"].item() * stats.iqr(frame["age"]))


def test_a_permutation_p_value_without_a_standard_error_survives_pooling(cohort):
    options = {"split": 1, "direction": "positive", "permutations": 99, "imputations": "imp", "jobs": 1}
    result = mixfw.fit("wqs", imputed(cohort), outcome="y", features="a:c", **options)
    assert result["beta_p"].item() == pytest.approx(0.01)
    assert result["supported"].item()
