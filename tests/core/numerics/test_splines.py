"""The two bases of the natural cubic splines."""

import numpy as np
import pytest

from mixfw.numerics.splines import evenly_knotted_basis, spline_basis


@pytest.mark.parametrize("count", [2, 4, 6])
def test_both_bases_span_the_same_curves(count):
    values = np.random.default_rng(0).gamma(2, size=50)
    basis = evenly_knotted_basis(values, count)
    expected = np.column_stack([np.ones(50), spline_basis(values, np.quantile(values, np.linspace(0, 1, count)))])
    assert basis.shape == expected.shape
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, expected)[0], expected, atol=1e-8)


def test_very_uneven_times_each_keep_a_value_of_their_own():
    days = np.array([0.0, 1, 2, 3, 7, 14, 30, 180, 365, 3650])
    np.testing.assert_allclose(evenly_knotted_basis(days, len(days)), np.eye(len(days)), atol=1e-8)


def test_values_that_differ_by_rounding_give_a_constant():
    np.testing.assert_array_equal(evenly_knotted_basis(np.array([0.3, 0.1 + 0.2, 0.3]), 4), np.ones((3, 1)))
