import numpy as np
import pytest
from scipy import optimize, stats

from mixfw.numerics.censored import CensoredRegression, Normals
from mixfw.numerics.censored_columns import CensoredColumns, CensoredTable, censored_correlation, given_the_others
from mixfw.numerics.imputation import cumulative_hazard, draw_donors, draw_levels


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    x, limits = rng.normal(size=(300, 2)), np.resize([0.5, 1.5], 300)
    y = x @ [0.8, -0.3] + 1 + rng.normal(size=300)
    return CensoredRegression(x, np.maximum(y, limits), y < limits, np.resize([1.0, 2, 3], 300))


def equicorrelated(rows, columns, r):
    rng = np.random.default_rng(0)
    return r**0.5 * rng.normal(size=(rows, 1)) + (1 - r) ** 0.5 * rng.normal(size=(rows, columns))


def test_the_fit_is_that_of_r(regression):
    """survival 3.8.12: survreg(Surv(y, seen, type = "left") ~ x1 + x2, weights = w). The prior moves the 4th digit."""
    normals = regression.fit().predict(np.array([[0, 0], [1, 0], [0, 1]]))
    found = [normals.means[0], *(normals.means[1:] - normals.means[0]), normals.sds[0]]
    np.testing.assert_allclose(found, [0.9771527, 0.8962195, -0.2557959, 0.9496811], atol=1e-3)


def test_the_derivatives_are_those_of_the_likelihood(regression):
    at = np.array([0.1, 0.5, -0.2, 0.8])
    surface = regression._surface(at[None])
    gradient = optimize.approx_fprime(at, lambda position: regression._surface(position[None]).value[0])
    curvature = optimize.approx_fprime(at, lambda position: regression._surface(position[None]).gradient[0])
    np.testing.assert_allclose(surface.gradient[0], gradient, rtol=1e-4)
    np.testing.assert_allclose(surface.information[0], -curvature, rtol=1e-4)


def test_slices_and_moments_are_those_of_the_truncated_normal_far_into_the_tail():
    normals, limits = Normals(np.ones(3), np.full(3, 2.0)), np.array([-60.0, 0, 30])
    true = stats.truncnorm(-np.inf, (limits - 1) / 2, 1, 2)
    np.testing.assert_allclose(normals.moments_under(limits), [true.mean(), true.var()], rtol=1e-5)
    np.testing.assert_allclose(normals.slices_under(limits, 32).mean(axis=1), true.mean())


def test_several_censored_columns_get_their_joint_conditional_means():
    """Expectation propagation is approximate. Here it leaves the correlations about 0.01 low, beside sampling error."""
    values = equicorrelated(200_000, 3, 0.8)
    under = values < [0.3, 0, 0.6]
    residuals = np.where(under, [0.3, 0, 0.6], values)
    correlation = censored_correlation(residuals[:10_000], under[:10_000], np.ones(10_000))
    np.testing.assert_allclose(correlation, 0.8 + 0.2 * np.eye(3), atol=0.02)
    row = [np.argmax(under.all(axis=1))]
    means = given_the_others(residuals[row], under[row], 0.8 + 0.2 * np.eye(3)).moments_under(residuals[row])[0]
    np.testing.assert_allclose(means[0], values[under.all(axis=1)].mean(axis=0), atol=0.01)


def test_in_a_wide_table_a_column_draws_on_its_near_copy_alone():
    values = np.random.default_rng(1).normal(size=(100, 400))
    values[:, 7] = values[:, 0] + 0.3 * values[:, 7]
    under = (values < 0) & (np.arange(400) == 0)
    table = CensoredTable(np.where(under, 0, values), under, np.empty((100, 0)))
    (group,) = CensoredColumns.learn(table, 1, np.arange(0), np.arange(0), np.ones(100)).groups
    assert group.columns.tolist() == [0, 7]


def test_the_cumulative_hazard_is_that_of_r_with_delayed_entry():
    """survival 3.8.12: survfit(Surv(entry, time, event) ~ 1, ctype = 1) gives 1/4, 3/4, 13/12, 13/12 and 25/12."""
    entry, time, event = np.array([[0, 0, 1, 2, 0, 3], [2, 3, 3, 5, 4, 6], [1, 1, 1, 0, 1, 1.0]])
    expected = [1 / 4, 3 / 4, 3 / 4, 13 / 12 - 1 / 4, 13 / 12, 25 / 12 - 3 / 4]
    np.testing.assert_allclose(cumulative_hazard(time, event, entry), expected)


def test_rows_with_one_prediction_share_all_their_donors():
    rng, group = np.random.default_rng(0), np.arange(400)[:, None] % 2 * 1.0
    donors = draw_donors(group, 5 * group[:, 0] + rng.normal(size=400), np.ones((200, 1)), rng)
    assert group[donors].all()
    assert len(set(donors)) > 60


def test_a_predictor_that_separates_the_levels_still_gives_them():
    rng, group = np.random.default_rng(0), np.arange(300) % 3
    predictors = np.eye(3)[group][:, 1:] - 1 / 3
    assert np.mean(draw_levels(predictors, group, predictors, rng) == group) > 0.95
