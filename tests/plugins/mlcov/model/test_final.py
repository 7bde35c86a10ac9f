import numpy as np
from statsmodels.stats.multitest import multipletests

from mixfw_mlcov.model.final import holm


def test_holm_is_statsmodels_and_skips_the_untested():
    p = np.array([0.04, np.nan, 0.001, 0.03, 0.6, np.nan, 0.03, 0.9])
    tested = ~np.isnan(p)
    np.testing.assert_allclose(holm(p)[tested], multipletests(p[tested], method="holm")[1])
    assert np.isnan(holm(p)[~tested]).all()
