import numpy as np
from scipy import stats

from mixfw_bkmr.model.inference import weighed_inclusion
from mixfw_bkmr.model.scaling import KernelScale
from mixfw_bkmr.model.summaries import summary_of


def test_the_limits_are_the_draws_quantiles_and_can_lie_on_a_point_mass():
    draws = np.random.default_rng(0).gamma(2, size=(2, 3, 4001))
    draws[1, :, :2000] = 0
    expected = [draws.mean(axis=-1), draws.std(axis=-1), *np.quantile(draws, [0.025, 0.975], axis=-1)]
    summary = summary_of(draws)
    np.testing.assert_allclose([summary.value, summary.sd, summary.lower, summary.upper], expected)
    assert not summary.lower[1].any()


def test_weights_move_the_surrogates_pip_to_the_models():
    """The surrogate has the odds 1 to 1, and the model three times those."""
    included = 1.0 * (np.random.default_rng(0).random((4, 2000, 1)) < 0.5)
    weights = 1 + 2 * included[..., 0]
    series = weighed_inclusion(included, np.full(included.shape, 0.5), weights / weights.mean())
    np.testing.assert_allclose(series.mean(), 0.75, atol=4 * series.std() / 8000**0.5)


def test_the_kernels_scale_draws_in_long_tails_and_leaves_other_features_straight():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=2000)
    features = np.column_stack([np.exp(normal), 7 - 1e6 * np.exp(normal), normal, normal > 1.5])
    scale = KernelScale(features, standardize=True, unskew=True)
    assert scale.sides.tolist() == [1, -1, 0, 0]
    np.testing.assert_allclose(scale(features)[:, 1], -scale(features)[:, 0], atol=1e-6)
    assert np.corrcoef(scale(features)[:, 0], normal)[0, 1] > 0.999
    np.testing.assert_allclose(scale(features)[:, 2:], stats.zscore(features[:, 2:], ddof=1))
    beyond = np.linspace(-5, 100, 300)[:, None] * np.ones(4)
    assert (np.diff(scale(beyond), axis=0) > 0).all()
    assert not KernelScale(features, standardize=True, unskew=False).sides.any()
