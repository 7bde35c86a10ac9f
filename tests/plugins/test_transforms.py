import numpy as np
import pytest
from scipy import stats

from mixfw_transforms import Lod, Log, Ratio, Root, Scale, Standardize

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


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (None, [0.1, 0.3, 2, 0.05 / 2**0.5, 0.8 / 2**0.5, np.nan, np.nan]),
        (0.3, [0.3 / 2**0.5, 0.3, 2, 0.05 / 2**0.5, 0.8 / 2**0.5, 0.3 / 2**0.5, np.nan]),
    ],
)
def test_lod_takes_a_cells_own_limit_before_the_general_one(limit, expected):
    """The cells are 0.1, 0.3, 2, <0.05, <0.8, <LOD and <0."""
    values = np.array([0.1, 0.3, 2, np.nan, np.nan, np.nan, np.nan])
    limits = np.array([np.nan, np.nan, np.nan, 0.05, 0.8, np.nan, 0])
    np.testing.assert_allclose(Lod(limit=limit).learn(values)(values, limits=limits), expected)


def test_a_ratio_has_no_value_unless_its_denominator_is_positive():
    ratio = Ratio(by="creatinine").learn(VALUES)(VALUES, by=np.array([2, 0, -1, 3, 0.5]))
    np.testing.assert_allclose(ratio, [0.25, np.nan, np.nan, 3, 80])


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (Log(), "(base e)"),
        (Log(base=10, shift=1), "(base 10) after adding 1"),
        (Root(), "square roots"),
        (Root(power=0.25), "power 0.25"),
        (Scale(by="mad"), "median absolute deviation"),
        (Standardize(), "mean 0"),
        (Lod(limit=0.3), "limit of detection (0.3)"),
        (Ratio(by="lipids"), "divided by lipids"),
    ],
)
def test_the_methods_text_follows_the_options(transform, words):
    assert words in transform.methods_text()
