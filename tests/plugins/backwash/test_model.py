"""The numerical steps, each against a slower or an independent way to the same answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from mixfw_backwash import pca
from mixfw_backwash.model.calibration import most_chance_inflation, shrink_t_statistics
from mixfw_backwash.model.counting import FactorCount, normal_noise_shares, parallel_analysis, variance_shares
from mixfw_backwash.model.moderation import moderate_variances
from mixfw_backwash.model.prior import best_weights, default_grid, effect_posterior, first_weights, tail_means
from mixfw_backwash.model.rotation import Rotation
from mixfw_backwash.model.search import WashObjective, WashSearch, starting_points


def model_of(random_confounding=True, confounding=(1, -2), penalty=3):
    rng = np.random.default_rng(1)
    variances, loadings = rng.uniform(0.2, 2, 200), rng.normal(size=(200, 2))
    estimates = rng.normal(loadings @ confounding + (rng.random(200) < 0.2) * rng.normal(0, 4, 200), variances**0.5)
    grid = default_grid(estimates, variances)
    return WashObjective(estimates, variances, loadings, grid, 9.0 * (grid == 0), penalty, random_confounding)


def maximum_of(model):
    search = WashSearch(model, True, 1e-6, 300)
    best = search.highest([search.climb(start) for start in starting_points(model, 2, np.random.default_rng(0))])
    return best, search.has_converged(best)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_rotation_parts_the_estimates_from_the_residuals(sign):
    rng = np.random.default_rng(0)
    design, levels = sign * rng.normal(size=(12, 3)), rng.normal(size=(12, 5))
    rotation, coef = Rotation(design, 2), np.linalg.lstsq(design, levels)[0]
    along, free = rotation.split(levels)
    np.testing.assert_allclose(along, coef[-2:])
    np.testing.assert_allclose(rotation.lengths**-2, np.linalg.inv(design.T @ design).diagonal()[-2:])
    np.testing.assert_allclose(rotation.residuals(free), levels - design @ coef, atol=1e-12)
    np.testing.assert_allclose(rotation.split(rotation.join(along, free))[0], along)


@pytest.mark.parametrize("shape", [(10, 30), (30, 10)])
def test_pca_is_the_truncated_svd(shape):
    residuals = np.random.default_rng(0).normal(size=shape)
    left, singular, right = np.linalg.svd(residuals, full_matrices=False)
    fitted = left[:, :3] * singular[:3] @ right[:3]
    loadings, scores, variances = pca(residuals, 3)
    np.testing.assert_allclose(scores @ loadings.T, fitted, atol=1e-10)
    np.testing.assert_allclose(scores.T @ scores, shape[0] * np.eye(3), atol=1e-10)
    np.testing.assert_allclose(variances, ((residuals - fitted) ** 2).sum(axis=0) / (shape[0] - 3))
    np.testing.assert_allclose(variance_shares(residuals), singular**2 / (singular**2).sum())


@given(st.integers(0, 1000))
def test_factors_are_counted_by_the_running_maximum_of_their_p_values(seed):
    rng = np.random.default_rng(seed)
    permuted, shares = rng.integers(0, 12, (20, 5)), rng.integers(10, 13, 5)
    p = np.maximum.accumulate((permuted >= shares).mean(axis=0))
    assert parallel_analysis(shares, permuted).n_factors == min((p <= 0.1).sum(), 4)


@pytest.mark.parametrize("shape", [(6, 40), (40, 6)])
def test_the_shares_of_noise_are_those_of_a_drawn_table(shape):
    rng = np.random.default_rng(0)
    short = np.array([normal_noise_shares(shape, rng) for _ in range(1000)])
    drawn = np.array([variance_shares(rng.normal(size=shape)) for _ in range(1000)])
    assert stats.ks_2samp(short, drawn).pvalue.min() > 0.001


def test_a_strong_factor_does_not_hide_a_weak_one():
    rng = np.random.default_rng(0)
    free = np.linalg.qr(rng.normal(size=(10, 2))).Q * [20, 4] @ rng.normal(size=(2, 900)) + rng.normal(size=(10, 900))
    in_noise = np.array([normal_noise_shares(free.shape, rng) for _ in range(20)])
    assert [parallel_analysis(variance_shares(free), in_noise, own).n_factors for own in (False, True)] == [1, 2]


def test_the_chance_inflation_follows_the_correlation_that_remains():
    rng = np.random.default_rng(0)
    noise, common = rng.normal(size=(200, 300)), rng.normal(size=(200, 1))
    assert most_chance_inflation(FactorCount(0, variance_shares(noise)), 200, 300) < 1.02
    correlated = variance_shares(0.2**0.5 * common / common.std() + 0.8**0.5 * noise)
    assert most_chance_inflation(FactorCount(0, correlated), 200, 300) == pytest.approx(1 + 2**0.5 * 0.2, abs=0.02)


def test_t_statistics_get_the_local_false_discovery_rates_of_their_true_mixture():
    rng, df = np.random.default_rng(0), np.full(20_000, 8.0)
    statistics = rng.choice([0, 4, -4], len(df), p=[0.8, 0.1, 0.1]) + rng.standard_t(df)
    null, rest = 0.8 * stats.t.pdf(statistics, 8), 0.1 * stats.t.pdf(statistics, 8, [[4], [-4]]).sum(axis=0)
    prior, posterior, converged = shrink_t_statistics(statistics, df, 10)
    assert converged
    assert prior.null_share == pytest.approx(0.8, abs=0.02)
    assert np.abs(posterior.lfdr - null / (null + rest)).mean() < 0.02


def test_shrinkage_finds_the_prior_of_the_variances():
    rng = np.random.default_rng(0)
    truth = 3 * 6 / rng.chisquare(6, 50_000)
    observed = truth * rng.chisquare(4, 50_000) / 4
    shrunk, _, prior_df, _ = moderate_variances(observed, 4)
    assert prior_df == pytest.approx(6, rel=0.1)
    np.testing.assert_allclose(shrunk, (4 * observed + 6 * 3) / 10, rtol=0.05)


def test_variances_that_differ_less_than_by_chance_become_their_mean():
    shrunk, _, prior_df, _ = moderate_variances(np.array([1, 1.1, 1.2]), 4)
    assert prior_df == np.inf
    np.testing.assert_allclose(shrunk, 1.1)


@pytest.mark.parametrize(("estimate", "top"), [(0, 128), (10.1, 64), (10 + 1e-6, 1)])
def test_the_grid_ends_at_the_first_variance_above_its_limit(estimate, top):
    grid = default_grid(np.array([estimate]), np.array([100.0]))
    np.testing.assert_allclose(grid, [0, *2 ** np.arange(np.log2(top) + 1)])


@given(st.integers(0, 1000), st.sampled_from([0, 9]))
def test_no_em_step_improves_the_best_weights(seed, pseudocount):
    rng = np.random.default_rng(seed)
    densities, pseudocounts = rng.random((6, 40)) ** 30, np.array([pseudocount, 0, 0, 0, 0, 0.0])
    densities /= densities.max(axis=0)
    weights, converged = best_weights(densities, pseudocounts, np.eye(6)[1])
    pull = densities @ (1 / (weights @ densities))
    assert converged
    np.testing.assert_allclose((weights * pull + pseudocounts) / (40 + pseudocount), weights, atol=1e-8)
    assert pull.max() < (40 + pseudocount) * (1 + 1e-8)


@pytest.mark.parametrize("random_confounding", [True, False])
def test_the_slopes_are_the_objectives_derivatives(random_confounding):
    model, place = model_of(random_confounding), np.array([3, -1.5, 0.4])

    def at(place):
        return model.at(place[:2], np.exp(place[2]), first_weights(model.grid))

    numerical = [(at(place + step).value - at(place - step).value) / 2e-4 for step in 1e-4 * np.eye(3)]
    np.testing.assert_allclose([*at(place).shift_slope, at(place).log_inflation_slope], numerical, rtol=1e-5)


def test_the_maximum_is_a_fixed_point_of_variational_em():
    model = model_of()
    point, converged = maximum_of(model)
    b, s, xi, phi = model.estimates, model.variances, point.inflation, point.phi
    left, _, right = np.linalg.svd(model.loadings, full_matrices=False)
    a = left @ right
    g, t = a.T @ (a / s[:, None]), a.T @ model.confounded(point.shift)
    posterior = effect_posterior(b - a @ t, xi * s, model.grid, point.weights)
    h = a.T @ ((b - posterior.mean) / s)
    sigma = np.linalg.inv(np.eye(2) + phi**2 * g / xi)
    mu = phi / xi * sigma @ h
    squares = (((b - posterior.mean - phi * a @ mu) ** 2 + posterior.sd**2) / s).sum()
    assert converged
    np.testing.assert_allclose((posterior.weights.sum(0) + model.pseudocounts) / 209, point.weights, atol=1e-8)
    np.testing.assert_allclose(phi * mu, t, rtol=1e-6)
    assert mu @ h / (mu @ g @ mu + np.trace(g @ sigma)) == pytest.approx(phi)
    assert (squares + phi**2 * np.trace(g @ sigma) + 2 * 3) / 200 == pytest.approx(xi)


def test_the_search_converges_on_no_confounding():
    model = model_of(confounding=(0, 0))
    mirrored = (np.append(model.estimates, 0.02 - model.estimates), np.tile(model.variances, 2))
    point, converged = maximum_of(
        WashObjective(*mirrored, np.tile(model.loadings, (2, 1)), model.grid, model.pseudocounts, 0, True)
    )
    assert converged
    assert point.phi < 1e-4


def test_the_limits_are_quantiles_of_the_mixture():
    grid, prior, estimates = np.array([1, 0, 9.0]), np.array([0.2, 0.7, 0.1]), np.linspace(-9, 9, 37)
    posterior = effect_posterior(estimates, np.ones(37), grid, prior)

    def quantile(j, level):
        weights = prior * stats.norm.pdf(estimates[j], 0, np.sqrt(1 + grid))
        kept = grid / (1 + grid)
        sds = np.maximum(np.sqrt(kept), 1e-12)
        return optimize.brentq(
            lambda x: np.average(special.ndtr((x - kept * estimates[j]) / sds), weights=weights) - level, -20, 20
        )

    lower, upper = posterior.lower_limit(), -posterior.mirrored().lower_limit()
    np.testing.assert_allclose(lower, [quantile(j, 0.025) for j in range(37)], atol=1e-7)
    np.testing.assert_allclose(upper, [quantile(j, 0.975) for j in range(37)], atol=1e-7)
    assert set(np.sign(lower)) == {-1, 0, 1}


def test_tied_rates_share_their_tail_mean():
    np.testing.assert_allclose(tail_means(np.array([0.4, 0.1, 0.4, 0.7])), [0.3, 0.1, 0.3, 0.4])
