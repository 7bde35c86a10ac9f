import numpy as np
from scipy import optimize, special

from mixfw_bkmr.model.summaries import mixture_summary, probit_risk


def test_the_limits_are_the_mixtures_quantiles():
    rng = np.random.default_rng(0)
    means, sds = rng.standard_t(2, size=(50, 40)), rng.lognormal(-1, 1, size=(50, 40))
    summary = mixture_summary(np.split(np.stack([means, sds], axis=1), [20]))
    for limit, share in ((summary.lower, 0.025), (summary.upper, 0.975)):
        expected = [
            optimize.brentq(lambda x, m=mean, s=sd, p=share: special.ndtr((x - m) / s).mean() - p, -1e3, 1e3)
            for mean, sd in zip(means.T, sds.T, strict=True)
        ]
        assert np.all(np.abs(limit - expected) < 0.01 * summary.sd)


def test_a_point_mass_at_0_can_be_a_limit():
    summary = mixture_summary([np.array([[[0.0, 0], [0, 0]], [[10, 0], [1, 0]]])])
    assert summary.lower.tolist() == [0, 0]
    np.testing.assert_allclose(summary.upper, [10 + special.ndtri(0.95), 0], atol=0.005)
    np.testing.assert_allclose([summary.value, summary.sd], [[5, 0], [np.sqrt(25.5), 0]])


def test_a_risk_is_phi_of_the_mixture():
    normals = np.array([[[-1.0], [0.5]], [[0.4], [1.2]]])
    risk = probit_risk(normals, mixture_summary([normals]))
    draws = special.ndtr(np.random.default_rng(0).normal(normals[:, 0], normals[:, 1], size=(2, 200_000)))
    expected = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]
    np.testing.assert_allclose(np.ravel([risk.value, risk.sd, risk.lower, risk.upper]), expected, atol=0.002)
