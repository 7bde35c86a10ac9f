"""The rule `conditional` in small samples: factors with rare levels, many features, and unequal variances."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from mixfw.plugin import Block, Column, Problem
from mixfw_rules.given_others import GivenOthers


def z_of(features, y, kinds=2):
    problem = Problem("gaussian", Column("y", y), Block.of(features), (), np.arange(len(y)), robust=True)
    tests = GivenOthers(problem.regression(), problem.features, kinds, larger=True)
    return tests.statistics(list(np.arange(len(features))[:, None])).z


@pytest.mark.parametrize("spread", [0.5, 3])
def test_a_test_takes_the_larger_of_statsmodels_variances(spread):
    rng, x = np.random.default_rng(0), np.repeat([0.0, 1.0], [48, 12])
    y = x + rng.normal(size=60) * np.where(x, spread, 1)
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    se = max(fit.bse[1], fit.HC3_se[1] * np.sqrt(58 / 60))
    assert (se == fit.bse[1]) == (spread < 1)
    assert z_of([Column("x", x)], y, 1).item() == pytest.approx(stats.norm.ppf(stats.t.cdf(fit.params[1] / se, 58)))


def test_a_level_of_one_row_neither_hides_nor_fakes_a_factor():
    rng, codes = np.random.default_rng(0), np.repeat([0.0, 1, 2, 3], [60, 30, 2, 1])
    factor = [Column("f", codes, tuple("abcd"))]
    null = [z_of(factor, rng.normal(size=93))[0, 0] for _ in range(200)]
    assert np.mean(np.array(null) > 1.645) <= 0.07
    assert z_of(factor, 1.5 * (codes == 1) + rng.normal(size=93))[0, 0] > 4


def test_twenty_features_of_any_shape_are_tested_in_forty_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 40))
    z = z_of([Column(f"x{place}", own) for place, own in enumerate(x)], 2 * x[0] + rng.normal(size=40))
    assert z[0, 0] > 4 > np.abs(z[0, 1:]).max()
