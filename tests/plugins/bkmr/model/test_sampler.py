"""The sampler against the prior, a plain sampler and simulation-based calibration.

Tolerances on means are four Monte Carlo errors.
"""

from itertools import islice

import numpy as np
import pytest
from scipy import stats

import dense_bkmr
from mixfw.numerics.mcmc import mcse_mean
from mixfw.plugin.context import Context
from mixfw_bkmr.model.data import KernelData
from mixfw_bkmr.model.inference import warm_up
from mixfw_bkmr.model.posterior import BkmrModel, ChainPosition
from mixfw_bkmr.model.priors import GammaDistribution, InverseUniformSlab, KernelPrior, KernelState, UniformSlab
from mixfw_bkmr.model.sampler import iterate, sample
from mixfw_bkmr.model.surrogates import LandmarkSurrogate
from mixfw_bkmr.model.tuning import initial_tuning
from mixfw_bkmr.options import Candidates

DEFAULT_SLAB = InverseUniformSlab(0, 100)


def prior_of(n_features, groups=None, force=(), slab=DEFAULT_SLAB, lambda_h=(10, 10), inclusion=(1, 1)):
    candidates = Candidates.of(list("abcdefg"[:n_features]), groups or {}, force)
    return KernelPrior(*candidates.slots([slab] * n_features, "separate"), GammaDistribution(*lambda_h), inclusion)


def draws_from(features, outcome, prior, count, landmarks=None):
    data = KernelData(features, np.ones((len(outcome), 1)), (0.001, 0.001 * outcome.var(ddof=1)))
    model = BkmrModel(data, outcome, prior, None)
    tuning, (chain,) = warm_up(model, 1, 200, Context(1))
    if landmarks:
        crude = LandmarkSurrogate(data, [(np.full(features.shape[1], 0.1), 1)], landmarks)
        tuning = tuning._replace(sweeps=[tuning.sweeps[0]._replace(surrogate=crude), tuning.sweeps[1]])
    return sample(model, tuning, data.points[:, :2], range(count), 1, chain, np.random.default_rng(1))[1]


def error_of(draws):
    return mcse_mean(np.asarray(draws, dtype=float)[None])


def assert_mean(draws, expected):
    assert np.mean(draws) == pytest.approx(expected, abs=4 * error_of(draws))


def without_information(prior, count=2500):
    return draws_from(np.zeros((12, len(prior.fixed_r))), np.random.default_rng(0).normal(size=12), prior, count)


@pytest.mark.parametrize("n_features", [3, 7])
@pytest.mark.slow
def test_features_without_information_return_the_prior(n_features):
    """With three constant features R's bkmr gives PIPs of 0.62, for the prior's 0.5."""
    draws = without_information(prior_of(n_features))
    included = draws.r > 0
    for feature in included.T:
        assert error_of(feature) < 0.016
        assert_mean(feature, 0.5)
    for size in range(n_features + 1):
        assert_mean(included.sum(axis=1) == size, 1 / (n_features + 1))
    assert_mean(draws.lambda_h, 10)
    assert_mean(draws.lambda_h < 1, 1 - np.exp(-0.1))
    assert_mean(1 / draws.r[included[:, 0], 0], 50)


@pytest.mark.parametrize(("slab", "mean_r"), [(UniformSlab(1, 3), 2), (GammaDistribution(0.5, 1), 0.5)])
@pytest.mark.slow
def test_groups_forced_features_and_stated_priors_return_theirs(slab, mean_r):
    draws = without_information(prior_of(5, {"trio": ["a:c"]}, ["e"], slab, lambda_h=(2, 1), inclusion=(2, 6)))
    included = draws.r > 0
    assert included[:, :3].sum(axis=1).max() == 1
    for feature, expected in zip(included.T, [1 / 12, 1 / 12, 1 / 12, 1 / 4, 1], strict=True):
        assert_mean(feature, expected)
    assert_mean(draws.r[:, 4], mean_r)
    assert_mean(draws.lambda_h**2, 5)


@pytest.fixture(scope="module")
def posterior():
    rng = np.random.default_rng(2)
    features = rng.normal(size=(30, 4)) + 0.7 * rng.normal(size=(30, 1))
    outcome = np.sin(features[:, 0]) + rng.normal(size=30)
    return features, outcome, dense_bkmr.plain_sampler(features, np.ones((30, 1)), outcome, 30_000, rng)


@pytest.mark.parametrize("landmarks", [None, 4], ids=["tuned", "crude"])
@pytest.mark.slow
def test_the_posterior_is_the_plain_samplers_whatever_the_surrogate(posterior, landmarks):
    features, outcome, plain = posterior
    draws = draws_from(features, outcome, prior_of(4), 2000, landmarks)
    ours = [*(draws.r > 0).T, draws.r[:, 0] > 0.05, np.log(draws.lambda_h)]
    theirs = [*(plain[:, :4] > 0).T, plain[:, 0] > 0.05, np.log(plain[:, 4])]
    for one, other in zip(ours, theirs, strict=True):
        assert np.mean(one) == pytest.approx(np.mean(other), abs=4 * np.hypot(error_of(one), error_of(other)))


def calibration_ranks(binary, clustered, grouped, rng):
    """Draw the truth from the prior and data from it. Rank the truth among posterior draws of each quantity."""
    features, codes = rng.normal(size=(24, 3)), np.arange(24) // 3
    # A flat prior cannot be drawn from. A Gaussian outcome's posterior of the rest does not depend on beta.
    design = np.ones((24, 0 if binary else 1))
    groups = [[0, 1], [2]] if grouped else [[0], [1], [2]]
    r, share = np.zeros(3), rng.random()
    for members in groups:
        r[rng.choice(members)] = rng.gamma(1, 0.5) * (rng.random() < share)
    lambda_h, lambda_cluster = rng.gamma(1, 2), rng.gamma(1, 1) * clustered
    sigma2 = 1 if binary else 4 / rng.gamma(4)
    h = rng.multivariate_normal(np.zeros(24), sigma2 * lambda_h * dense_bkmr.kernel(features, features, r))
    outcome = h + np.sqrt(sigma2) * (rng.normal(size=24) + np.sqrt(lambda_cluster) * rng.normal(size=8)[codes])

    data = KernelData(features, design, None if binary else (4, 4), codes if clustered else None)
    prior = prior_of(3, {"pair": ["a", "b"]} if grouped else {}, slab=GammaDistribution(0.5, 0.5), lambda_h=(2, 2))
    model = BkmrModel(data, outcome, prior, GammaDistribution(1, 1))
    # The truth is itself a posterior draw, so a chain that starts from it needs no warm-up.
    slots = [stats.logistic.ppf(stats.gamma.cdf(each, 1, scale=0.5)) if each else None for each in r]
    chain = ChainPosition(KernelState(np.log(lambda_h), tuple(slots)), data.response(outcome, lambda_cluster))
    tuning = initial_tuning(model, prior.dispersed_start(data.points, rng))
    crude = tuning.sweeps[0]._replace(surrogate=LandmarkSurrogate(data, [(np.full(3, 0.3), 1)], 12), length=8)
    tuning = tuning._replace(sweeps=[crude])
    chain = next(islice(iterate(model, tuning, chain, rng), 4, None)).chain
    draws = sample(model, tuning, data.points[:, :2], range(21), 1, chain, rng)[1]
    quantities = {
        "first": (draws.r[:, 0], r[0]),
        "size": (np.count_nonzero(draws.r, axis=1), np.count_nonzero(r)),
        "lambda_h": (draws.lambda_h, lambda_h),
        "lambda_cluster": (draws.lambda_cluster, lambda_cluster),
        "sigma2": (draws.sigma2, sigma2),
        "contrast": (draws.watched[:, 0], np.round(h[1] - h[0], 5)),
    }
    return {
        name: np.sum(drawn[::5] < true) + rng.integers(np.sum(drawn[::5] == true) + 1)
        for name, (drawn, true) in quantities.items()
    }


@pytest.mark.parametrize(
    ("binary", "clustered", "grouped"),
    [(False, False, False), (True, False, False), (False, False, True), (False, True, False), (True, True, True)],
    ids=["gaussian", "probit", "grouped", "clustered", "all three"],
)
@pytest.mark.slow
def test_simulation_based_calibration(binary, clustered, grouped):
    rng = np.random.default_rng(3)
    replicates = [calibration_ranks(binary, clustered, grouped, rng) for _ in range(180)]
    for name in replicates[0]:
        counts = np.bincount([ranks[name] for ranks in replicates], minlength=6)
        assert stats.chisquare(counts).pvalue > 0.001, (name, counts)
