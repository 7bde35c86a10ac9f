import arviz
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import signal

from mixfw.numerics import mcmc
from mixfw.numerics.linear import collinear_columns, independent_columns, least_squares
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores


def test_least_squares_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    design, outcome = sm.add_constant(rng.normal(size=(30, 3)) * [1, 1e6, 1e-3]), rng.normal(size=30)
    ours, theirs = least_squares(design, outcome).combine(np.eye(4)), sm.OLS(outcome, design).fit(method="qr")
    np.testing.assert_allclose([ours.value, ours.se, ours.p], [theirs.params, theirs.bse, theirs.pvalues])
    np.testing.assert_allclose(np.column_stack([ours.lower, ours.upper]), theirs.conf_int())


def test_collinear_columns_are_all_named_whatever_their_units():
    a, b, c = np.random.default_rng(0).normal(size=(3, 50))
    columns = np.column_stack([a * 1e9, b, c * 1e-9, 2020 - a - c])
    assert collinear_columns(columns).tolist() == [0, 2, 3]
    assert collinear_columns(columns[:, :3]).tolist() == []
    assert independent_columns(sm.add_constant(columns)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("rows", "groups"), [(21, 4), (50, 3), (101, 10)])
def test_cuts_are_numpys_quantiles_and_a_value_on_a_cut_scores_below_it(rows, groups):
    values = np.random.default_rng(0).normal(size=(rows, 2))
    cuts = quantile_cuts(values, groups)
    np.testing.assert_allclose(cuts, np.quantile(values, np.arange(1, groups) / groups, axis=0).T)
    assert quantile_scores(cuts.T, cuts)[:, 0].tolist() == list(range(groups - 1))


@pytest.mark.parametrize(("memory", "drift"), [(0, 0), (0.8, 0), (-0.4, 0), (0.5, 0.2)])
def test_diagnostics_agree_with_arviz(memory, drift):
    noise = np.random.default_rng(1).standard_t(4, size=(4, 601))
    draws = signal.lfilter([1], [1, -memory], noise) + drift * np.arange(4)[:, None]
    assert mcmc.rhat(draws) == pytest.approx(arviz.rhat(draws), abs=1e-4)
    # ArviZ stops its sum of autocorrelations one pair of lags sooner where it never turns negative.
    assert mcmc.ess_bulk(draws) == pytest.approx(arviz.ess(draws, method="bulk"), rel=0.01)
    assert mcmc.ess_tail(draws) == pytest.approx(arviz.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.01)
    assert mcmc.mcse_mean(draws) == pytest.approx(np.asarray(arviz.mcse(draws)).item(), rel=0.01)


def test_a_column_in_the_span_of_a_chain_of_near_copies_is_aliased():
    rng, chain = np.random.default_rng(0), 0.02 * np.eye(5) + np.eye(5, k=1)
    for _ in range(50):
        basis = np.linalg.qr(rng.normal(size=(300, 5))).Q
        assert len(independent_columns(np.column_stack([basis @ chain, basis[:, 4]]))) == 5
