import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mixfw.study.performance import discovery_measures, effect_measures, selection_measures


def test_selection_measures_of_four_replicates_worked_by_hand():
    acts = np.tile([True, True, False, False], (4, 1))
    selected = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0], [1, 0, 1, 1]], dtype=bool)
    found = selection_measures(selected.astype(float), selected, acts, ~acts)
    values = {name: float(found[name].value) for name in ("sensitivity", "specificity", "fdr", "fwer")}
    assert values == pytest.approx({"sensitivity": 1 / 2, "specificity": 5 / 8, "fdr": 7 / 24, "fwer": 1 / 2})
    assert found["fwer"].mcse == 0.25
    assert found["sensitivity"].mcse == pytest.approx(np.std([1, 0.5, 0, 0.5], ddof=1) / 2)


def test_auc_agrees_with_scikit_learn_under_ties_gaps_and_absent_features():
    rng = np.random.default_rng(0)
    score = rng.choice([np.nan, 0, 1, 2, 3], (30, 9))
    role = rng.permuted(np.tile([0, 0, 0, 0, 1, 1, 1, 2, 2], (30, 1)), axis=1)
    lowest = np.nan_to_num(score, nan=-1)
    expected = [roc_auc_score(own[own < 2], scores[own < 2]) for own, scores in zip(role, lowest, strict=True)]
    assert selection_measures(score, score > 1, role == 1, role == 0)["auc"].value == pytest.approx(np.mean(expected))


def test_what_is_undefined_is_nan_and_not_zero():
    every, none = np.ones((3, 2), bool), np.zeros((3, 2), bool)
    null = selection_measures(np.ones((3, 2)), every, none, every)
    assert np.isnan([null["sensitivity"].value, null["auc"].value]).all()
    assert null["fdr"].value == 1
    assert np.isnan(list(selection_measures(np.ones((3, 2)), every, none, none).values())).all()
    assert np.isnan(list(effect_measures(*np.empty((4, 0))).values())).all()


def test_each_monte_carlo_error_is_the_spread_of_its_measure_over_studies():
    estimate = np.random.default_rng(1).normal(2.5, 1, (200, 3000))
    found = effect_measures(estimate, estimate - 1.96, estimate + 1.96, np.full_like(estimate, 2))
    expected = {"bias": 0.5, "empirical_se": 1, "rmse": 1.25**0.5, "coverage": 0.921, "power": 0.705}
    for name, (values, errors) in found.items():
        assert values.mean() == pytest.approx(expected[name], abs=0.005)
        assert errors.mean() == pytest.approx(values.std(), rel=0.05)


def test_a_discovery_is_false_only_if_none_of_its_features_acts():
    signal, acts = np.array([[1, 1, 2, 0], [0, 0, 0, 0], [0, 1, 1, 1]]), np.tile([True, False, False, True], (3, 1))
    found = discovery_measures(signal, acts, ~acts)
    assert found["signal_fdr"].value == pytest.approx((1 / 2 + 0 + 0) / 3)
    assert found["signal_power"].value == pytest.approx((1 / 2 + 0 + 1 / 2) / 3)
    assert found["signal_size"].value == pytest.approx((1.5 + 3) / 2)
