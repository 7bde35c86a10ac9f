import numpy as np
import pytest
import xgboost
from scipy import stats

from mixfw_mlcov.model.boruta import BoostedTrees, Decision, beats_shadows, boruta, decide, shadows_of


def hits_of_200_trees(terms, shadows, y):
    """XGBoost at its defaults, which are Boruta's settings."""
    columns = np.hstack([terms, shadows])
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(columns, y, nthread=1), 200)
    found = booster.get_score(importance_type="total_gain")
    gains = np.array([found.get(f"f{column}", 0) for column in range(columns.shape[1])])
    return gains[: terms.shape[1]] > gains[terms.shape[1] :].max()


@pytest.mark.parametrize(("rows", "binary"), [(60, False), (60, True), (300, False)])
def test_the_early_stop_gives_the_hits_of_all_the_trees(rows, binary, monkeypatch):
    rng, grown, grow, found = np.random.default_rng(rows), [], BoostedTrees.grow, []
    monkeypatch.setattr(BoostedTrees, "grow", lambda forest, trees: grown.append(trees) or grow(forest, trees))
    for _ in range(4):
        terms = rng.normal(size=(rows, 2))
        terms = 1.0 * (terms > 0) if binary else terms
        y, shadows = terms @ [0.6, 0.15] + rng.normal(size=rows), shadows_of(terms, rng)
        found += beats_shadows(terms, shadows, y, np.ones(2, dtype=bool)).tolist()
        assert found[-2:] == hits_of_200_trees(terms, shadows, y).tolist()
    assert set(found) == {True, False}
    assert grown.count(200) <= 1


@pytest.mark.parametrize(("terms", "shadows"), [(1, 8), (2, 8), (3, 6), (4, 8), (5, 5)])
def test_shadows_are_doubled_up_to_five_and_shuffled_one_by_one(terms, shadows):
    real = np.arange(30.0 * terms).reshape(30, terms)
    found = shadows_of(real, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(found, axis=0), np.tile(real, shadows // terms))
    assert len(np.unique(np.argsort(found, axis=0), axis=1).T) == shadows


def test_decisions_follow_the_binomial_tails():
    hits = np.arange(21)
    decision = decide(hits, 20, 0.01 / 3)
    np.testing.assert_array_equal(decision == Decision.CONFIRMED, 3 * stats.binom.sf(hits - 1, 20, 0.5) < 0.01)
    np.testing.assert_array_equal(decision == Decision.REJECTED, 3 * stats.binom.cdf(hits, 20, 0.5) < 0.01)


@pytest.mark.parametrize(("rounds", "expected"), [(6, Decision.TENTATIVE), (7, Decision.CONFIRMED)])
def test_one_term_needs_seven_rounds_whatever_the_outcomes_unit(rounds, expected):
    x = np.linspace(0, 1, 40)
    decision, hit_rate = boruta(x[:, None], 1e-6 * x + 100, 0.01, rounds, np.random.default_rng(0))
    assert (decision.item(), hit_rate.item()) == (expected, 1)
