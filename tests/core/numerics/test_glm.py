import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson
from statsmodels.tools.numdiff import approx_fprime

from mixfw.numerics.designs import Clustered, Weighted
from mixfw.numerics.distributions import (
    Binomial,
    Gaussian,
    Hurdle,
    Multinomial,
    NegativeBinomial,
    Poisson,
    ZeroInflated,
)
from mixfw.numerics.glm import Glm
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.wald import all_zero_p

ROWS = 400
rng = np.random.default_rng(0)
X = sm.add_constant(rng.normal(size=(ROWS, 2)))
ETA = X @ [0.8, 0.5, -0.3]
OFFSET, WEIGHTS, CLUSTER = rng.normal(0, 0.2, ROWS), rng.uniform(500, 4000, ROWS), rng.integers(40, size=ROWS)
SPREAD = rng.poisson(np.exp(ETA) * rng.gamma(2, 1 / 2, ROWS)).astype(float)
KEPT = rng.random(ROWS) > special.expit(X[:, 1] - 1)
CASES = {
    "gaussian": (Gaussian(), ETA + rng.normal(size=ROWS)),
    "binomial": (Binomial(), (rng.random(ROWS) < special.expit(ETA)).astype(float)),
    "poisson": (Poisson(), rng.poisson(np.exp(ETA)).astype(float)),
    "negative_binomial": (NegativeBinomial(), SPREAD),
    "multinomial": (Multinomial(3), np.digitize(ETA + rng.logistic(size=ROWS), [0, 1.5]).astype(float)),
    "inflated_poisson": (ZeroInflated(Poisson()), SPREAD * KEPT),
    "inflated_negative_binomial": (ZeroInflated(NegativeBinomial()), SPREAD * KEPT),
    "hurdle_poisson": (Hurdle(Poisson()), SPREAD * KEPT),
    "hurdle_negative_binomial": (Hurdle(NegativeBinomial()), SPREAD * KEPT),
}


def assert_same_fit(ours, theirs, order=slice(None), log_alpha=None):
    """statsmodels estimates alpha = 1 / theta, and differentiates some likelihoods numerically."""
    coef, se = np.ravel(theirs.params, "F")[order], np.ravel(theirs.bse, "F")[order]
    if log_alpha is not None:
        coef[log_alpha], se[log_alpha] = -np.log(coef[log_alpha]), se[log_alpha] / coef[log_alpha]
    assert_allclose(ours.coef[: len(coef)], coef, atol=1e-5)
    assert_allclose(np.sqrt(np.diag(ours.covariance))[: len(coef)], se, rtol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_agree_with_numerical_ones(name):
    model = Glm(*CASES[name], X, zero_design=X[:, :2], offset=OFFSET)
    weights, position = WEIGHTS[None] / 2000, model.start() + 0.1

    def at(position):
        return model.surface(position[None], weights)

    gradient = approx_fprime(position, lambda b: at(b).value[0], centered=True)
    assert_allclose(at(position).gradient[0], gradient, rtol=1e-6)
    curvature = approx_fprime(position, lambda b: at(b).gradient[0], centered=True)
    assert_allclose(at(position).information[0], -curvature, atol=1e-5)
    assert_allclose(model.row_scores(position, weights[0]).sum(axis=0), gradient, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:cov_type not fully")
@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson"])
def test_canonical_families_agree_with_statsmodels(name):
    family, y = CASES[name]
    law = getattr(sm.families, name.title())()
    model = Glm(family, y, X, offset=OFFSET)
    plain = sm.GLM(y, X, law, offset=OFFSET).fit(tol=1e-12)
    assert_same_fit(model.fit(), plain)
    assert model.fit().aic == pytest.approx(plain.aic + 2 * (name == "gaussian"))
    weighted, theirs = model.fit(WEIGHTS), sm.GLM(y, X, law, offset=OFFSET, var_weights=WEIGHTS)
    assert_allclose(weighted.coef, theirs.fit().params)
    robust = theirs.fit(cov_type="HC0", tol=1e-12).cov_params()
    assert_allclose(Weighted(weighted.weights).sandwich(weighted.influence), robust, rtol=1e-6)
    assert_allclose(
        Weighted(weighted.weights, hc1=True).sandwich(weighted.influence), robust * ROWS / (ROWS - 3), rtol=1e-6
    )
    clustered = theirs.fit(cov_type="cluster", cov_kwds={"groups": CLUSTER}, tol=1e-12).cov_params()
    assert_allclose(Clustered(weighted.weights, CLUSTER, hc1=True).sandwich(weighted.influence), clustered, rtol=1e-6)


def test_negative_binomial_and_multinomial_agree_with_statsmodels():
    ours = Glm(NegativeBinomial(), SPREAD, X, offset=OFFSET).fit()
    theirs = sm.NegativeBinomial(SPREAD, X, offset=OFFSET).fit(disp=0, gtol=1e-9, maxiter=200)
    assert_same_fit(ours, theirs, [0, 1, 2, 3], log_alpha=3)
    assert ours.aic == pytest.approx(theirs.aic)
    family, y = CASES["multinomial"]
    assert_same_fit(Glm(family, y, X).fit(), sm.MNLogit(y, X).fit(disp=0))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spread", [False, True])
def test_two_part_families_agree_with_statsmodels(spread):
    y, count = SPREAD * KEPT, NegativeBinomial() if spread else Poisson()
    settings, alpha = {"disp": 0, "gtol": 1e-9, "maxiter": 500}, 3 if spread else None
    inflated = Glm(ZeroInflated(count), y, X, zero_design=X[:, :2], offset=OFFSET).fit()
    law = sm.ZeroInflatedNegativeBinomialP if spread else sm.ZeroInflatedPoisson
    theirs = law(y, X, exog_infl=X[:, :2], offset=OFFSET).fit(**settings)
    assert inflated.log_likelihood == pytest.approx(theirs.llf)
    order = np.roll(np.arange(5 + spread), -2)
    assert_allclose(np.delete(inflated.coef, [3] * spread), np.delete(theirs.params[order], [3] * spread), atol=1e-5)
    hurdle = Glm(Hurdle(count), y, X, zero_design=X[:, :2]).fit()
    truncated = (TruncatedLFNegativeBinomialP if spread else TruncatedLFPoisson)(y, X).fit(**settings)
    zero = sm.Logit(y == 0, X[:, :2]).fit(disp=0)
    assert_same_fit(hurdle, truncated, list(range(3 + spread)), alpha)
    assert_allclose(hurdle.coef[-2:], zero.params)
    assert hurdle.log_likelihood == pytest.approx(truncated.llf + zero.llf)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("gaussian", "multinomial", "binomial")])
def test_a_count_familys_mean_is_that_of_its_law(name):
    family, counts = CASES[name][0], np.arange(300.0)
    eta = [np.array([value]) for value in (1.0, 0.5, -0.7)[: len(family.roles)]]
    chance = np.exp(family.terms(counts, eta).value)
    assert_allclose([chance.sum(), chance @ counts], [1, family.mean(eta)[0]])


@pytest.mark.parametrize("theta", [0.01, 299.5, 1e4])
def test_negative_binomial_likelihood_holds_for_any_theta(theta):
    terms = NegativeBinomial().terms(SPREAD, [ETA, np.log([theta])])
    assert_allclose(terms.value, stats.nbinom.logpmf(SPREAD, theta, theta / (theta + np.exp(ETA))), atol=1e-9)


def test_counts_without_excess_variance_leave_theta_at_its_cap():
    y = np.random.default_rng(1).binomial(6, special.expit(ETA)).astype(float)
    model = Glm(NegativeBinomial(), y, X)
    capped, poisson = model.fit(), Glm(Poisson(), y, X).fit()
    assert model.dispersion(capped.coef) == pytest.approx(1e6)
    assert_allclose(capped.covariance, np.pad(poisson.covariance, (0, 1)), atol=1e-7)
    assert_allclose(model.fit(start=capped.coef).coef, capped.coef)


@pytest.mark.parametrize("name", CASES)
def test_units_change_nothing_and_a_batch_of_counts_equals_repeated_rows(name):
    family, y = CASES[name]
    model = Glm(family, y, X)
    whole = model.fit()
    assert Glm(family, y, X * [1, 1e9, 1e-9] + [0, 1e12, 0]).fit().aic == pytest.approx(whole.aic)
    draws = np.random.default_rng(2).integers(ROWS, size=(9, ROWS))
    batch = model.refit(whole.coef, np.array([np.bincount(rows, minlength=ROWS) for rows in draws], dtype=float))
    assert_allclose(batch, [Glm(family, y[rows], X[rows]).fit().coef for rows in draws], atol=1e-7)


@pytest.mark.parametrize("name", ["binomial", "poisson", "negative_binomial"])
@pytest.mark.parametrize("rare", [1, 30])
def test_a_level_without_events_is_named(name, rare):
    family, y = CASES[name]
    level = np.isin(np.arange(ROWS), np.flatnonzero(y == 0)[:rare])
    terms = ["Intercept", "a", "b", "site[B]", "theta"][: 3 + len(family.roles)]
    with pytest.raises(NoMaximum, match=r"estimates for site\[B\] diverge"):
        Glm(family, y, np.column_stack([X, level]), terms=terms).fit()


def test_complete_separation_and_aliased_columns_are_named():
    with pytest.raises(NoMaximum, match="estimates for a diverge"):
        Glm(Binomial(), (X[:, 1] > 0).astype(float), X, terms=["Intercept", "a", "b"]).fit()
    with pytest.raises(NoMaximum, match="twice is constant or follows exactly"):
        Glm(*CASES["gaussian"], np.column_stack([X, 2 * X[:, 1]]), terms=["Intercept", "a", "b", "twice"]).fit()


@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_a_refit_that_loses_a_level_fails_alone(name):
    level = np.arange(ROWS) < 20
    model = Glm(*CASES[name], np.column_stack([X, level]))
    whole = model.fit().coef
    lost, kept = model.refit(whole, np.array([1.0 - level, np.ones(ROWS)]))
    assert np.isnan(lost).all()
    assert_allclose(kept, whole)


def test_the_joint_test_agrees_with_statsmodels():
    fit = sm.OLS(np.random.default_rng(3).normal(size=ROWS), X).fit()
    slopes = fit.params[1:], fit.cov_params()[1:, 1:]
    assert all_zero_p(*slopes, fit.df_resid) == pytest.approx(fit.f_pvalue)
    assert all_zero_p(*slopes) == pytest.approx(stats.chi2.sf(2 * fit.fvalue, 2))
    assert np.isnan(all_zero_p(np.ones(2), np.ones((2, 2))))


def test_each_category_may_have_a_design_of_its_own():
    family, y = CASES["multinomial"]
    shared, own = Glm(family, y, X).fit(), Glm(family, y, [X, X[:, ::-1] * 2]).fit()
    assert_allclose(own.coef, [*shared.coef[:3], *shared.coef[:2:-1] / 2])
    assert_allclose(own.covariance[:3, :3], shared.covariance[:3, :3])


def test_a_logistic_fit_fails_exactly_when_a_linear_program_finds_separation():
    rng, verdicts = np.random.default_rng(4), []
    for _ in range(40):
        design = sm.add_constant(np.column_stack([rng.integers(4, size=(25, 4)), np.arange(25) < 4]))
        y = 1.0 * (rng.random(25) < special.expit(design[:, 1] - 1.5))
        signed = design * (2 * y - 1)[:, None]
        separated = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(25), bounds=(-1, 1)).fun < -1e-7
        failed = np.isnan(Glm(Binomial(), y, design).refit(np.zeros(6), np.ones((1, 25)))).any()
        verdicts.append((separated, failed))
    assert set(verdicts) == {(True, True), (False, False)}
