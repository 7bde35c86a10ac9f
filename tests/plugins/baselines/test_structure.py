"""Genomic control in `single`."""

import numpy as np
import pandas as pd
import pytest

import mixfw


def scan(difference, **options):
    """Two populations that differ in their allele frequencies, and by so much in the trait. No marker acts."""
    rng, population = np.random.default_rng(0), np.arange(300) % 2
    calls = rng.binomial(2, rng.uniform(0.3, 0.7, (2, 400))[population])
    frame = pd.DataFrame(calls).add_prefix("m").assign(y=difference * population + rng.normal(size=300))
    frame["sex"] = np.where(np.arange(300) < 150, "F", "M")
    return mixfw.fit("single", frame, outcome="y", features="m*", variance="classical", jobs=1, **options)


def test_ancestry_gives_no_discoveries_by_default():
    with pytest.warns(mixfw.AnalysisWarning, match="multiplied by it.* vigor allows for relatedness"):
        controlled = scan(2)
    with pytest.warns(mixfw.AnalysisWarning, match="No error rate holds"):
        plain = scan(2, defaults="published")
    assert plain["selected"].sum() > 100
    assert not controlled["selected"].any()
    assert float(plain["inflation"]) == pytest.approx(np.median(plain["score"] ** 2) / 0.4549, rel=1e-3)
    np.testing.assert_allclose(controlled["effect_se"], plain["effect_se"] * np.sqrt(plain["inflation"]))


def test_unrelated_rows_keep_their_tests():
    np.testing.assert_array_equal(scan(0)["effect_p"], scan(0, genomic_control=False)["effect_p"])


def test_strata_and_groups_are_controlled_too():
    controlled, plain = (scan(2, modifier="sex", q=2, genomic_control=own) for own in (True, False))
    for name in ("stratum_effect_se", "quantile_effect_se"):
        np.testing.assert_allclose(controlled[name], plain[name] * np.sqrt(plain["inflation"]))
    assert (plain["trend_p"] < 0.05).mean() > 0.3
    assert (controlled["trend_p"] < 0.05).mean() < 0.05
