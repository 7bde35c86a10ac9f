"""The arithmetic, against dense formulas and against what must hold of any variational fit."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mixfw.plugin.blocks import MISSING_CALL
from mixfw_vigor.model.features import FeatureMatrix, SweepStep, heterozygous
from mixfw_vigor.model.kernels import StoredKernel
from mixfw_vigor.model.loops import LANES
from mixfw_vigor.model.posterior import RidgePosterior
from mixfw_vigor.model.priors import MODELS, PriorSetting, complete_hyperparameters
from mixfw_vigor.model.solver import lower_bound, solve, sweeps
from mixfw_vigor.model.training import FixedProjection, LearnerRows

PRIORS = [model for model in MODELS if model != "fixed"]


def calls_with_gaps(rng, markers, rows):
    calls = rng.integers(0, 3, (markers, rows), dtype=np.int8)
    calls[1::2] = np.where(rng.random(calls[1::2].shape) < 0.8, calls[: markers - 1 : 2], calls[1::2])
    calls[rng.random(calls.shape) < 0.05] = MISSING_CALL
    calls[:, :2] = 0, 1
    return calls


def filled(calls):
    present = np.ma.masked_equal(calls, MISSING_CALL)
    return np.where(present.mask, present.mean(axis=1).data[:, None], calls)


def some_basis(rng, rows):
    return np.linalg.qr(np.column_stack([np.ones(rows), rng.normal(size=rows)]))[0]


def regression_for(models, seed, rows=50, markers=80):
    rng = np.random.default_rng(seed)
    calls = calls_with_gaps(rng, markers, rows)
    fixed = np.column_stack([np.ones(rows), rng.normal(size=rows)])
    outcome = filled(calls)[[0, -1]].T @ [1.5, -1] + fixed[:, 1] + rng.normal(size=rows)
    features = FeatureMatrix.of(calls, standardize=False)
    kernel = features.kernel(features)
    sources = [StoredKernel(kernel, kernel.diagonal(), np.arange(rows)) if m == "blup" else features for m in models]
    setting = [PriorSetting(m, complete_hyperparameters(m, {}, markers, 0.6 * markers / len(models))) for m in models]
    return FixedProjection(LearnerRows(outcome, fixed, ["one", "z"], sources)).regression, setting


@pytest.mark.parametrize("wide", [True, False])
@pytest.mark.parametrize("models", [*([model] for model in PRIORS), ["bayes_c", "bayes_c"], PRIORS], ids="+".join)
def test_the_lower_bound_never_falls_in_a_sweep(models, wide):
    for seed in range(3):
        regression, setting = regression_for(models, seed)
        states = sweeps(regression, setting, wide, np.random.default_rng(seed))
        bounds = np.array([lower_bound(regression, state) for state in islice(states, 40)])
        assert np.diff(bounds).min() > -1e-10
        assert bounds[-1] > bounds[0]


def test_the_bound_lies_just_below_the_marginal_likelihood():
    """Ridge regression on three markers, whose two variances are integrated out on a grid."""
    regression, setting = regression_for(["brr"], seed=0, rows=200, markers=3)
    state = solve(sweeps(regression, setting, True, np.random.default_rng(0)), 1e-9, 500)
    ((_, features),) = regression.designs[0].chunks(3)
    vectors, roots, _ = np.linalg.svd(features.T, full_matrices=False)
    along, df = (regression.outcome @ vectors) ** 2, 200 - 2
    logs, step = np.linspace(-8, 4, 600, retstep=True)
    noise, variance = np.exp(logs)[:, None], np.exp(logs)[None, :]
    spreads = noise[..., None] + variance[..., None] * roots**2
    deviance = (np.log(spreads) + along / spreads).sum(axis=-1) + df * np.log(2 * np.pi)
    deviance += (df - 3) * np.log(noise) + (regression.outcome @ regression.outcome - along.sum()) / noise
    nu, s2 = setting[0].values["nu"], setting[0].values["s2"]
    prior = stats.invgamma.logpdf(variance, nu / 2, scale=nu * s2 / 2) + np.log(variance)
    evidence = special.logsumexp(prior - deviance / 2) + 2 * np.log(step) - regression.log_volume
    # Treating two linked markers as independent costs about a half.
    assert 0 < evidence - lower_bound(regression, state) < 1


@given(rows=st.integers(5, 3 * LANES + 1), seed=st.integers(0, 99), calls=st.booleans(), standardize=st.booleans())
def test_a_sweep_is_the_plain_update_on_filled_and_projected_features(rows, seed, calls, standardize):
    rng = np.random.default_rng(seed)
    values = calls_with_gaps(rng, 7, rows) if calls else rng.integers(-1, 2, (7, rows)) + np.arange(rows) % 2 / 4
    basis, dense = some_basis(rng, rows), filled(values) if calls else values
    dense = dense / (dense.std(axis=1, ddof=1, keepdims=True) if standardize else 1)
    dense -= dense @ basis @ basis.T
    effect, log_odds, residual = rng.normal(size=7), rng.normal(size=7), dense.T @ rng.normal(size=7)
    variance = 1 / (2 * (dense**2).sum(axis=1) + 1)

    step = SweepStep(variance, log_odds, 2.0, np.random.default_rng(0))
    slab_mean, inclusion, swept = FeatureMatrix.of(values, standardize).projected(basis).sweep(step, effect, residual)

    for j in np.random.default_rng(0).permutation(7):
        residual = residual + dense[j] * effect[j]
        mean = variance[j] * 2 * dense[j] @ residual
        probability = special.expit(log_odds[j] + mean**2 / (2 * variance[j]))
        residual -= dense[j] * probability * mean
        np.testing.assert_allclose([slab_mean[j], inclusion[j]], [mean, probability], atol=1e-10)
    np.testing.assert_allclose(swept, residual, atol=1e-10)


@pytest.mark.parametrize("markers", [12, 60], ids=["narrow", "wide"])
def test_z_is_generalised_least_squares_beside_the_other_features(markers):
    rng = np.random.default_rng(2)
    calls, basis = calls_with_gaps(rng, markers, 30), some_basis(rng, 30)
    dense = filled(calls) - filled(calls) @ basis @ basis.T
    prior, outcome, weights = rng.uniform(0.01, 0.3, markers), rng.normal(size=30), rng.normal(size=(3, markers))
    outcome -= basis @ (basis.T @ outcome)
    ridge = RidgePosterior(FeatureMatrix.of(calls, standardize=False).projected(basis), np.sqrt(prior), tau=2.0)
    z, variance = ridge.tests(outcome)
    for j in range(markers):
        others = np.delete(np.arange(markers), j)
        weighted = np.linalg.solve(dense[others].T * prior[others] @ dense[others] + np.eye(30) / 2, dense[j])
        assert z[j] == pytest.approx(weighted @ outcome / np.sqrt(weighted @ dense[j]))
    covariance = np.linalg.inv(2 * dense @ dense.T + np.diag(1 / prior))
    np.testing.assert_allclose(variance, covariance.diagonal())
    np.testing.assert_allclose(ridge.variance_of_sums(weights), np.diagonal(weights @ covariance @ weights.T))


def test_dominance_coding_keeps_gaps():
    assert heterozygous(np.array([0, 1, 2, MISSING_CALL], np.int8)).tolist() == [0, 1, 0, MISSING_CALL]
    np.testing.assert_array_equal(heterozygous(np.array([0, 1, 2, np.nan])), [0, 1, 0, np.nan])
