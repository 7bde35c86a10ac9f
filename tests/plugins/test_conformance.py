"""Every bundled method passes the suite that plugin authors get."""

import numpy as np
import pandas as pd
import pytest

from mixfw.plugin import Method
from mixfw.spec.registry import installed
from mixfw.testing import checks, example_table


def visits():
    rng, first = np.random.default_rng(0), example_table(100).assign(subject=range(100))
    later = [
        first.assign(time=time, **{x: first[x] + rng.normal(size=100) for x in first if x[0] == "x"})
        for time in range(4)
    ]
    return pd.concat(later, ignore_index=True)


SUITES = {
    "backwash": checks("backwash", example_table(40, 120)),
    "mouthwash": checks("mouthwash", example_table(40, 120)),
    "bkmr": checks(
        {"use": "bkmr", "chains": 2, "draws": 60, "warmup": 40, "summaries": {"grid": 3, "levels": [50], "pairs": []}},
        example_table(60, 3),
    ),
    "bwqs": checks({"use": "bwqs", "chains": 2, "draws": 100, "warmup": 100}),
    "elastic_net": checks("elastic_net"),
    "lwqs": checks(
        {"use": "lwqs", "time": "time", "direction": "positive", "repeats": 3, "bootstrap": 5},
        visits(),
        cluster="subject",
    ),
    "mlcov": checks({"use": "mlcov", "varying": "first", "folds": 3, "max_rounds": 10}, example_table(80)),
    "qgcomp": checks("qgcomp"),
    "single": checks("single"),
    "vigor": checks("vigor"),
    "wqs": checks({"use": "wqs", "repeats": 5, "bootstrap": 10}),
}


@pytest.mark.parametrize("check", [check for suite in SUITES.values() for check in suite], ids=str)
def test_conforms(check):
    check()


def test_no_bundled_method_is_left_out():
    assert SUITES.keys() == {method.use for method in installed().classes(Method) if method.__module__[:6] == "mixfw_"}
