"""Expected values are from R survey 4.1-1: svyglm and svycoxph on subset(svydesign(nest = TRUE), kept == 1)."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mixfw
from mixfw.numerics.designs import Strata, design_of

DF = 12
SURVIVAL = {"outcome": {"time": "months", "event": "died"}}
# The outcome; x2's coefficient and its standard error; psi for x1 to x3 and its standard error.
EXPECTED = [
    ({"outcome": "y_linear"}, [0.20986702, 0.076578922], [0.55669954, 0.080048993]),
    ({"outcome": "case"}, [0.16688596, 0.08774058], [0.43575705, 0.20656869]),
    ({"outcome": "visits", "family": "poisson", "offset": "log_years"}, [0.11369669, 0.01893], [0.279951, 0.040488036]),
    (SURVIVAL, [0.18732512, 0.059868227], [0.3265614, 0.083117179]),
]


@pytest.fixture(scope="module")
def fit():
    """Seven strata of two or three clusters, whose codes repeat. The filter empties one cluster."""
    frame = pd.read_csv(Path(__file__).parents[1] / "data/synthetic/qgcomp_cohort.csv")
    frame["stratum"] = frame["household"] % 7
    frame["psu"] = frame["household"] % np.where(frame["stratum"] > 1, 3, 2)
    frame["kept"] = 1 * frame.eval("not (stratum == 3 and psu == 0) and age >= 30")
    data = {"features": "x1:x3", "covariates": ["age", "sex"], "where": {"kept": "kept == 1"}, "jobs": 1}
    design = {"weights": "weight", "strata": "stratum", "cluster": "psu"}
    return lambda method, **options: mixfw.fit(method, frame, **data | design | options)


@pytest.mark.parametrize(("outcome", "effect", "psi"), EXPECTED)
def test_linearised_variances_are_those_of_r(fit, outcome, effect, psi):
    for result, name, (value, se) in [
        (fit("single", **outcome).sel(feature="x2"), "effect", effect),
        (fit("qgcomp", **outcome), "psi", psi),
    ]:
        found = [result[name + part] for part in ("", "_se", "_upper")]
        assert_allclose(found, [value, se, value + stats.t.ppf(0.975, DF) * se], rtol=1e-6)
        assert result["score"].attrs["df"] == DF


def test_a_marginal_fit_is_linearised_too(fit):
    """An additive linear model's marginal psi is its conditional one."""
    outcome, _, (_, se) = EXPECTED[0]
    assert_allclose(fit("qgcomp", marginal=True, **outcome)["psi_se"], se, rtol=1e-6)


@pytest.mark.parametrize(("options", "replicates"), [({"outcome": "case", "risk_ratio": True}, 600), (SURVIVAL, 150)])
def test_the_survey_bootstrap_agrees_with_linearisation(fit, options, replicates):
    resampled, linearised = fit("qgcomp", bootstrap=replicates, **options), fit("qgcomp", **options)
    assert resampled["psi_se"].attrs["df"] == DF
    # Up to 6% of Monte Carlo error, and the estimates are not linear in so few clusters.
    assert_allclose(resampled["psi_se"], linearised["psi_se"], rtol=0.2)


def test_for_a_total_the_survey_bootstrap_has_the_linearised_mean_and_variance():
    rng = np.random.default_rng(0)
    strata, values = Strata(rng.integers(8, size=40), np.array([0, 1, 2, 1, 0, 2, 2, 2, 1])), rng.normal(1, 1, 40)
    survey = design_of(40, None, None, strata)
    totals = survey.resample(40_000, rng) @ (survey.resample_weights * values)
    linearised = np.sum(survey.deviations(values[:, None]) ** 2)
    assert_allclose([totals.mean(), totals.var()], [values.sum(), linearised], rtol=0.02)
