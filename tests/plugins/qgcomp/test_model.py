import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.tools.numdiff import approx_fprime

from mixfw.numerics.cox import Cox, RiskSets
from mixfw.numerics.designs import Clustered
from mixfw.numerics.glm import Glm
from mixfw_qgcomp.model import marginal
from mixfw_qgcomp.model.marginal import polynomial_design
from mixfw_qgcomp.model.outcome import LogBinomial, Tobit

rng = np.random.default_rng(0)
X, OFFSET, WEIGHTS = rng.normal(size=(150, 2)), rng.normal(0, 0.3, 150), rng.uniform(0.5, 2, 150)
DESIGN = np.column_stack([np.ones(150), X])
TIME, EVENT = rng.exponential(np.exp(-X[:, 0])), 1.0 * (rng.random(150) < 0.7)
TIED = np.ceil(TIME * 3)
SURVIVAL = {"time": "days", "event": "died"}


@pytest.mark.parametrize(
    "model",
    [
        Cox(RiskSets(TIED, EVENT), X, OFFSET, ["a", "b"]),
        Glm(Tobit(-1, 0.5), X[:, 0] + rng.normal(size=150), DESIGN, offset=OFFSET),
        Glm(LogBinomial(), rng.uniform(0, 0.4, 150), DESIGN),
        marginal.ExpectedCox(np.cumprod(rng.uniform(0.8, 1, (150, 6)), axis=1), polynomial_design(X, 2)),
    ],
    ids=["cox", "tobit", "log binomial", "expected cox"],
)
def test_derivatives_agree_with_numerical_ones(model):
    def at(position):
        return model.surface(position[None], WEIGHTS[None])

    position = model.start() + 0.1
    gradient = approx_fprime(position, lambda b: at(b).value[0], centered=True)
    assert_allclose(at(position).gradient[0], gradient, rtol=1e-6)
    curvature = approx_fprime(position, lambda b: at(b).gradient[0], centered=True)
    assert_allclose(at(position).information[0], -curvature, atol=1e-5)
    assert_allclose(model.row_scores(position, WEIGHTS).sum(axis=0), gradient, rtol=1e-6)


def test_cox_with_ties_and_an_offset_agrees_with_statsmodels():
    ours = Cox(RiskSets(TIED, EVENT), X, OFFSET, ["a", "b"]).fit()
    theirs = PHReg(TIED, X, EVENT, offset=OFFSET, ties="efron").fit()
    assert_allclose(ours.coef, theirs.params, atol=1e-7)
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-6)
    assert ours.log_likelihood == pytest.approx(theirs.llf)


def test_cox_influence_is_the_derivative_in_the_weights():
    model, cluster = Cox(RiskSets(TIME, EVENT), X, OFFSET, ["a", "b"]), np.arange(150) % 5
    slopes = approx_fprime(np.zeros(5), lambda d: model.fit(WEIGHTS * (1 + d[cluster])).coef, 1e-4, centered=True)
    assert_allclose(Clustered(WEIGHTS, cluster).sandwich(model.fit(WEIGHTS).influence), slopes @ slopes.T, rtol=1e-5)


def test_interpolated_survival_curves_equal_the_exact_ones(fit, scored):
    result = fit(outcome=SURVIVAL, covariates=["age"], offset="log_years")
    assert result.sizes["time"] > 250
    coef = result["coef"].sel(term=["age", "x1", "x2", "x3"]).values
    fixed = coef[0] * scored["age"].values + scored["log_years"].values
    risk = np.exp(fixed + scored[["x1", "x2", "x3"]].values @ coef[1:])
    hazard = np.cumsum([1 / risk[scored["days"] >= time].sum() for time in result["time"].values])
    exact = [np.exp(-np.outer(hazard, np.exp(fixed + level * coef[1:].sum()))).mean(axis=1) for level in range(4)]
    assert_allclose(result["survival"], exact, atol=1e-11)


def test_without_covariates_the_marginal_hazard_ratio_is_the_conditional_one(fit):
    options = {"outcome": {"time": "months", "event": "died"}, "covariates": [], "bootstrap": 10}
    options["defaults"] = "published"  # otherwise only the marginal fit's replicates are corrected for leverage
    marginal, conditional = fit(marginal=True, **options), fit(**options)
    for name in ("psi", "psi_se", "joint", "joint_se", "contrast"):
        assert_allclose(marginal[name], conditional[name], atol=1e-8)


def test_so_it_is_within_the_strata_of_a_modifier(fit):
    options = {"outcome": SURVIVAL, "covariates": [], "bootstrap": 3, "modifier": "age"}
    assert_allclose(fit(marginal=True, **options)["stratum_psi"], fit(**options)["stratum_psi"], atol=1e-8)


def test_pooling_event_times_barely_moves_the_strata(fit, monkeypatch):
    options = {"outcome": SURVIVAL, "marginal": True, "bootstrap": 2, "modifier": "x4", "offset": "log_years"}
    exact = fit(**options)["stratum_psi"]
    monkeypatch.setattr(marginal, "MOST_CURVE_POINTS", 1000)
    pooled = fit(**options)["stratum_psi"]
    assert 0 < np.abs(pooled - exact).max() < 1e-3


def test_cox_agrees_with_lifelines(fit):
    """CoxPHFitter of lifelines 0.30.3 on the same scores. It needs an older pandas, so its numbers are recorded."""
    result = fit(outcome={"time": "months", "event": "died"}, features="x1:x5")
    assert_allclose(result["effect"], [0.30988354, 0.14593229, -0.14887465, 0.03110832, 0.02005150], atol=1e-8)
    assert_allclose(result["effect_se"], [0.05564295, 0.05500117, 0.05563306, 0.05318873, 0.05448101], atol=1e-8)
