"""The mixed model and the fine-mapping: against dense formulas, enumeration and known truth."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mixfw
from mixfw_vigor.model import gibbs
from mixfw_vigor.model.features import FeatureMatrix
from mixfw_vigor.model.mixed import MixedModel, Relatedness

DATA = {"outcome": "y", "features": "m*"}


def families(rng, count, sibs, markers):
    """Unlinked markers of full sibs."""
    parents = np.repeat(rng.random((count, 2, 2, markers)) < 0.35, sibs, axis=0)
    return np.where(rng.random((count * sibs, 2, markers)) < 0.5, parents[:, :, 0], parents[:, :, 1]).sum(axis=1)


def fitted(calls, y, **options):
    return mixfw.fit("vigor", pd.DataFrame(calls).add_prefix("m").assign(y=y), jobs=1, **DATA, **options)


def test_the_sampler_agrees_with_a_sum_over_all_models():
    rng, rows = np.random.default_rng(2), 150
    x = stats.zscore(rng.normal(size=(rows, 4)) + 3 * rng.normal(size=(rows, 1)) * [1, 1, 1, 0])
    y = 0.35 * x[:, 0] + 0.15 * x[:, 3] + rng.normal(size=rows)
    slabs, models = np.geomspace(gibbs.LEAST_SIGNAL / rows, 1e4, 400), np.array([*product([False, True], repeat=4)])
    prior = slabs * stats.invgamma.pdf(slabs, gibbs.SLAB_DF / 2, scale=gibbs.SLAB_DF * gibbs.SLAB_SCALE / 2)

    def evidence(acts):
        values, vectors = np.linalg.eigh(x[:, acts] @ x[:, acts].T)
        spread = 1 + np.outer(slabs, np.maximum(values, 0))
        logs = -np.log(spread).sum(axis=1) / 2 - rows / 2 * np.log(((y @ vectors) ** 2 / spread).sum(axis=1))
        return special.logsumexp(logs, b=prior) + special.betaln(1 + acts.sum(), 2 + 4 - acts.sum())

    exact, both = special.softmax([*map(evidence, models)]) @ models, np.column_stack([x, y])
    draws = gibbs.draw_effects(both.T @ both, rows, 4, 4, 100, 20_000, 1, rng)
    np.testing.assert_allclose((draws != 0).mean(axis=0), exact, atol=0.02)


def test_z_is_the_score_test_at_the_restricted_maximum_likelihood():
    rng = np.random.default_rng(0)
    calls = families(rng, 8, 12, 120)
    y = calls @ rng.normal(0, 0.15, 120) + rng.normal(size=96)
    scaled, contrasts = stats.zscore(calls), np.linalg.svd(np.ones((96, 1)))[0][:, 1:]
    x, y_left = contrasts.T @ scaled, contrasts.T @ y

    def deviance(log_ratio):
        covariance = np.eye(95) + np.exp(log_ratio) * x @ x.T / 120
        return np.linalg.slogdet(covariance)[1] + 95 * np.log(y_left @ np.linalg.solve(covariance, y_left))

    weight = np.linalg.inv(np.eye(95) + np.exp(optimize.minimize_scalar(deviance, bounds=(-5, 5)).x) * x @ x.T / 120)
    z = x.T @ weight @ y_left / np.sqrt(np.diag(x.T @ weight @ x) * (y_left @ weight @ y_left) / 95)
    result = fitted(calls, y, starts=1)
    np.testing.assert_allclose(result["z"], z, atol=0.03)  # the ratio lies on a grid
    np.testing.assert_allclose(result["z_p"], 2 * stats.norm.sf(abs(result["z"])))
    assert float(result["inflation"]) == pytest.approx(np.median(z**2) / 0.455, abs=0.03)


def test_a_rare_allele_among_few_cases_gets_about_its_exact_p_value():
    events, calls = np.arange(1000) < 30, np.zeros((1, 1000), np.int8)
    calls[0, 27:37] = 1
    design = FeatureMatrix.of(calls, False).projected(np.full((1000, 1), 1000**-0.5))
    z = MixedModel(design, events - 0.03, Relatedness.of([], [], 1000), np.full(1000, 0.03)).scan()
    exact = stats.norm.isf(stats.hypergeom.sf([1, 2, 3], 1000, 30, 10))
    assert exact[0] < z[0] < exact[2] < np.corrcoef(events, calls[0])[0, 1] * 1000**0.5


@pytest.mark.parametrize("model", ["bayes_c", "bl", "blup"])
def test_copies_of_a_marker_are_found_as_a_set_among_many(model, monkeypatch):
    monkeypatch.setattr("mixfw_vigor.model.mixed.FEWEST_CANDIDATES", 60)
    monkeypatch.setattr("mixfw_vigor.model.mixed.SEARCHED", 20)
    rng = np.random.default_rng(0)
    calls = families(rng, 10, 15, 300)
    calls[:, 8], calls[:, 9] = calls[:, 7], 2 - calls[:, 7]
    result = fitted(calls, 1.3 * calls[:, 7] - 1.2 * calls[:, 200] + rng.normal(size=150), model=model, starts=2)
    assert result["signal"].to_series().loc[lambda own: own > 0].to_dict() == {"m7": 2, "m8": 2, "m9": 2, "m200": 1}
    np.testing.assert_allclose(result["pip"][7:10], 1 / 3, atol=0.08)
    assert result["sign"][[7, 9, 200]].values.tolist() == [1, -1, -1]


@pytest.mark.slow
@pytest.mark.parametrize("reduced", [False, True])
def test_differences_between_families_are_no_discoveries(reduced, monkeypatch):
    if reduced:
        monkeypatch.setattr("mixfw_vigor.method.learners.MOST_EXACT_ROWS", 100)
        monkeypatch.setattr("mixfw_vigor.method.learners.KINSHIP_AXES", 40)
    found = {"calibrated": 0, "published": 0}
    for seed, defaults in product(range(8), found):
        rng = np.random.default_rng(seed)
        calls, y = families(rng, 10, 20, 200), np.repeat(rng.normal(size=10), 20) + rng.normal(size=200)
        found[defaults] += bool(fitted(calls, y, defaults=defaults, starts=2)["signal"].any())
    assert found["calibrated"] <= 1
    assert found["published"] >= 6


def test_kappa_is_learnt_unless_it_is_given(run):
    rng = np.random.default_rng(0)
    x, data = rng.normal(size=(400, 100)), {"id": None, "covariates": None}
    for acting in (2, 40):
        frame = pd.DataFrame(x).add_prefix("m").assign(y=x[:, :acting].sum(axis=1) + rng.normal(size=400))
        assert float(run(frame, data, starts=2)["bayes_c/kappa"]) == pytest.approx(acting / 100, abs=0.04)
    assert run(frame, data, starts=2, kappa=0.1)["bayes_c/kappa"] == 0.1


def test_sets_are_found_across_imputations():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 1)) * [1, 1, 0] + rng.normal(size=(150, 3)) * [0.03, 0.03, 1]
    frame = pd.DataFrame(x).add_prefix("m").assign(y=x[:, 0] + rng.normal(size=150))
    stacked = pd.concat(frame.assign(imp=number, age=rng.normal(size=150)) for number in (1, 2, 3))
    result = mixfw.fit("vigor", stacked, imputations="imp", covariates="age", starts=2, jobs=1, **DATA)
    assert result["signal"].values.tolist() == [1, 1, 0]
