"""Firth's penalty, matched sets and delayed entry, against statsmodels and likelihoods written out in full."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.duration.hazard_regression import PHReg

from mixfw.numerics.designs import Design, MatchedSets
from mixfw.numerics.distributions import Binomial, Gaussian, Multinomial, Poisson
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import CoxRegression, GlmRegression, MatchedRegression
from mixfw.numerics.slopes import OneAtATime

ROWS = 60
rng = np.random.default_rng(0)
X, OFFSET, NO_OFFSET = rng.normal(size=(ROWS, 2)), rng.normal(0, 0.3, ROWS), np.zeros(ROWS)
SETS = rng.permutation(np.repeat(np.arange(15), [2, 3, 4, 5, 6] * 3))
CASE, COUNT = 1.0 * (rng.random(ROWS) < special.expit(X[:, 0])), 1.0 * rng.poisson(np.exp(1 + X[:, 0] / 2))
TIME, GRADE = rng.exponential(np.exp(-X[:, 0])), CASE * rng.integers(1, 3, ROWS)
ENTRY = TIME * rng.random(ROWS)
ROWWISE, BY_SET = Design(np.ones(ROWS)), MatchedSets(np.ones(ROWS), SETS)
SEPARATING = np.column_stack([X[:, 0], (CASE == 0) & (X[:, 1] > 0)])
WITH_ONES, NAMES = sm.add_constant(SEPARATING), ["one", "a", "b"]


def choices(alternatives, chosen):
    """The log likelihood and the information, where one row of each matrix in `alternatives` was `chosen`."""

    def at(coef):
        value, information = np.sum(np.array(chosen) @ coef), 0
        for rows in alternatives:
            value -= special.logsumexp(rows @ coef)
            information += np.cov(rows.T, aweights=special.softmax(rows @ coef), ddof=0)
        return value, information

    return at


def categorical(outcome, levels):
    alternatives = [np.kron(np.eye(levels)[:, 1:], row) for row in WITH_ONES]
    return choices(alternatives, [rows[int(level)] for rows, level in zip(alternatives, outcome, strict=True)])


def conditional():
    members = [np.flatnonzero(own == SETS) for own in range(15)]
    subsets = [combinations(rows, int(CASE[rows].sum())) for rows in members]
    sums = [np.array([SEPARATING[list(subset)].sum(axis=0) for subset in own]) for own in subsets]
    return choices(sums, SEPARATING[CASE == 1])


def poisson(coef):
    mean = np.exp(WITH_ONES @ coef)
    return stats.poisson.logpmf(CASE * COUNT, mean).sum(), WITH_ONES.T @ (mean[:, None] * WITH_ONES)


def penalized_maximum(likelihood, start):
    def loss(coef):
        value, information = likelihood(coef)
        return -value - np.linalg.slogdet(information)[1] / 2

    return optimize.minimize(loss, start, method="BFGS", options={"gtol": 1e-5})


SEPARATED = {
    "logistic": (GlmRegression(CASE, WITH_ONES, NAMES, NO_OFFSET, ROWWISE, Binomial()), categorical(CASE, 2)),
    "poisson": (GlmRegression(CASE * COUNT, WITH_ONES, NAMES, NO_OFFSET, ROWWISE, Poisson()), poisson),
    "multinomial": (GlmRegression(GRADE, WITH_ONES, NAMES, NO_OFFSET, ROWWISE, Multinomial(3)), categorical(GRADE, 3)),
    "cox": (
        CoxRegression(TIME, SEPARATING, NAMES[1:], NO_OFFSET, ROWWISE, CASE, ENTRY),
        choices([SEPARATING[(time > ENTRY) & (time <= TIME)] for time in TIME[CASE == 1]], SEPARATING[CASE == 1]),
    ),
    "conditional": (
        MatchedRegression(CASE, SEPARATING, NAMES[1:], NO_OFFSET, BY_SET, Binomial(), sets=SETS),
        conditional(),
    ),
}


@pytest.mark.parametrize("name", SEPARATED)
def test_firths_estimates_are_those_of_a_direct_search(name):
    regression, likelihood = SEPARATED[name]
    with pytest.raises(NoMaximum, match="b diverge"):
        regression.fit()
    fit = replace(regression, firth=True).fit()
    assert fit.penalized
    assert_allclose(fit.coef, penalized_maximum(likelihood, fit.coef.round()).x, atol=1e-4)
    assert_allclose(fit.covariance, np.linalg.inv(likelihood(fit.coef)[1]), rtol=1e-6)


@pytest.mark.parametrize(("outcome", "distribution"), [(CASE, Binomial()), (COUNT, Poisson())])
def test_the_penalty_comes_only_with_under_ten_events_for_each_slope(outcome, distribution):
    whole = GlmRegression(outcome, sm.add_constant(X), NAMES, NO_OFFSET, ROWWISE, distribution, firth=True)
    assert not whole.fit().penalized
    assert whole.take(np.flatnonzero(outcome.cumsum() < 20)).fit().penalized


def test_a_rare_marker_is_tested_by_its_penalized_likelihood_ratio():
    likelihood = categorical(CASE, 2)
    free = penalized_maximum(likelihood, np.zeros(3))
    null = penalized_maximum(lambda coef: likelihood(np.append(coef, 0)), np.zeros(2))
    covariates = GlmRegression(CASE, WITH_ONES[:, :2], NAMES[:2], NO_OFFSET, ROWWISE, Binomial(), firth=True)
    slopes = OneAtATime(covariates)(WITH_ONES[:, 2:].T)
    assert slopes.value.item() == pytest.approx(free.x[2], abs=1e-4)
    # The null fit is one Newton step from the covariates' own.
    assert stats.chi2.isf(slopes.ratio_p.item(), 1) == pytest.approx(2 * (null.fun - free.fun), rel=1e-3)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_conditional_logistic_regression_with_several_cases_agrees_with_statsmodels():
    assert np.bincount(SETS, CASE).max() >= 3
    ours = MatchedRegression(CASE, X, NAMES[1:], OFFSET, BY_SET, Binomial(), sets=SETS).fit()
    theirs = ConditionalLogit(CASE, X, groups=SETS, offset=OFFSET).fit(method="newton", disp=0)
    assert_allclose(ours.coef, theirs.params, rtol=1e-6)
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-4)  # their Hessian is numerical


@pytest.mark.parametrize("distribution", [Gaussian(), Poisson()], ids=["gaussian", "poisson"])
def test_set_intercepts_agree_with_a_column_for_each_set(distribution):
    ours = MatchedRegression(COUNT, X, NAMES[1:], OFFSET, BY_SET, distribution, sets=SETS).fit()
    family = getattr(sm.families, type(distribution).__name__)()
    theirs = sm.GLM(COUNT, np.column_stack([X, np.eye(15)[SETS]]), family, offset=OFFSET).fit(tol=1e-12)
    assert_allclose(ours.coef, theirs.params[:2], rtol=1e-6)
    assert_allclose(ours.covariance, theirs.cov_params()[:2, :2], rtol=1e-6)


@pytest.mark.parametrize(("late", "stratified"), [(True, False), (False, True), (True, True)])
def test_cox_with_entry_strata_and_ties_agrees_with_statsmodels(late, stratified):
    """statsmodels counts a row as at risk at its entry, so it is given entries half a step later."""
    time, entry = np.ceil(4 * TIME), np.floor(4 * ENTRY) if late else None
    sets = SETS % 3 if stratified else None
    ours = CoxRegression(time, X, NAMES[1:], OFFSET, ROWWISE, CASE, entry, sets=sets).fit()
    theirs = PHReg(time, X, CASE, entry + 0.5 if late else None, sets, OFFSET, ties="efron").fit()
    assert_allclose(ours.coef, theirs.params, rtol=1e-6)
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-6)


def test_a_set_that_is_drawn_twice_is_two_sets():
    regression = MatchedRegression(CASE, X, NAMES[1:], OFFSET, BY_SET, Binomial(), sets=SETS)
    once, twice = regression.fit(), regression.resampled(np.full(ROWS, 2)).fit()
    assert_allclose(twice.coef, once.coef)
    assert_allclose(2 * twice.covariance, once.covariance)
