import numpy as np
import pytest
from scipy import stats

import dense_bkmr
from mixfw_bkmr.contrasts import Mixture, contrast_moments
from mixfw_bkmr.kernel import kernel
from mixfw_bkmr.likelihood import EXACT_TOLERANCE, Data, Dense, LowRank, exact
from mixfw_bkmr.tuning import Surrogate

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(400, 4))
DESIGN = np.column_stack([np.ones(400), RNG.normal(50, 10, 400)])
OUTCOME = 20 + np.sin(FEATURES[:, 0]) + 0.1 * DESIGN[:, 1] + RNG.normal(size=400)


def test_the_compiled_kernel_is_exp():
    r = np.array([0.3, 0, 2, 5])
    expected = dense_bkmr.kernel(FEATURES, FEATURES, r)
    np.testing.assert_allclose(kernel(FEATURES.T.copy(), FEATURES.T.copy(), r, False), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("terms", [2, 0])
@pytest.mark.parametrize(
    ("r", "lambda_h", "route"),
    [
        ([0, 0, 0, 0], 10, LowRank),
        ([0.2, 0, 0, 0], 300, LowRank),
        ([0.05, 0.02, 0, 0.01], 2, LowRank),
        ([1, 0.5, 2, 1], 5, Dense),
    ],
)
def test_both_routes_agree_with_the_formulas(r, lambda_h, route, terms, single):
    r, design = np.array(r, dtype=float), DESIGN[:, :terms]
    data = Data.of(FEATURES, design, OUTCOME, 0.001, 0.001)
    fit = exact(data.resolving(EXACT_TOLERANCE, lambda_h) if single else data, r, lambda_h)
    oracle = dense_bkmr.DenseModel(FEATURES, design, OUTCOME, r, lambda_h)
    assert isinstance(fit, route)
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood, abs=EXACT_TOLERANCE)

    # What the low rank leaves out is allowed a fiftieth of a standard deviation.
    coef, root = fit.coef()
    assert np.all(np.abs(coef - oracle.coef) <= 0.02 * np.sqrt(np.diag(oracle.coef_covariance)))
    np.testing.assert_allclose(np.diag(root @ root.T), np.diag(oracle.coef_covariance), rtol=0.02)
    ends, start = np.array([[1, 0.5, 0, -1], [-2.5, 2, 2, 0]]), np.zeros(4)
    mean, variance = contrast_moments(fit, r, lambda_h, ends.T, start[:, None])
    expected_mean, expected_variance = np.transpose([oracle.contrast(end, start) for end in ends])
    assert np.all(np.abs(mean - expected_mean) <= 0.02 * np.sqrt(expected_variance))
    np.testing.assert_allclose(variance, expected_variance, rtol=0.02)


@pytest.mark.parametrize("lambda_h", [1, 300, 1e5])
def test_the_surrogate_is_close_even_where_lambda_is_large(lambda_h):
    r = np.array([0.05, 0.01, 0, 0])
    rough, _ = Surrogate(rank=80)(Data.of(FEATURES, DESIGN, OUTCOME, 0.001, 0.001), r, lambda_h)
    assert rough == pytest.approx(dense_bkmr.DenseModel(FEATURES, DESIGN, OUTCOME, r, lambda_h).log_likelihood, abs=1)


def test_a_mixtures_limits_are_its_quantiles_point_masses_included():
    summary = Mixture(means=np.array([[0.0], [10]]), sds=np.array([[0.0], [1]])).summary()
    assert summary.lower == 0
    assert summary.upper == pytest.approx(stats.norm.ppf(0.95, 10), abs=1e-3)
    assert (summary.value, summary.sd) == (5, pytest.approx(np.sqrt(25.5)))
