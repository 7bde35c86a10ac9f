"""The fast algebra against the dense formulas. What a low rank leaves out is allowed a fiftieth of an sd."""

import numpy as np
import pytest

import dense_bkmr
from mixfw_bkmr.model.data import KernelData
from mixfw_bkmr.model.kernel import kernel, pivoted_factor, spread_knots
from mixfw_bkmr.model.likelihood import EXACT_TOLERANCE, DenseFit, LowRankFit, exact_fit
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.summaries import Readout, SummaryDraw, read_draws
from mixfw_bkmr.model.surrogates import LandmarkSurrogate, TruncatedSurrogate

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(300, 4))
DESIGN = np.column_stack([np.ones(300), RNG.normal(50, 10, 300)])
OUTCOME = 2 + np.sin(FEATURES[:, 0]) * FEATURES[:, 1] + 0.1 * DESIGN[:, 1] + RNG.normal(size=300)
CLUSTERS = np.unique(RNG.integers(60, size=300), return_inverse=True)[1]

SETTINGS = {
    "empty": ([0, 0, 0, 0], 10, {}, LowRankFit),
    "large lambda": ([0.2, 0, 0, 0], 300, {}, LowRankFit),
    "smooth": ([0.03, 0.02, 0, 0.01], 1, {}, LowRankFit),
    "rough": ([1, 0.5, 2, 0], 5, {}, DenseFit),
    "clusters": ([0.3, 0.5, 0, 0.1], 5, {"clusters": CLUSTERS, "lambda_cluster": 2}, LowRankFit),
    "knots": ([0.3, 0.5, 0, 0.1], 5, {"knots": FEATURES[:12]}, LowRankFit),
    "both": ([0.3, 0.5, 0, 0.1], 5, {"knots": FEATURES[:12], "clusters": CLUSTERS, "lambda_cluster": 2}, LowRankFit),
}


def setting(name, terms=2):
    r, lambda_h, extras, _ = SETTINGS[name]
    r, design = np.array(r, dtype=float), DESIGN[:, :terms]
    knots = extras["knots"].T.copy() if "knots" in extras else None
    data = KernelData(FEATURES, design, (0.001, 0.001 * OUTCOME.var(ddof=1)), extras.get("clusters"), knots)
    oracle = dense_bkmr.DenseModel(FEATURES, design, OUTCOME, r, lambda_h, **extras)
    return data, r, lambda_h, data.response(OUTCOME, extras.get("lambda_cluster", 0)), oracle


def assert_close(found, expected):
    """Each is a mean and a variance."""
    (mean, variance), (expected_mean, expected_variance) = found, np.asarray(expected)
    assert np.all(np.abs(mean - expected_mean) <= 0.02 * np.sqrt(np.abs(expected_variance)) + 1e-9)
    np.testing.assert_allclose(variance, expected_variance, rtol=0.02, atol=1e-9)


def test_the_compiled_kernel_is_exp():
    r = np.array([0.3, 0, 2, 5])
    many = np.tile(FEATURES, (5, 1))
    expected = dense_bkmr.kernel(FEATURES, many, r)
    np.testing.assert_allclose(kernel(FEATURES.T, many.T, r), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("unblocked", [10_000, 0])
def test_a_factor_comes_within_its_tolerance_in_blocks_or_not(monkeypatch, unblocked):
    monkeypatch.setattr("mixfw_bkmr.model.kernel.MOST_ROWS_UNBLOCKED", unblocked)
    monkeypatch.setattr("mixfw_bkmr.model.kernel.CANDIDATES", 20)
    r = np.array([0.2, 0.1, 0.05, 0])
    factor = pivoted_factor(FEATURES.T.copy(), r, 1e-4, 300)
    left = dense_bkmr.kernel(FEATURES, FEATURES, r) - factor.rows.T @ factor.rows
    assert 32 < len(factor.rows) < 200
    assert np.linalg.norm(left, "nuc") == pytest.approx(factor.shortfall, rel=1e-3)
    assert factor.shortfall <= 1e-4
    np.testing.assert_allclose(factor.anchors.loadings(FEATURES.T), factor.rows, atol=1e-7)


def test_knots_start_in_the_middle_and_spread_out():
    line = np.array([0.0, 1, 4, 4, 9, 10])[:, None]
    assert spread_knots(line, 3).tolist() == [[4, 10, 0]]
    assert spread_knots(line, 5) is None


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("terms", [2, 0])
@pytest.mark.parametrize("name", SETTINGS)
def test_the_likelihood_and_the_coefficients(name, terms, single):
    data, r, lambda_h, response, oracle = setting(name, terms)
    fit = exact_fit(data.rounded_within(EXACT_TOLERANCE, lambda_h) if single else data, r, lambda_h, response)
    assert isinstance(fit, SETTINGS[name][-1])
    assert fit.log_likelihood == pytest.approx(oracle.log_likelihood, abs=EXACT_TOLERANCE)
    coef, root = fit.coef()
    assert_close((coef, np.diag(root.T @ root)), (oracle.coef, np.diag(oracle.coef_covariance)))


@pytest.mark.parametrize("name", SETTINGS)
def test_every_summary(name):
    data, r, lambda_h, response, oracle = setting(name)
    at = {level: np.percentile(FEATURES, level, axis=0) for level in (10, 25, 50, 75)}
    grid = np.linspace(FEATURES.min(axis=0), FEATURES.max(axis=0), 30)
    readout = Readout(
        at,
        grid,
        joint=[10, 75],
        levels=[25, 75],
        reference=50,
        contrast=[25, 75],
        others=[10, 75],
        candidates=[0, 1, 2, 3],
        groups={"g": [0, 3]},
        pairs=[(0, 1), (1, 0), (0, 2), (2, 0)],
        new_rows=(FEATURES[:3] + 0.5, DESIGN[:3]),
    )
    draw = SummaryDraw(r, lambda_h, response.lambda_cluster, 1.0, None)
    readings = read_draws(BkmrModel(data, OUTCOME, None, None), readout, [draw], None)
    found = {name: np.stack([normal[0, 0], normal[0, 1] ** 2]) for name, normal in readings.normals.items()}

    def point(base, values):
        return [values.get(feature, at[base][feature]) for feature in range(4)]

    def from_median(values):
        return oracle.summary([point(50, values), at[50]], [1, -1])

    assert_close(found["joint"][:, 1], oracle.summary([at[75], at[10]], [1, -1]))
    assert_close(found["overall"][:, 0], oracle.summary([at[25], at[50]], [1, -1]))
    assert_close(found["group_overall"][:, 0, 1], from_median({0: at[75][0], 3: at[75][3]}))
    for feature in range(4):
        corners = [point(others, {feature: at[own][feature]}) for others in (10, 75) for own in (25, 75)]
        assert_close(found["single"][:, feature, 0], oracle.summary(corners[:2], [-1, 1]))
        assert_close(found["interaction"][:, feature], oracle.summary(corners, [1, -1, -1, 1]))
        assert_close(found["curve"][:, feature], np.transpose([from_median({feature: x}) for x in grid[:, feature]]))
    for index, (one, other) in enumerate(readout.pairs):
        curve = [from_median({one: x, other: at[10][other]}) for x in grid[:, one]]
        assert_close(found["pair_curve"][:, index, 0], np.transpose(curve))
        mean, variance = from_median({one: grid[7, one], other: grid[20, other]})
        assert_close((readings.surface_sum[index, 7, 20], variance), (mean, variance))
    assert_close(found["prediction"], oracle.fitted())
    new = [oracle.summary([features], [1], terms) for features, terms in zip(*readout.new_rows, strict=True)]
    assert_close(found["new_prediction"], np.transpose(new))


@pytest.mark.parametrize("name", SETTINGS)
def test_with_landmarks_to_spare_the_interpolation_is_exact(name):
    data, r, lambda_h, response, oracle = setting(name)
    rough = LandmarkSurrogate(data, [(r, 1), (1.5 * r, 1)], 300).given(data, response)
    assert rough(r, lambda_h) == pytest.approx(oracle.log_likelihood, abs=EXACT_TOLERANCE)


@pytest.mark.parametrize("name", ["empty", "both"])
def test_the_truncated_surrogate_is_exact_at_a_low_rank(name):
    data, r, lambda_h, response, oracle = setting(name)
    assert TruncatedSurrogate().given(data, response)(r, lambda_h) == pytest.approx(
        oracle.log_likelihood, abs=EXACT_TOLERANCE
    )


def test_the_truncated_surrogate_sees_that_a_very_rough_surface_is_noise():
    data, _, _, response, null = setting("empty")
    # Its 40 pivots each count the noise twice, at a cost of about a tenth each.
    assert TruncatedSurrogate().given(data, response)(np.full(4, 1e4), 50) == pytest.approx(null.log_likelihood, abs=8)
