"""The shortcut for many columns, against a whole fit for each."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixfw.numerics.linear_scan import LinearScan
from mixfw.numerics.near_null import NearNull, suits_shortcut
from mixfw.numerics.slopes import OneAtATime
from mixfw.plugin import Block, Column, Problem

ROWS = 1500


def regression_and_columns(family, covariates=3, late_entry=False):
    """Markers, skewed and confounded columns, a strong effect, a rare carrier, a constant and a covariate's copy."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3, ROWS))
    columns = np.vstack(
        [
            rng.binomial(2, rng.uniform(0.02, 0.5, (40, 1)), (40, ROWS)),
            rng.lognormal(size=(10, ROWS)),
            1e6 + z[0] + rng.normal(size=(10, ROWS)),
            np.arange(ROWS) < 6,
            np.full(ROWS, 0.1),
            2 * z[1],
        ]
    )
    eta = 0.5 * z[0] + 0.3 * columns[0] + (columns[50] - 1e6) - 1
    roles = {"offset": Column("offset", rng.normal(0, 0.2, ROWS))}
    if family == "survival":
        outcome = np.ceil(20 * rng.exponential(np.exp(-eta)))
        roles["event"] = Column("event", 1.0 * (rng.random(ROWS) < 0.6))
        roles |= {"entry": Column("entry", outcome * rng.uniform(0, 0.5, ROWS))} if late_entry else {}
    elif family == "gaussian":
        outcome, roles["robust"] = 1e4 + eta + rng.normal(size=ROWS) * (1 + columns[1]), True
    else:
        outcome = 1.0 * (rng.logistic(size=ROWS) < eta if family == "binomial" else rng.poisson(np.exp(eta / 3)))
    adjusted = tuple(Column(f"z{place}", z[place]) for place in range(covariates))
    features = Block(["x"], columns[:1])
    problem = Problem(family, Column("y", outcome), features, adjusted, np.arange(ROWS), firth=True, **roles)
    return problem.regression(), columns


def agreeing_fits(regression, columns, se_tolerance):
    """The whole fits and the shortcut's, once their slopes, errors, spreads and aliased columns are seen to agree."""
    whole, quick = (OneAtATime(regression, shortcut)(columns) for shortcut in (False, True))
    se = np.sqrt(whole.covariance[:, 0])
    assert_allclose(quick.value / se, whole.value / se, atol=1e-4)
    assert_allclose(np.sqrt(quick.covariance[:, 0]), se, rtol=se_tolerance)
    assert_allclose(quick.spread, whole.spread, rtol=1e-5)
    assert_array_equal([quick.penalized, quick.aliased], [whole.penalized, whole.aliased])
    return whole, quick


@pytest.mark.parametrize(
    "case", [("binomial",), ("poisson",), ("survival",), ("survival", 0), ("survival", 3, True)], ids=str
)
def test_it_agrees_with_whole_fits_to_three_digits(case):
    regression, columns = regression_and_columns(*case)
    whole, quick = agreeing_fits(regression, columns, se_tolerance=1e-3)
    assert np.isfinite(NearNull(regression)(columns).value).mean() > 0.7
    assert_allclose(quick.hazards_p, whole.hazards_p, rtol=5e-3)


def test_covariates_that_need_the_penalty_rule_it_out():
    regression, _ = regression_and_columns("binomial")
    without_events = 1.0 * ((regression.outcome == 0) & (np.arange(ROWS) < 5))
    assert suits_shortcut(regression)
    assert not suits_shortcut(regression.adding(without_events, ["rare level"]))


@pytest.mark.parametrize("covariates", [0, 3])
def test_least_squares_in_single_precision_agrees_with_whole_fits_to_four_digits(covariates):
    regression, columns = regression_and_columns("gaussian", covariates)
    columns = np.vstack([columns, regression.outcome - regression.offset, 1e-12 * columns[0], 1e25 * columns[0]])
    whole, quick = agreeing_fits(regression, columns, se_tolerance=1e-4)
    assert np.isfinite(LinearScan(regression)(columns).value).mean() > 0.6
    assert_allclose(quick.df, whole.df, rtol=1e-4)
