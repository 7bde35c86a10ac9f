"""Tolerances are four Monte Carlo errors."""

from dataclasses import replace

import numpy as np
import pytest

import dense_bkmr
from mixfw.numerics.mcmc import mcse_mean
from mixfw_bkmr.likelihood import Data
from mixfw_bkmr.priors import Prior
from mixfw_bkmr.sampler import Model, sample, warm_up
from mixfw_bkmr.tuning import Surrogate


def draws_from(features, outcome, count, surrogate=None):
    rng, n_features = np.random.default_rng(1), features.shape[1]
    data = Data.of(features, np.ones((len(outcome), 1)), outcome, 0.001, 0.001)
    model = Model(data, Prior(n_features), np.zeros((n_features, 2)))
    chain = warm_up(model, 150, rng)
    chain = replace(chain, tuning=replace(chain.tuning, surrogate=surrogate or chain.tuning.surrogate))
    return sample(model, chain, count, rng)[1]


def error_of(draws):
    return mcse_mean(np.asarray(draws, dtype=float)[None])


def assert_mean(draws, expected):
    assert np.mean(draws) == pytest.approx(expected, abs=4 * error_of(draws))


@pytest.mark.parametrize("n_features", [3, 7])
def test_features_without_information_return_the_prior(n_features):
    """With three constant features R's bkmr gives PIPs of 0.62, for the prior's 0.5."""
    draws = draws_from(np.zeros((20, n_features)), np.random.default_rng(0).normal(size=20), 5000)
    included = draws.r > 0
    for feature in included.T:
        assert error_of(feature) < 0.012
        assert_mean(feature, 0.5)
    for size in range(n_features + 1):
        assert_mean(included.sum(axis=1) == size, 1 / (n_features + 1))
    assert_mean(draws.lambda_h, 10)
    assert_mean(draws.lambda_h < 1, 1 - np.exp(-0.1))
    assert_mean(1 / draws.r[included[:, 0], 0], 50)


@pytest.fixture(scope="module")
def posterior():
    rng = np.random.default_rng(2)
    features = rng.normal(size=(30, 4)) + 0.7 * rng.normal(size=(30, 1))
    outcome = np.sin(features[:, 0]) + rng.normal(size=30)
    return features, outcome, dense_bkmr.plain_sampler(features, np.ones((30, 1)), outcome, 40_000, rng)


@pytest.mark.parametrize(
    "surrogate",
    [None, Surrogate(rank=3), Surrogate(rank=2, trusted_shortfall=15)],
    ids=["tuned", "crude", "distrusted"],
)
def test_the_posterior_is_the_plain_samplers_whatever_the_surrogate(posterior, surrogate):
    features, outcome, plain = posterior
    draws = draws_from(features, outcome, 2000, surrogate)
    ours = [*(draws.r > 0).T, draws.r[:, 0] > 0.05, np.log(draws.lambda_h)]
    theirs = [*(plain[:, :4] > 0).T, plain[:, 0] > 0.05, np.log(plain[:, 4])]
    for one, other in zip(ours, theirs, strict=True):
        assert np.mean(one) == pytest.approx(np.mean(other), abs=4 * np.hypot(error_of(one), error_of(other)))
