"""The sampler against the prior, plain dense samplers and simulation-based calibration.

Tolerances on means are four Monte Carlo errors.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import dense_bkmr
from mixfw.numerics.mcmc import mcse_mean
from mixfw.plugin.context import Context
from mixfw_bkmr import Bkmr
from mixfw_bkmr.analysis import Analysis
from mixfw_bkmr.model.sampler import ChainDraws, Tuning, sample
from mixfw_bkmr.model.schedule import Schedule
from mixfw_bkmr.model.series import Axes, Dictionary
from mixfw_bkmr.model.surfaces import ChainPosition
from mixfw_bkmr.model.warmup import Stage, surrogate_of, tempered, warm_up, with_series
from problems import problem_of

PRIORS = {
    "r_prior": {"use": "gamma", "mean": 0.3, "sd": 0.3},
    "lambda_prior": {"mean": 1, "sd": 1},
    "standardize": False,
}
KINDS = {
    "gaussian": ({}, {"sigma2_prior": {"shape": 4, "rate": 4}}),
    "clustered gaussian": ({"cluster": "set"}, {"sigma2_prior": {"shape": 4, "rate": 4}, "groups": {"ab": ["a", "b"]}}),
    "logit": ({"family": "binomial"}, {}),
    "probit": ({"family": "binomial"}, {"link": "probit"}),
    "clustered logit": ({"family": "binomial", "cluster": "set"}, {}),
    "poisson": ({"family": "poisson", "offset": "offset"}, {}),
    "negative binomial": ({"family": "negative_binomial"}, {}),
    "cox": ({"family": "survival", "event": "event", "entry": "entry"}, {}),
    "matched": ({"family": "binomial", "matched": "set"}, {}),
    "matched counts": ({"family": "poisson", "matched": "set"}, {}),
}


def analysis_of(name, rows, covariates=(), **options):
    keys, own = KINDS[name]
    method = Bkmr(**PRIORS, cluster_prior={"mean": 1, "sd": 1}, **own, **options)
    return Analysis(method, problem_of(rows, "abc", covariates=covariates, **keys))


def draws_from(model, count, nuisance=0.0, watched=None, change=lambda tuning: tuning):
    model, tuning, stage = warm_up(model, nuisance, 1, 200, lambda *_: True, Context(1))
    watched = model.points[:, :2] if watched is None else watched
    return sample(model, change(tuning), watched, count, stage.ends[0], np.random.default_rng(1))


def error_of(draws):
    return mcse_mean(np.asarray(draws, dtype=float)[None])


def assert_mean(draws, expected, error=0):
    assert np.mean(draws) == pytest.approx(expected, abs=4 * np.hypot(error_of(draws), error))


def without_information(features, **options):
    rows = pd.DataFrame(0.0, range(12), list(features)).assign(y=np.random.default_rng(0).normal(size=12))
    return draws_from(Analysis(Bkmr(standardize=False, **options), problem_of(rows, features)).model(), 2000)


@pytest.mark.parametrize("features", ["abc", "abcdefg"])
@pytest.mark.slow
def test_features_without_information_return_the_prior(features):
    """With three constant features R's bkmr gives PIPs of 0.62, for the prior's 0.5."""
    draws = without_information(features)
    included = draws.r > 0
    for feature in included.T:
        assert error_of(feature) < 0.016
        assert_mean(feature, 0.5)
    for size in range(len(features) + 1):
        assert_mean(included.sum(axis=1) == size, 1 / (len(features) + 1))
    assert_mean(draws.lambda_h, 10)
    assert_mean(draws.lambda_h < 1, 1 - np.exp(-0.1))
    assert_mean(1 / draws.r[included[:, 0], 0], 50)


@pytest.mark.parametrize(
    ("slab", "mean_r"), [({"use": "uniform", "lower": 1, "upper": 3}, 2), ({"use": "gamma", "mean": 0.5, "sd": 1}, 0.5)]
)
@pytest.mark.slow
def test_groups_forced_features_and_stated_priors_return_theirs(slab, mean_r):
    priors = {"r_prior": slab, "lambda_prior": {"mean": 2, "sd": 1}, "inclusion_prior": {"a": 2, "b": 6}}
    draws = without_information("abcde", groups={"trio": ["a:c"]}, force="e", **priors)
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


SURROGATES = {
    "tuned": lambda tuning: tuning,
    "crude": lambda tuning: tuning._replace(surrogate=tuning.surrogate._replace(most_terms=3)),
    "blind": lambda tuning: tuning._replace(surrogate=tuning.surrogate._replace(most_terms=1), direct_moves=3),
}


@pytest.mark.parametrize("change", SURROGATES.values(), ids=SURROGATES)
@pytest.mark.slow
def test_the_posterior_is_the_plain_samplers_whatever_the_surrogate(posterior, change):
    features, outcome, plain = posterior
    problem = problem_of(pd.DataFrame(features, columns=list("abcd")).assign(y=outcome), "abcd")
    draws = draws_from(Analysis(Bkmr(standardize=False), problem).model(), 1500, change=change)
    ours = [*(draws.r > 0).T, draws.r[:, 0] > 0.05, np.log(draws.lambda_h)]
    theirs = [*(plain[:, :4] > 0).T, plain[:, 0] > 0.05, np.log(plain[:, 4])]
    for one, other in zip(ours, theirs, strict=True):
        assert_mean(one, np.mean(other), error_of(other))


def small_table(rng):
    features = rng.normal(size=(24, 3))
    rows = pd.DataFrame(features - features.mean(axis=0), columns=list("abc"))
    return rows.assign(x=rng.normal(size=24), set=np.arange(24) // 4, offset=rng.normal(0, 0.3, 24), entry=0, event=1)


def draw_outcome(name, rows, eta, nuisance, rng):
    if "clustered" in name:
        eta = eta + np.exp(nuisance / 2) * rng.normal(size=6)[rows["set"]]
    if "gaussian" in name:
        return eta + rng.normal(size=24)
    if name == "cox":
        return rng.exponential(np.exp(-eta))
    if name == "matched":  # each set's count of cases is fixed in advance
        choices = [np.eye(4), 1 - np.eye(4), np.array([p for p in np.ndindex(2, 2, 2, 2) if sum(p) == 2])] * 2
        sets = zip(choices, eta.reshape(6, 4), strict=True)
        return np.concatenate([rng.choice(own, p=special.softmax(own @ values)) for own, values in sets])
    if name == "matched counts":
        return rng.multinomial(4, special.softmax(eta.reshape(6, 4), axis=1)).ravel()
    if name == "poisson":
        return rng.poisson(np.exp(eta + rows["offset"]))
    if name == "negative binomial":
        return rng.poisson(np.exp(eta) * rng.gamma(np.exp(nuisance), np.exp(-nuisance), 24))
    return 1 * (eta + (rng.normal(size=24) if name == "probit" else rng.logistic(size=24)) > 0)


@pytest.mark.parametrize("value", [0.0, 0.1, 0.4715804])
def test_a_nuisance_that_has_not_moved_yet_gets_steps_of_full_length(value):
    """The sd of equal values is not always 0, but can be their rounding error."""
    assert Stage([], [ChainPosition(np.zeros(2), value)] * 26, [], []).nuisance_guess(100)[1] == 0.5


def test_a_proposal_that_rounding_defeats_is_rejected(monkeypatch):
    """With so large a variance of the clusters' intercepts, nothing is left of the information on the model's own."""
    rows = small_table(np.random.default_rng(0)).assign(y=np.arange(24) % 2)
    model, tuning, stage = warm_up(analysis_of("clustered logit", rows).model(), 0, 1, 8, lambda *_: True, Context(1))
    monkeypatch.setattr("mixfw_bkmr.model.sampler._propose_nuisance", lambda *_: (40.0, -1e6))
    draws = sample(model, tuning, model.points[:, :2], 30, stage.ends[0], np.random.default_rng(1))
    assert (draws.nuisance == stage.ends[0].nuisance).all()


@pytest.mark.parametrize("name", dense_bkmr.LIKELIHOODS)
@pytest.mark.slow
def test_each_family_agrees_with_importance_sampling_from_the_prior(name):
    rng = np.random.default_rng(4)
    rows = small_table(rng)
    rows["y"] = draw_outcome(name, rows, 0.6 * rows["a"].values, 0.5, rng)
    if name == "cox":  # with ties, censoring and late entry
        rows = rows.assign(y=np.ceil(4 * rows["y"]), event=1 * (rng.random(24) < 0.8))
        rows["entry"] = np.floor(rows["y"] * rng.random(24) ** 3)
    ends = np.array([[-1.0, 0, 0], [1, 0, 0]])
    weights, values = dense_bkmr.weighted_prior_draws(name, rows, rows[list("abc")].values, ends, rng)
    expected = dense_bkmr.weighted_mean(weights, np.concatenate([values, values[..., -2:] ** 2], axis=-1))
    analysis = analysis_of(name, rows, "x")
    draws = draws_from(analysis.model(), 1500, analysis.first_estimates[1], ends.T.copy())
    slope, change = analysis.coef(draws.coef)[:, -1], draws.watched[:, 0]
    assert expected[1][:3].max() < 0.04
    ours = [*(draws.r > 0).T, draws.lambda_h, slope, change, slope**2, change**2]
    for one, mean, error in zip(ours, *expected, strict=True):
        assert_mean(one, mean, error)
    assert "negative" not in name or np.std(draws.nuisance) > 0.5


def calibration_ranks(name, rows, dictionary, rng):
    """Draw the truth from the prior and data from it. Rank the truth among posterior draws of each quantity."""
    features, (r, lambda_h) = rows[list("abc")].values, dense_bkmr.draw_kernel(3, rng)
    if "groups" in KINDS[name][1]:
        r = rng.exponential(0.3, 3) * np.append(rng.permutation([0, 1]), 1) * (rng.random(2) < rng.random())[[0, 0, 1]]
    nuisance = np.log(rng.exponential()) * (-2 if name == "negative binomial" else 1)
    sigma = np.sqrt(4 / rng.gamma(4)) if "gaussian" in name else 1
    h = rng.multivariate_normal(np.zeros(24), lambda_h * dense_bkmr.kernel(features, features, r))
    outcome = sigma * draw_outcome(name, rows, h, nuisance, rng)
    if np.ptp(outcome) == 0:  # to choose among the data sets leaves each one's posterior as it is
        return calibration_ranks(name, rows, dictionary, rng)
    # A flat prior cannot be drawn from, so there are no covariates.
    model = replace(analysis_of(name, rows.assign(y=outcome), intercept=False).model(), precision_prior=(4, 4))
    model = with_series(tempered(model, 0), dictionary, 0)
    schedule = Schedule(model, np.array([model.prior.dispersed_start(model.gentle_logits, rng)]))
    tuning = Tuning(surrogate_of(model, 0, 1), schedule, 0.1, 0.2, (0, 1.5))
    # The truth is itself a posterior draw, so a chain that starts from it needs no warm-up.
    logits = np.where(r > 0, special.logit(stats.expon.cdf(r + 1e-12, scale=0.3)), np.nan)
    chain = ChainPosition(np.append(logits, np.log(lambda_h)), nuisance)
    # Neighbouring draws are alike, so the truth's rank is uniform only if its place in the chain is. The chain is
    # reversible, and its past can be drawn as a second future (Besag and Clifford, 1989).
    before = rng.integers(6)
    halves = [sample(model, tuning, model.points[:, :2], 3 * n, chain, rng) for n in (before, 5 - before) if n]
    draws = ChainDraws._make(np.concatenate(field)[2::3] for field in zip(*halves, strict=True))
    quantities = {
        "first": (draws.r[:, 0], r[0]),
        "size": (np.count_nonzero(draws.r, axis=1), np.count_nonzero(r)),
        "lambda_h": (draws.lambda_h, lambda_h),
        "nuisance": (draws.nuisance, nuisance),
        "sigma2": (draws.sigma2, sigma**2),
        "contrast": (draws.watched[:, 0], sigma * (h[1] - h[0])),
    }
    rounded = {name: (drawn.round(5), np.round(true, 5)) for name, (drawn, true) in quantities.items()}
    is_fixed = {"nuisance": not model.has_nuisance, "sigma2": not model.outcome.is_gaussian}
    return {
        name: np.sum(drawn < true) + rng.integers(np.sum(drawn == true) + 1)
        for name, (drawn, true) in rounded.items()
        if not is_fixed.get(name)
    }


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.slow
def test_simulation_based_calibration(name):
    rng = np.random.default_rng(3)
    rows = small_table(rng)
    axes = Axes(rows[list("abc")].values.T, analysis_of(name, rows.assign(y=rows.index % 2)).prior)
    dictionary = Dictionary(axes, axes.terms_of(np.zeros(4), 0.002))

    def p_values(count):
        ranks = pd.DataFrame([calibration_ranks(name, rows, dictionary, rng) for _ in range(count)])
        return ranks.apply(lambda own: stats.chisquare(np.bincount(own, minlength=6)).pvalue)

    # Among some fifty histograms one is often odd by chance. A fault shows again, and more clearly, in a larger sample.
    if (is_suspect := p_values(150) < 0.02).any():
        assert (p_values(600)[is_suspect] > 0.001).all()
