"""The jackknife sandwich against refits, statsmodels and dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

from mixfw.numerics.designs import Clustered, Weighted
from mixfw.numerics.distributions import Binomial, Gaussian, Hurdle, NegativeBinomial, Poisson, ZeroInflated
from mixfw.numerics.regression import CoxRegression, GlmRegression, MatchedRegression
from mixfw.numerics.slopes import OneAtATime

ROWS = 60
rng = np.random.default_rng(0)
X = sm.add_constant(rng.lognormal(size=(ROWS, 2)))
Y = X @ [1, 0.5, 0] + X[:, 1] * rng.normal(size=ROWS)
EQUAL, UNEVEN = np.ones(ROWS), rng.lognormal(size=ROWS)
UNEVEN /= UNEVEN.mean()
CLUSTER = rng.permutation(np.repeat(np.arange(9), [1, 2, 2, 3, 5, 7, 10, 12, 18]))
DESIGNS = {
    "rows": Weighted(EQUAL, jackknife=True),
    "weighted rows": Weighted(UNEVEN, jackknife=True),
    "clusters": Clustered(EQUAL, CLUSTER, jackknife=True),
    "weighted clusters": Clustered(UNEVEN, CLUSTER, jackknife=True),
}


def glm(outcome, columns, sampling, distribution=None):
    terms = [f"x{place}" for place in range(columns.shape[1])]
    return GlmRegression(outcome, columns, terms, np.zeros(len(outcome)), sampling, distribution or Gaussian())


def by_refits(regression):
    fit, units = regression.fit(), regression.sampling.units
    refits = [regression.take(np.flatnonzero(units != unit)).fit(fit.coef).coef for unit in np.unique(units)]
    return (refits - fit.coef).T @ (refits - fit.coef)


def test_independent_rows_get_hc3():
    ours = glm(Y, X, DESIGNS["rows"]).fit().covariance
    assert_allclose(ours, sm.OLS(Y, X).fit(cov_type="HC3").cov_params())


@pytest.mark.parametrize("design", DESIGNS)
def test_least_squares_get_the_spread_of_the_fits_without_each_unit(design):
    regression = glm(Y, X, DESIGNS[design])
    assert_allclose(regression.fit().covariance, by_refits(regression))


@pytest.mark.parametrize("long_unit", [1, 1000])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_degrees_of_freedom_are_those_of_the_dense_formula(design, long_unit, monkeypatch):
    """The variance is |G'e|² for errors e of one variance, so it has tr(G'G)² / tr((G'G)²) degrees of freedom."""
    monkeypatch.setattr("mixfw.numerics.jackknife.LONG_UNIT", long_unit)
    sampling, contrast = DESIGNS[design], np.array([0, 1, 1.0])

    def estimator(weights):
        return contrast @ np.linalg.solve(X.T @ (weights[:, None] * X), X.T * weights)

    without = [estimator(sampling.weights * (sampling.units != unit)) for unit in range(sampling.n_units)]
    moves = without - estimator(sampling.weights)
    expected = np.trace(moves @ moves.T) ** 2 / np.sum((moves @ moves.T) ** 2)
    coefficients = glm(Y, X, sampling).fit().coefficients
    assert coefficients.combine(contrast).df == pytest.approx(expected)
    assert coefficients.combine(np.array([[1, 0, 0], contrast])).df[1] == pytest.approx(expected)


def nonlinear(name):
    rng = np.random.default_rng(1)
    cluster, sets = np.repeat(np.arange(12), np.tile([24, 48, 108], 4)), np.arange(720) // 4
    x = rng.normal(size=(720, 2)) + 0.7 * rng.normal(size=(12, 2))[cluster]
    eta = 0.3 * x[:, 0] + 0.3 * rng.normal(size=12)[cluster]
    sampling, offset = Clustered(np.ones(720), cluster, jackknife=True), np.zeros(720)
    case, count = 1.0 * (rng.random(720) < special.expit(eta)), 1.0 * rng.poisson(rng.gamma(3, np.exp(eta)))
    if name == "cox":
        return CoxRegression(rng.exponential(np.exp(-eta)), x, ["a", "b"], offset, sampling, case)
    if name == "conditional":
        return MatchedRegression(case, x, ["a", "b"], offset, sampling, Binomial(), sets=sets)
    with_zeros = count * (rng.random(720) < 0.7)
    outcome, distribution = {
        "logistic": (case, Binomial()),
        "poisson": (count, Poisson()),
        "negative binomial": (count, NegativeBinomial()),
        "inflated": (with_zeros, ZeroInflated(NegativeBinomial())),
        "hurdle": (with_zeros, Hurdle(Poisson())),
    }[name]
    return glm(outcome, sm.add_constant(x), sampling, distribution)


@pytest.mark.parametrize(
    "name", ["logistic", "poisson", "negative binomial", "inflated", "hurdle", "cox", "conditional"]
)
def test_other_likelihoods_come_near_their_refits(name):
    """The formula is one Newton step toward each refit, with rough leverages for Cox and for inflated zeros.

    In those two the plain sandwich falls 15% to 38% short.
    """
    regression = nonlinear(name)
    ratio = (np.diag(regression.fit().covariance) / np.diag(by_refits(regression))) ** 0.5
    assert_allclose(ratio, 1, atol=0.08 if name in ("cox", "inflated") else 0.06)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "distribution", [Gaussian(), Poisson(), NegativeBinomial()], ids=lambda own: type(own).__name__
)
def test_a_batch_of_columns_gets_what_each_would_alone(design, distribution):
    covariates = glm(np.round(np.abs(Y)), X[:, :2], DESIGNS[design], distribution)
    columns = np.array([X[:, 2], np.arange(ROWS) == np.argmax(Y), CLUSTER == 8])
    slopes = OneAtATime(covariates)(columns)
    for place, column in enumerate(columns):
        fit = covariates.adding(column, ["feature"]).fit()
        alone = fit.coefficients.combine(np.eye(len(fit.coef))[2])
        assert_allclose([slopes.value[place, 0], slopes.covariance[place, 0, 0] ** 0.5], [alone.value, alone.se], 1e-4)
        assert slopes.df[place, 0] == pytest.approx(alone.df, rel=1e-4)


@pytest.mark.parametrize("design", ["rows", "clusters"])
def test_rows_with_a_level_to_themselves_say_nothing_of_the_other_slopes(design):
    lone = np.flatnonzero(CLUSTER >= 7)[:3]
    whole = glm(Y, np.column_stack([X, np.eye(ROWS)[:, lone]]), DESIGNS[design]).fit().coefficients[np.arange(3)]
    rest = glm(Y, X, DESIGNS[design]).take(np.delete(np.arange(ROWS), lone)).fit().coefficients
    assert_allclose(whole.covariance, rest.covariance)
    assert_allclose(whole.df_of(np.eye(3)), rest.df_of(np.eye(3)))


@pytest.mark.parametrize("size", [1, 10])
def test_a_column_that_one_unit_carries_holds_its_level(size):
    """Its unit has no residual, so a sandwich alone would find it significant nearly every time."""
    rng, unit, p = np.random.default_rng(2), np.arange(30 * size) // size, []
    sampling = Clustered(np.ones(len(unit)), unit, jackknife=True)
    for _ in range(20):
        outcome = rng.normal(size=len(unit)) + rng.normal(size=30)[unit]
        slopes = OneAtATime(glm(outcome, np.ones((len(unit), 1)), sampling))(1.0 * (unit == np.arange(30)[:, None]))
        p.append(2 * special.stdtr(slopes.df, -np.abs(slopes.value) / slopes.covariance[..., 0] ** 0.5))
    assert 0.02 < np.mean(np.array(p) < 0.05) < 0.07


def test_under_the_penalty_a_sandwich_is_no_smaller_than_the_models_variance():
    separated = replace(glm(1.0 * (X[:, 1] > 1), X, DESIGNS["weighted rows"], Binomial()), firth=True).fit()
    assert separated.penalized
    assert np.linalg.eigvalsh(separated.covariance - separated.maximum.covariance)[0] > -1e-10
