import numpy as np
import pytest

from mixfw import InputError


@pytest.fixture
def files(cohort):
    return {"cohort.csv": cohort.assign(a=["<0.05", "< 0,2", "<LOD", 0.08, *(1 + cohort["a"][4:])])}


def test_a_cell_states_its_own_limit_and_all_are_counted(planned, files):
    data = {"transform": [{"use": "lod", "columns": "a", "limit": 0.1}, {"use": "ratio", "by": "age"}]}
    (outcome,) = planned(data, files).outcomes
    expected = np.array([0.05, 0.2, 0.1, 0.1]) / np.sqrt(2) / files["cohort.csv"]["age"][:4]
    np.testing.assert_allclose(outcome.prepared[0].problem.feature_matrix[:4, 0], expected)
    assert outcome.analysis.non_detects == {"a": 4}


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ([], "'<0.05' among its numbers, on row 2 .* `lod`"),
        (["lod"], "lod of a is not defined for the non-detect on row 4 .*`limit`"),
        (["log", {"use": "lod", "limit": 0.1}], "an earlier transform has changed a, b, c.* Put lod first"),
        ([{"use": "lod", "limit": 0.1}, {"use": "ratio", "by": "b"}], "ratio would use b on itself"),
    ],
)
def test_faults(planned, files, transform, message):
    with pytest.raises(InputError, match=message):
        planned({"transform": transform}, files)
