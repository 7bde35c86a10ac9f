import numpy as np
import pytest
from scipy import stats

from mixfw_transforms import Log, Root, Scale, Standardize

VALUES = np.array([0.5, 2, 3, 9, 40])


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (Log(), np.log(VALUES)),
        (Log(base=10, shift=1), np.log10(VALUES + 1)),
        (Root(), np.sqrt(VALUES)),
        (Root(power=1 / 3), np.cbrt(VALUES)),
        (Scale(), VALUES / stats.tstd(VALUES)),
        (Scale(by="mad"), VALUES / (1.4826 * stats.median_abs_deviation(VALUES))),
        (Standardize(), stats.zscore(VALUES, ddof=1)),
    ],
)
def test_a_transform_keeps_the_constants_that_it_learnt(transform, expected):
    np.testing.assert_allclose(transform.learn(VALUES)(VALUES[:3]), expected[:3])
