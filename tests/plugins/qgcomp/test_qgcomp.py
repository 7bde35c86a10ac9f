import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mixfw

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}


def test_psi_and_the_curve_agree_with_statsmodels(cohort):
    result = mixfw.fit("qgcomp", cohort, **DATA)
    scored = cohort.assign(**{name: pd.qcut(cohort[name], 4, labels=False) for name in "abc"})
    model = smf.ols("y ~ age + sex + a + b + c", scored).fit()
    psi = model.t_test("a + b + c = 0")
    np.testing.assert_allclose([result["psi"], result["psi_p"]], [psi.effect.item(), psi.pvalue])
    np.testing.assert_allclose(result["curve"], [model.predict(scored.assign(a=a, b=a, c=a)).mean() for a in range(4)])


def test_near_copies_are_unstable_and_form_a_block(cohort):
    cohort["d"] = cohort["c"] * np.random.default_rng(1).lognormal(0, 0.05, 120)
    with pytest.warns(mixfw.AnalysisWarning, match=r"c \(r = 0.9\d with d\)"):
        result = mixfw.fit("qgcomp", cohort, **DATA | {"features": list("abcd")})
    assert result["sign"].values.tolist() == [1, -1, 0, 0]
    assert result["block"].values.tolist() == [1, 2, 3, 3]
    assert float(result["block_effect"][2]) == pytest.approx(float(result["effect"][2:].sum()))


def test_ties_that_cost_a_level_get_a_warning(cohort):
    with pytest.warns(mixfw.AnalysisWarning, match="for c, so psi extrapolates"):
        mixfw.fit("qgcomp", cohort.assign(c=cohort["c"].clip(lower=1)), **DATA)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"c": lambda frame: frame.index < 5}, {}, "numeric features"),
        ({"c": lambda frame: 1 * (frame.index < 5)}, {}, "same score for c"),
        ({"c": lambda frame: frame["a"] ** 2}, {}, "once scored, a, c are collinear"),
        ({}, {"breaks": [2, 1]}, "each above the one before"),
        ({}, {"breaks": [1], "q": 4}, "Keep one"),
        ({}, {"breaks": {"a": [1], "b": [1]}}, "no cuts for c"),
        ({}, {"breaks": {"a": [1], "b": [1], "c": [1, 2]}}, "differ in length"),
        ({"y": lambda frame: frame["y"][:6]}, {}, "only 6 rows"),
    ],
)
def test_refusals(cohort, change, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("qgcomp", cohort.assign(**change), **DATA, **options)
