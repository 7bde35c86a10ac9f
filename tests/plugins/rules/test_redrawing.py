"""A redrawn feature must be like the real one in all but its tie to the outcome."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixfw_rules.conditioning import Predictors, RowClusters
from mixfw_rules.redrawing import FeatureRedrawer, _truncated_normal
from problems import problem_of

ROWS, SIZE = 1200, 6


def redrawn(frame, draws=20, **keys):
    """(draw, row): the column a, given b."""
    problem, rng = problem_of(frame.assign(y=0.0), ["a", "b"], **keys), np.random.default_rng(0)
    redrawer = FeatureRedrawer(problem.features[0], Predictors(problem).of_feature(0), RowClusters.of(problem))
    shuffle = redrawer.shuffle(redrawer.draw_latent(rng))
    return np.array([frame["a"].to_numpy()[shuffle(rng)] for _ in range(draws)])


def correlation(draws, other):
    return np.mean([stats.spearmanr(draw, other).statistic for draw in np.atleast_2d(draws)])


def assert_passes_for_a_draw(observed, draws, statistic):
    """The observed column's statistic lies among those of the draws."""
    values = list(map(statistic, draws))
    assert abs(statistic(np.asarray(observed)) - np.mean(values)) < 3 * np.std(values)


def with_(other):
    return lambda values: correlation(values, other)


@pytest.fixture
def normals():
    return np.random.default_rng(1).normal(size=(4, ROWS))


@pytest.mark.parametrize(
    "shape",
    [np.exp, lambda z: np.maximum(z, 0.3), lambda z: (z > 0.5) * 1.0, np.round],
    ids=["skewed", "non-detects", "two values", "rounded"],
)
def test_the_values_and_their_tie_to_another_feature_are_kept(normals, shape):
    other, own = normals[:2]
    frame = pd.DataFrame({"a": shape(0.8 * other + 0.6 * own), "b": np.exp(other)})
    draws = redrawn(frame)
    assert (np.sort(draws) == np.sort(frame["a"])).all()
    assert_passes_for_a_draw(frame["a"], draws, with_(other))
    assert abs(correlation(draws, own)) < 0.05 < 0.35 < correlation(frame["a"], own)


def test_a_factor_keeps_its_counts_and_each_levels_tie(normals):
    other, *own = normals
    level = np.argmax(own + np.array([0 * other, other, -other - 0.5]), axis=0)
    frame = pd.DataFrame({"a": np.array(list("uvw"))[level], "b": other})
    draws = redrawn(frame)
    for name in "uvw":
        assert ((draws == name).sum(axis=1) == (frame["a"] == name).sum()).all()
        assert_passes_for_a_draw(frame["a"] == name, draws == name, with_(other))
    assert abs(correlation(draws == "u", own[0])) < 0.05


@pytest.mark.parametrize("role", ["covariates", "offset", "inputs"])
def test_all_that_the_method_is_given_is_conditioned_on(normals, role):
    frame = pd.DataFrame({"a": normals[0] + normals[1], "b": normals[2], "c": normals[0]})
    draws = redrawn(frame, **{role: {"covariates": ["c"], "offset": "c", "inputs": {"modifier": "c"}}[role]})
    assert_passes_for_a_draw(frame["a"], draws, with_(frame["c"]))


def test_a_feature_that_is_constant_within_clusters_stays_so(normals):
    site = np.random.default_rng(0).integers(200, size=ROWS)
    frame = pd.DataFrame({"a": (normals[0] + normals[1])[site], "b": normals[0][site] + normals[2], "site": site})
    draws = pd.DataFrame(redrawn(frame, cluster="site").T).groupby(site)
    assert (draws.nunique() == 1).all(axis=None)
    assert (np.sort(draws.first().T) == np.sort(frame.groupby("site")["a"].first())).all()
    assert abs(correlation(draws.first().T, normals[1][np.unique(site)])) < 0.1


@pytest.mark.parametrize("floor", [-np.inf, 0], ids=["measured", "non-detects"])
@pytest.mark.parametrize("even", [True, False])
def test_the_share_of_variance_between_clusters_is_kept(normals, floor, even):
    site = np.arange(ROWS) // SIZE if even else (60 * np.random.default_rng(0).random(ROWS) ** 2).astype(int)
    frame = pd.DataFrame({"a": np.maximum(normals[0][site] + normals[1], floor), "b": normals[2], "site": site})
    draws = redrawn(frame, cluster="site")

    def between(values):
        return pd.Series(values).groupby(site).transform("mean").var() / np.var(values)

    assert_passes_for_a_draw(frame["a"], draws, between)
    assert abs(correlation(draws, frame["a"])) < 0.15


def test_serial_correlation_is_kept(normals):
    walks = normals[0].reshape(-1, SIZE).cumsum(axis=1)
    draws = redrawn(
        pd.DataFrame({"a": walks.ravel(), "b": normals[1], "site": np.arange(ROWS) // SIZE}), cluster="site"
    )
    assert np.diff(draws.reshape(-1, SIZE)).var() == pytest.approx(
        np.diff(walks).var(), rel=0.15
    )  # shuffled: 2.3 times


@pytest.mark.parametrize(("lower", "upper"), [(-np.inf, np.inf), (-1, 0.5), (40, np.inf), (-np.inf, -60), (9, 9.01)])
def test_truncated_normal_draws_follow_their_law(lower, upper):
    drawn = _truncated_normal(np.full(2000, lower * 1.0), np.full(2000, upper * 1.0), np.random.default_rng(0))
    assert stats.kstest(drawn, stats.truncnorm(lower, upper).cdf).pvalue > 0.01


def test_copies_of_a_row_are_one_unit_and_codes_that_agree_are_not(exposures):
    rows = np.random.default_rng(0).integers(len(exposures), size=1000)
    copies = RowClusters.of(problem_of(exposures.iloc[rows], "abcd"))
    assert copies.codes.tolist() == pd.factorize(rows)[0].tolist()
    unexposed = exposures.assign(**exposures[list("abcd")].mul(exposures.index >= 150, axis=0))
    assert len(RowClusters.of(problem_of(unexposed, "abcd"))) == len(exposures)
    codes = exposures.assign(**(exposures[list("abcd")] > 1).astype(float))
    assert len(RowClusters.of(problem_of(codes, "abcd"))) == len(exposures)
