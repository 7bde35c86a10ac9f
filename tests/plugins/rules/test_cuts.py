import numpy as np
import pytest
import xarray as xr
from scipy import stats

import mixfw


def selected(scores, kind, rule, df=np.inf, supported=True, **options):
    score = xr.Variable("feature", np.array(scores, dtype=float), {"kind": kind, "df": df})
    result = mixfw.select(xr.Dataset({"score": score, "supported": supported}), rule, **options)
    return np.flatnonzero(result["selected"]).tolist(), float(result["threshold"])


def test_fixed_includes_its_threshold_and_never_nan():
    assert selected([0.5, 0.49, np.nan], "probability", "fixed", threshold=0.5) == ([0], 0.5)


def test_top_keeps_ties():
    assert selected([3, 1, 2, 2, np.nan], "abs_z", "top", k=2) == ([0, 2, 3], 2)
    assert selected([3, np.nan], "abs_z", "top", k=5) == ([0], 3)


def test_equal_weight_is_strict_and_needs_support():
    assert selected([0.5, 0.25, 0.25, 0], "weight", "equal_weight") == ([0], 0.25)
    assert selected([0.5, 0.25, 0.25, 0], "weight", "equal_weight", supported=False)[0] == []


def test_the_bayesian_rate_is_the_mean_chance_of_being_null():
    assert selected([0.9, 1, 0.99, 0.5], "probability", "fdr") == ([0, 1, 2], 0.9)
    assert selected([1, 0.91, 0.91], "probability", "fdr") == ([0], 1)
    assert selected([0.9], "probability", "fdr") == ([], np.inf)


@pytest.mark.parametrize("df", [8, np.inf])
@pytest.mark.parametrize("seed", range(5))
def test_the_rate_for_z_is_benjamini_hochberg(seed, df):
    z = np.abs(np.random.default_rng(seed).normal(scale=2.2, size=30))
    adjusted = stats.false_discovery_control(2 * stats.t.sf(z, df))
    assert selected(z, "abs_z", "fdr", df, level=0.1)[0] == np.flatnonzero(adjusted <= 0.1).tolist()


def test_forced_features_do_not_dilute_the_rate():
    score = xr.Variable("feature", [1, 1, 0.7], {"kind": "probability"})
    result = xr.Dataset({"score": score, "forced": ("feature", [True, True, False])})
    assert mixfw.select(result, "fdr", level=0.2)["selected"].values.tolist() == [True, True, False]


def test_nonzero_is_strict():
    assert selected([1e-12, 0, np.nan], "weight", "nonzero") == ([0], 0)


@pytest.mark.parametrize(("rule", "options"), [("fdr", {}), ("top", {"k": 101}), ("fixed", {"threshold": 0})])
def test_a_feature_that_the_method_set_aside_is_never_selected(rule, options):
    tested = np.arange(101) > 0
    result = xr.Dataset({"score": ("feature", tested * 1.0, {"kind": "probability"}), "tested": ("feature", tested)})
    chosen = mixfw.select(result, rule, **options)
    assert (chosen["selected"] == tested).all()
    assert chosen["score"][0] == 0


@pytest.mark.parametrize("rule", ["permutation", "stability"])
def test_a_result_is_not_enough_for_a_rule_that_refits(rule):
    with pytest.raises(mixfw.InputError, match=f"{rule} needs the data.*`select` in a spec"):
        selected([1, 2], "abs_z", rule)
