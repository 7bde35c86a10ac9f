"""Every bundled method passes the suite that plugin authors get."""

import numpy as np
import pandas as pd
import pytest

from mixfw.plugin import Method
from mixfw.report.images import figure_data
from mixfw.spec.registry import installed
from mixfw.testing import checks, example_table
from mixfw.testing.trial import Trial


def visits():
    rng, first = np.random.default_rng(0), example_table(100).assign(subject=range(100))
    later = [
        first.assign(time=time, **{x: first[x] + rng.normal(size=100) for x in first if x[0] == "x"})
        for time in range(4)
    ]
    return pd.concat(later, ignore_index=True)


def with_mediator():
    table = example_table()
    return table.assign(m=table["y"] + np.random.default_rng(1).normal(size=len(table)))


def trial(entry, table=None, **data):
    return Trial(entry, example_table() if table is None else table, data)


TRIALS = {
    "backwash": trial("backwash", example_table(40, 120)),
    "mouthwash": trial("mouthwash", example_table(40, 120)),
    "moderated_t": trial("moderated_t", example_table(40, 120)),
    "bkmr": trial(
        {"use": "bkmr", "chains": 2, "draws": 60, "warmup": 40, "summaries": {"grid": 3, "levels": [50], "pairs": []}},
        example_table(60, 3),
    ),
    "bwqs": trial({"use": "bwqs", "chains": 2, "draws": 100, "warmup": 100}),
    "elastic_net": trial("elastic_net"),
    "lwqs": trial(
        {"use": "lwqs", "time": "time", "direction": "positive", "repeats": 3, "bootstrap": 5},
        visits(),
        cluster="subject",
    ),
    "mediation": trial({"use": "mediation", "mediator": "m"}, with_mediator()),
    "mlcov": trial({"use": "mlcov", "varying": "first", "folds": 3, "max_rounds": 10}, example_table(80)),
    "qgcomp": trial("qgcomp"),
    "single": trial("single"),
    "vigor": trial("vigor"),
    "wqs": trial({"use": "wqs", "repeats": 5, "bootstrap": 10}),
}


@pytest.mark.parametrize(
    "check", [check for own in TRIALS.values() for check in checks(own.entry, own.table, **own.data)], ids=str
)
def test_conforms(check):
    check()


@pytest.mark.parametrize("name", TRIALS)
def test_every_figure_has_data_for_its_csv_file(name):
    plots = list(TRIALS[name].method.plots(TRIALS[name].result))
    assert plots
    for plot in plots:
        data = figure_data(plot.figure) if plot.data is None else plot.data
        assert data is not None, plot.name
        assert not data.empty, plot.name


def test_no_bundled_method_is_left_out():
    assert TRIALS.keys() == {method.use for method in installed().classes(Method) if method.__module__[:6] == "mixfw_"}
