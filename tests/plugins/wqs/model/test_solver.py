import numpy as np
import pytest

from mixfw_wqs.model.solver import signed_least_squares


@pytest.mark.parametrize("seed", range(20))
def test_the_active_set_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(30, 13)) + 3 * rng.normal(size=(30, 1))
    gram, signs, penalty = table.T @ table, rng.choice([-1.0, 0, 1], 12), rng.choice([0, 2.0])
    (slopes,) = signed_least_squares(gram[None].copy(), signs, np.array([penalty]))
    gradient, active = gram[:-1, -1] - gram[:-1, :-1] @ slopes, slopes != 0
    assert (signs * slopes >= 0).all()
    np.testing.assert_allclose(gradient[active], penalty * np.sign(slopes[active]), atol=1e-8)
    assert (np.where(signs, signs * gradient, np.abs(gradient))[~active] < penalty + 1e-8).all()
