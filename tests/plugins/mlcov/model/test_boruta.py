import numpy as np
import pytest
import xgboost
from scipy import stats

from mixfw_mlcov.model import gains
from mixfw_mlcov.model.boruta import Decision, beats_shadows, boruta, decide, shadows_of
from mixfw_mlcov.model.gains import add_tree, binned


def gains_of_200_trees(columns, y):
    """XGBoost at its defaults, which are Boruta's settings."""
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(columns, y, nthread=1), 200)
    found = booster.get_score(importance_type="total_gain")
    return np.array([found.get(f"f{column}", 0) for column in range(columns.shape[1])])


@pytest.mark.parametrize("rows", [50, 400])
def test_the_gains_are_xgboosts(rows):
    rng = np.random.default_rng(rows)
    columns = np.column_stack([rng.normal(size=(rows, 4)), rng.integers(0, 2, rows), rng.integers(0, 9, rows)])
    y = columns[:, 0] ** 2 + columns[:, 4] + rng.normal(size=rows)
    bins, residual, found = np.ascontiguousarray(binned(columns).T, np.uint16), y - y.mean(), np.zeros(6)
    for _ in range(200):
        add_tree(bins, np.argsort(bins).astype(np.uint32), residual, found, 6, 0.3)
    # XGBoost keeps its residuals in 32 bits, so late ties may fall otherwise.
    np.testing.assert_allclose(found, gains_of_200_trees(columns, y), rtol=1e-3)


@pytest.mark.parametrize(("rows", "binary"), [(60, False), (60, True), (300, False)])
def test_the_early_stop_gives_the_hits_of_all_the_trees(rows, binary, monkeypatch):
    rng, grown, found = np.random.default_rng(rows), [], []
    monkeypatch.setattr(gains, "add_tree", lambda *given: grown.append(add_tree(*given)))
    for _ in range(4):
        terms = rng.normal(size=(rows, 2))
        terms = 1.0 * (terms > 0) if binary else terms
        y, shadows = terms @ [0.6, 0.15] + rng.normal(size=rows), shadows_of(terms, rng)
        found += beats_shadows(binned(terms), binned(shadows), y, np.ones(2, dtype=bool)).tolist()
        expected = gains_of_200_trees(np.hstack([terms, shadows]), y)
        assert found[-2:] == (expected[:2] > expected[2:].max()).tolist()
    assert set(found) == {True, False}
    assert len(grown) < 2 * 200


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
