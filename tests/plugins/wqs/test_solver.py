import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import nnls

from mixfw_wqs.solver import fit_resamples


def resample(seed):
    """Correlated scores, a covariate, and a rare level that some resamples lack."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(60, 8)) + 2 * rng.normal(size=(60, 1))
    design = np.column_stack([np.ones(60), rng.normal(size=60), np.arange(60) == 0])
    outcome = scores @ rng.normal(size=8) * 0.3 + rng.normal(size=60)
    return design, scores, outcome, rng.multinomial(60, np.full(60, 1 / 60))


def solve(design, scores, outcome, counts, direction, constrain=True):
    table, everything = np.column_stack([design, scores, outcome]), np.arange(scores.shape[1])[None]
    slopes, t_squared = fit_resamples(table, design.shape[1], counts[None] * 1.0, everything, direction, constrain)
    return slopes[0], t_squared[0]


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("direction", [1, -1, 0])
@pytest.mark.parametrize("seed", range(12))
def test_slopes_agree_with_scipy_and_signals_with_statsmodels(seed, direction):
    *columns, counts = resample(seed)
    slopes, t_squared = solve(*columns, counts, direction)
    design, scores, outcome = (np.repeat(column, counts, axis=0) for column in columns)
    residualise = np.eye(60) - design @ np.linalg.pinv(design)
    if direction:
        expected = direction * nnls(direction * residualise @ scores, residualise @ outcome)[0]
    else:
        expected = np.linalg.lstsq(residualise @ scores, outcome)[0]
    np.testing.assert_allclose(slopes, expected, atol=1e-9)
    indices = np.column_stack([scores @ np.maximum(expected, 0), scores @ np.minimum(expected, 0)])
    present = indices.any(axis=0)
    refit = sm.OLS(outcome, np.column_stack([design, indices[:, present]])).fit()
    np.testing.assert_allclose(t_squared[present], refit.tvalues[3:] ** 2, rtol=1e-7)
    assert not t_squared[~present].any()


def test_without_the_constraint_only_the_better_direction_is_kept():
    design, scores, _, counts = resample(0)
    outcome = scores[:, 0] - 1.6 * scores[:, 1:3].mean(axis=1)
    scores[:, 0] -= scores[:, 1:].mean(axis=1)
    assert solve(design, scores, outcome, counts, 1)[0].any()
    assert not solve(design, scores, outcome, counts, 1, constrain=False)[0].any()
    assert solve(design, scores, outcome, counts, -1, constrain=False)[0].any()


def test_a_column_that_is_constant_in_the_resample_is_skipped():
    design, scores, outcome, counts = resample(0)
    scores[counts > 0, 3] = 2
    slopes, _ = solve(design, scores, outcome, counts, 0)
    assert (slopes != 0).tolist() == [feature != 3 for feature in range(8)]
