"""The fast algebra against the dense formulas, and the quadratics against the core's regressions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dense_bkmr
from mixfw.numerics.arrays import group_sums
from mixfw_bkmr import Bkmr
from mixfw_bkmr.analysis import Analysis
from mixfw_bkmr.model import posterior, series
from mixfw_bkmr.model.kernel import kernel, pivoted_factor, spread_knots
from mixfw_bkmr.model.posterior import NormalFit
from mixfw_bkmr.model.series import Axes, Dictionary
from mixfw_bkmr.model.summaries import NewPoints, read_surfaces
from mixfw_bkmr.model.surfaces import ChainPosition
from mixfw_bkmr.model.sweeps import surrogate_log_likelihood
from mixfw_bkmr.model.warmup import surrogate_of, with_series
from problems import problem_of

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(300, 4))
FEATURES -= FEATURES.mean(axis=0)
ROWS = pd.DataFrame(FEATURES, columns=list("abcd")).assign(x=RNG.normal(50, 10, 300), site=RNG.integers(60, size=300))
ROWS["y"] = 2 + np.sin(ROWS["a"]) * ROWS["b"] + 0.1 * ROWS["x"] + RNG.normal(size=300)
DESIGN = np.column_stack([np.ones(300), ROWS["x"]])
CLUSTERS = {"clusters": ROWS["site"].values, "lambda_cluster": 2}

SETTINGS = {
    "empty": ([0, 0, 0, 0], 10, {}),
    "large lambda": ([0.2, 0, 0, 0], 300, {}),
    "smooth": ([0.03, 0.02, 0, 0.015], 1, {}),
    "likely": ([0.3, 0.05, 0, 0], 5, {}),
    "rough": ([1, 0.5, 2, 0], 5, {}),
    "clusters": ([0.3, 0.5, 0, 0.1], 5, CLUSTERS),
    "knots": ([0.3, 0.5, 0, 0.1], 5, {"knots": FEATURES[:12]}),
    "both": ([0.3, 0.5, 0, 0.1], 5, {"knots": FEATURES[:12], **CLUSTERS}),
}
SUMMARIES = {"levels": [25, 75], "others": [10, 75], "grid": 30}


def setting(name):
    r, lambda_h, extras = SETTINGS[name]
    problem = problem_of(ROWS, "abcd", covariates="x", **({"cluster": "site"} if "clusters" in extras else {}))
    analysis = Analysis(Bkmr(standardize=False, summaries=SUMMARIES), problem)
    model = replace(analysis.model(), knots=extras["knots"].T.copy() if "knots" in extras else None)
    state = np.array([*(np.log(100 * own - 1) if own else np.nan for own in r), np.log(lambda_h)])
    oracle = dense_bkmr.DenseModel(FEATURES, DESIGN, ROWS["y"].values, np.array(r), lambda_h, **extras)
    return analysis, model, ChainPosition(state, np.log(2)), oracle


def with_terms_of(model, chain):
    axes = Axes(model.points, model.prior)
    return with_series(model, Dictionary(axes, axes.terms_of(chain.state, 1e-6)), chain.nuisance)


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
    factor = pivoted_factor(FEATURES.T.copy(), r, 1e-4, np.empty((300, 300)))
    left = dense_bkmr.kernel(FEATURES, FEATURES, r) - factor.rows.T @ factor.rows
    assert 32 < len(factor.rows) < 200
    assert np.linalg.norm(left, "nuc") == pytest.approx(factor.shortfall, rel=1e-3)
    assert factor.shortfall <= 1e-4
    np.testing.assert_allclose(factor.anchors.loadings(FEATURES.T), factor.rows, atol=1e-7)


def test_knots_start_in_the_middle_and_spread_out():
    line = np.array([0.0, 1, 4, 4, 9, 10])[:, None]
    assert spread_knots(line, 3).tolist() == [[4, 10, 0]]
    assert spread_knots(line, 5) is None


@pytest.mark.parametrize("name", SETTINGS)
def test_the_likelihood_keeps_within_the_factors_tolerance(name):
    _, model, chain, oracle = setting(name)
    fit = NormalFit(model, model.basis(chain.state), chain.nuisance)
    # The model's two covariates have a sum of squares of 300, and the oracle's count as orthonormal.
    assert fit.log_likelihood + np.log(300) == pytest.approx(oracle.log_likelihood, abs=model.tolerance)


@pytest.mark.parametrize("name", ["empty", "large lambda", "smooth", "clusters"])
def test_a_long_series_has_the_kernels_likelihood(name):
    """Its r is rounded by up to 5%, which moves the log likelihood by a few tenths."""
    _, model, chain, oracle = setting(name)
    surrogate = surrogate_of(with_terms_of(model, chain), chain.nuisance, 0.001)._replace(most_terms=700)
    constant = model.quadratic_at(chain.nuisance)
    others = constant.half_log_det + np.linalg.slogdet(constant.gram(model.covariates) / 300)[1] / 2
    assert surrogate_log_likelihood(surrogate, chain.state)[0] - others == pytest.approx(oracle.log_likelihood, abs=0.5)


@pytest.mark.parametrize(("name", "as_series"), [*((name, False) for name in SETTINGS), ("likely", True)])
def test_every_summary(name, as_series, monkeypatch):
    """The 4,000 draws give an sd to 1.6%."""
    analysis, model, chain, oracle = setting(name)
    if as_series:
        monkeypatch.setattr(posterior, "MANY_ROWS", 0)
        model = with_terms_of(model, chain)
    new_rows = NewPoints(FEATURES[:3] * 0.7, *(field[:3] for field in analysis.fitted[1:]))
    readout = analysis.readout()._replace(
        groups={"g": [0, 3]}, pairs=[(0, 1), (1, 0), (0, 2), (2, 0)], new_rows=new_rows
    )
    readings = read_surfaces(model, readout, 2000, [chain], np.random.default_rng(0))
    at, grid, found = readout.percentiles, readout.grid, readings.draws
    at = {**at, 10: np.percentile(FEATURES, 10, axis=0)}
    sigma2 = ROWS["y"] @ oracle.projection @ ROWS["y"] / 296

    def assert_moments(mean, sd, expected):
        expected_sd = np.sqrt(sigma2 * np.abs(expected[1]))
        assert np.all(np.abs(mean - expected[0]) <= 0.1 * expected_sd + 1e-6)
        np.testing.assert_allclose(sd, expected_sd, rtol=0.07, atol=1e-6)

    def assert_close(draws, expected):
        assert_moments(draws.mean(axis=-1), draws.std(axis=-1), np.transpose(expected))

    def point(base, values):
        return [values.get(feature, at[base][feature]) for feature in range(4)]

    def from_median(values):
        return oracle.summary([point(50, values), at[50]], [1, -1])

    assert_close(found["joint"][-1], oracle.summary([at[87.5], at[12.5]], [1, -1]))
    assert_close(found["overall"][0], oracle.summary([at[25], at[50]], [1, -1]))
    assert_close(found["group_overall"][0, 1], from_median({0: at[75][0], 3: at[75][3]}))
    for feature in range(4):
        corners = [point(others, {feature: at[own][feature]}) for others in (10, 75) for own in (25, 75)]
        assert_close(found["single"][feature, 0], oracle.summary(corners[:2], [-1, 1]))
        assert_close(found["interaction"][feature], oracle.summary(corners, [1, -1, -1, 1]))
        assert_close(found["curve"][feature], [from_median({feature: x}) for x in grid[:, feature]])
    for index, (one, other) in enumerate(readout.pairs):
        assert_close(found["pair_curve"][index, 0], [from_median({one: x, other: at[10][other]}) for x in grid[:, one]])
        mean, variance = from_median({one: grid[7, one], other: grid[20, other]})
        assert readings.grid_sums[index, 7, 20] / 4000 == pytest.approx(mean, abs=0.1 * abs(variance) ** 0.5 + 1e-6)
    assert_close(analysis.coef(found["coef"].T).T, np.transpose([oracle.coef, np.diag(oracle.coef_covariance)]))
    mean, mean_square = readings.row_sums / 4000
    assert_moments(mean + analysis.fitted.base, np.sqrt(mean_square - mean**2), oracle.fitted())
    new = [oracle.summary([features], [1], terms) for features, terms in zip(new_rows.points, DESIGN[:3], strict=True)]
    assert_close(found["new_prediction"], new)


KINDS = {
    "weighted logit": {"family": "binomial", "outcome": "case", "weights": "x"},
    "cox": {"family": "survival", "outcome": "time", "event": "case", "entry": "entry", "weights": "x"},
    "cox in sets": {"family": "survival", "outcome": "time", "event": "case", "matched": "site"},
    "one case a set": {"family": "binomial", "outcome": "first", "matched": "trio"},
    "counts in sets": {"family": "poisson", "outcome": "time", "matched": "trio"},
    "numbers in sets": {"matched": "trio"},
}


@pytest.mark.parametrize("keys", KINDS.values(), ids=KINDS)
def test_a_quadratic_has_the_slope_curvature_and_scores_of_the_cores_regression(keys, monkeypatch):
    rng = np.random.default_rng(1)
    rows = ROWS.assign(case=rng.integers(2, size=300), time=rng.integers(1, 9, 300), trio=ROWS.index // 3)
    rows = rows.assign(entry=rows["time"] - rng.integers(1, 5, 300), first=1 * (rows.index % 3 == 0))
    problem = problem_of(rows, "abcd", **keys)
    model, regression = (
        Analysis(Bkmr(intercept=False), problem).model(),
        problem.regression().on(FEATURES, list("abcd")),
    )
    likelihood, coef, weights = regression.likelihood, np.array([0.3, -0.2, 0, 0.1]), problem.sampling.weights
    position, columns = np.linalg.solve(likelihood.basis, coef), FEATURES @ likelihood.basis
    value, gradient, information = likelihood.surface(np.array([position, 0 * position]), np.array([weights] * 2))
    quadratic = model.outcome.quadratic([FEATURES @ coef], 0)
    np.testing.assert_allclose(gram := quadratic.gram(columns.T.copy()), information[0], atol=1e-7)
    np.testing.assert_allclose(quadratic.linear @ columns - gram @ position, gradient[0], atol=1e-7)
    scores = model.outcome.influence(columns, FEATURES @ coef, 0)[0]
    by_unit = (group_sums(own, problem.sampling.units) for own in (scores, likelihood.row_scores(position, weights)))
    np.testing.assert_allclose(*by_unit, atol=1e-7)
    np.testing.assert_allclose(
        np.diff(model.log_likelihood(np.array([FEATURES @ coef, np.zeros(300)]), 0)), np.diff(value)
    )

    monkeypatch.setattr(series, "ROWS_AT_A_TIME", 70)
    monkeypatch.setattr(series, "CELLS_AT_A_TIME", 9000)
    axes = Axes(model.points, model.prior)
    dictionary = Dictionary(axes, axes.first_terms())
    streamed = series.Series(dictionary, model.points, model.covariates, quadratic)
    np.testing.assert_allclose(streamed.gram, quadratic.gram(dictionary.at(model.points)), rtol=1e-7, atol=1e-6)
