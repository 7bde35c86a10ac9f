import numpy as np
import pytest
from sklearn import linear_model

from mixfw.numerics import lasso
from mixfw.numerics.lasso import ElasticNet, ErrorCurve

# Descent stops at steps of 1e-6 sd, which leaves correlated coefficients some tens of steps from their limit.
CLOSE = {"atol": 1e-4, "rtol": 0}


def sample(rows=80, columns=8):
    rng = np.random.default_rng(rows)
    x = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))) * rng.uniform(0.1, 30, columns) + 5
    return x, 3 * x[:, 0] / x[:, 0].std() - 2 * x[:, 3] / x[:, 3].std() + 3 * rng.normal(size=rows)


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def oracle(x, y, penalties, mixing=1.0):
    """Coefficients in standard units, (penalty, term)."""
    options = {"l1_ratio": mixing, "alphas": penalties / y.std(), "tol": 1e-12, "max_iter": 100_000}
    return linear_model.enet_path(standard(x), standard(y), **options)[1].T


@pytest.mark.parametrize("mixing", [1.0, 0.3])
def test_the_path_is_scikit_learns(mixing):
    x, y = sample()
    net = ElasticNet(mixing)
    path = net.path(x, y, net.grid(x, y))
    np.testing.assert_allclose(path.coef * path.scale / y.std(), oracle(x, y, path.penalties, mixing), **CLOSE)
    np.testing.assert_allclose(path.predict(x).mean(axis=0), y.mean())
    assert path.converged.all()
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert path.penalties[-1] / path.penalties[0] == pytest.approx(1e-4)


def test_a_wide_design_is_solved_a_few_terms_at_a_time(monkeypatch):
    monkeypatch.setattr(lasso, "TERMS_AT_A_TIME", 7)
    x, y = sample(30, 60)
    penalties = ElasticNet(0.5).grid(x, y)
    path = ElasticNet(0.5).path(x, y, penalties)
    assert penalties[-1] / penalties[0] == pytest.approx(1e-2)
    np.testing.assert_allclose(path.coef * path.scale / y.std(), oracle(x, y, penalties, 0.5), **CLOSE)


def test_penalty_factors_meet_the_conditions_for_a_minimum():
    x, y = sample()
    factors = np.array([0, 0, 1, 1, 2, 0.5, 1, 1])
    net = ElasticNet(factors=factors)
    path = net.path(x, y, net.grid(x, y))
    pull = (y[:, None] - path.predict(x)).T @ standard(x) / len(y)
    bound = path.penalties[:, None] * factors
    np.testing.assert_allclose(pull[path.coef != 0], (bound * np.sign(path.coef))[path.coef != 0], **CLOSE)
    assert (np.abs(pull) <= bound + CLOSE["atol"]).all()
    assert np.flatnonzero(path.coef[0]).tolist() == [0, 1]
    assert path.coef[1, 2:].any()


def test_whole_weights_repeat_rows():
    x, y = sample()
    counts = np.arange(len(y)) % 3
    rows, folds = np.repeat(np.arange(len(y)), counts), np.arange(len(y)) % 4
    weighted = ElasticNet().cross_validate(x, y, folds, 0.1 * counts)
    repeated = ElasticNet().cross_validate(x[rows], y[rows], folds[rows])
    np.testing.assert_allclose(weighted.path.coef, repeated.path.coef, **CLOSE)
    np.testing.assert_allclose(weighted.error.se, repeated.error.se, **CLOSE)


def test_cross_validation_scales_each_fold_afresh():
    x, y = sample()
    folds = np.arange(len(y)) % 3
    found = ElasticNet().cross_validate(x, y, folds)
    predicted = np.empty((len(y), lasso.GRID_SIZE))
    for held in (folds == fold for fold in range(3)):
        coef = oracle(x[~held], y[~held], found.path.penalties) * y[~held].std() / x[~held].std(axis=0)
        predicted[held] = y[~held].mean() + (x[held] - x[~held].mean(axis=0)) @ coef.T
    np.testing.assert_allclose(found.error.mean, ((y[:, None] - predicted) ** 2).mean(axis=0), rtol=1e-4)


def test_the_one_standard_error_rule():
    curve = ErrorCurve.of(np.array([[9, 4.5, 3, 2, 5], [9, 4.5, 4, 4, 5]]), np.array([10, 10]))
    assert (curve.minimum, curve.se[3], curve.one_se) == (3, 1, 2)


def test_constants_get_no_coefficient():
    x, y = sample()
    x[:, 1] = 0.1
    folds = np.arange(len(y)) % 3
    assert not ElasticNet().cross_validate(x, y, folds).path.coef[:, 1].any()
    assert not ElasticNet().cross_validate(x, np.full(len(y), 0.1), folds).path.coef.any()


def test_copies_and_near_copies_converge_in_few_sweeps():
    x, y = sample()
    x = np.column_stack([x, x[:, 3], x[:, 0] + 0.01 * np.random.default_rng(1).normal(size=len(y))])
    net = ElasticNet(most_sweeps=100)
    path = net.path(x, y, net.grid(x, y))
    pull = (y[:, None] - path.predict(x)).T @ standard(x) / len(y)
    assert path.converged.all()
    np.testing.assert_allclose(np.abs(pull).max(axis=1), path.penalties, **CLOSE)


def test_it_says_when_it_has_not_converged():
    x, y = sample()
    assert not ElasticNet(most_sweeps=1).cross_validate(x, y, np.arange(len(y)) % 3).converged.all()
